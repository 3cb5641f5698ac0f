//! The entries that the accounts need, beyond those for the synthetic SIDs.
//!
//! File rights go to the group. An account's own SID is in its restricting list, so a grant to it
//! would pass both checks in every run.

use std::path::Path;

use penfold_policy::FileId;

use super::Identities;
use crate::plan::{Ace, Dacl, Edit, Role, Sid, rights};

/// The real user's rights on what an account creates: all, but `DELETE_CHILD`.
const CONTROL: u32 = rights::FULL & !rights::DELETE_CHILD;

/// Traverse a folder and read its attributes, without listing it.
const PASS_THROUGH: u32 = rights::READ & !rights::READ_DATA;

/// All of a window station's own rights, and `READ_CONTROL`, without which a process hangs.
const STATION: u32 = 0x0002_037F;

/// Query, traverse, and create objects and subdirectories.
const OBJECT_DIRECTORY: u32 = 0xF;

/// What a writable root bears besides its synthetic SID's grant.
pub(super) fn root(who: &Identities) -> [Ace; 4] {
    let [for_the_owner, for_the_user] = ownership(who);
    [
        no_deleting_children(who),
        Ace::allow(who.group, rights::MODIFY).with_flags(Ace::WHOLE_TREE),
        for_the_owner,
        for_the_user,
    ]
}

/// An account owns what it creates. These move an owner's control of the DACL to the real user.
pub(super) fn ownership(who: &Identities) -> [Ace; 2] {
    [
        Ace::allow(Sid::OWNER_RIGHTS, rights::READ_CONTROL),
        Ace::allow(who.user, CONTROL),
    ]
    .map(|ace| ace.with_flags(Ace::WHOLE_TREE))
}

/// The SID that may change the ACLs of a root's folders. The other backend holds the root's own SID
/// too, and its pins would not withstand this right. No file can have this name, so it is no root's.
pub(super) fn acl_sid(root: &Path, id: Option<FileId>) -> Sid {
    Sid::for_root(&root.join("*"), id)
}

/// Below an OWNER RIGHTS entry, it takes `WRITE_DAC` to create anything with a DACL of its own, as
/// Python's `mkdtemp` does. Temp and caches give it for files too, since nothing in them is guarded.
pub(super) fn own_dacls(trustee: Sid) -> Ace {
    Ace::allow(trustee, rights::WRITE_DAC).with_flags(Ace::WHOLE_TREE | Ace::INHERIT_ONLY)
}

/// The same in any other root, for folders alone.
pub(super) fn own_folder_dacls(trustee: Sid) -> Ace {
    own_dacls(trustee).with_flags(Ace::CONTAINER_INHERIT | Ace::INHERIT_ONLY)
}

/// What a folder that leads to a guarded path bears besides its pin. With `WRITE_DAC` a command
/// could take the pin off, or give itself the right to delete what the folder holds.
pub(super) fn pin(who: &Identities, pin: Sid) -> [Ace; 2] {
    [
        Ace::deny(pin, rights::WRITE_DAC),
        no_deleting_children(who).with_flags(0),
    ]
}

/// Windows does not check the restricting SIDs for this right, so where Everyone or Users have
/// it, it would delete a guarded path.
pub(super) fn no_deleting_children(who: &Identities) -> Ace {
    Ace::deny(who.group, rights::DELETE_CHILD).with_flags(Ace::CONTAINER_INHERIT)
}

pub(super) fn read_tree(who: &Identities) -> Ace {
    list(who).with_flags(Ace::WHOLE_TREE)
}

pub(super) fn list(who: &Identities) -> Ace {
    Ace::allow(who.group, rights::READ)
}

pub(super) fn pass_through(who: &Identities) -> Ace {
    Ace::allow(who.group, PASS_THROUGH)
}

pub(super) fn hide(who: &Identities) -> Ace {
    Ace::deny(who.group, rights::FULL).with_flags(Ace::WHOLE_TREE)
}

pub(super) fn hiding(who: &Identities, path: &Path) -> Edit {
    Edit::new(path, Role::Other, vec![hide(who)])
}

/// Every entry for a real SID that this backend puts on files, for clean-up to know them by.
pub fn companions(who: &Identities) -> Vec<Ace> {
    [
        &root(who)[..],
        &[
            read_tree(who),
            pass_through(who),
            hide(who),
            own_dacls(who.group),
            own_folder_dacls(who.group),
        ],
    ]
    .concat()
}

/// The same for the accounts whose root has this DACL, if it is a root's.
pub fn companions_shown_by(dacl: &Dacl) -> Option<Vec<Ace>> {
    let trustees = |mask| {
        dacl.aces
            .iter()
            .filter(move |ace| ace.mask == mask)
            .map(|ace| ace.sid)
    };
    let is_marked = |ace: &Ace| ace.sid.is_synthetic() && !ace.is_deny();
    let with_each_user = |group| {
        // No entry on a file names an account.
        let who = move |user| Identities {
            user,
            group,
            offline: group,
            online: group,
        };
        trustees(CONTROL).map(who)
    };
    let mut candidates = trustees(rights::DELETE_CHILD).flat_map(with_each_user);
    let who = candidates.find(|who| dacl.holds(&root(who)))?;
    dacl.aces.iter().any(is_marked).then(|| companions(&who))
}

/// The DACL of a desktop. A command passes the second check on one for its account, and not on
/// one for the group.
pub fn desktop_dacl(user: Sid, trustee: Sid) -> Dacl {
    let full = |sid| Ace::allow(sid, rights::GENERIC_ALL);
    Dacl::new([Sid::SYSTEM, user, trustee].map(full).into())
}

/// An account's entries on the caller's window station and on the session's folder of named
/// objects. With its logon SID deny-only it has no other way into either. Both end at sign-out.
pub fn session_grants(account: Sid) -> (Ace, Ace) {
    (
        Ace::allow(account, STATION),
        Ace::allow(account, OBJECT_DIRECTORY),
    )
}

/// The DACL that gives the real user back an object that an account has closed to them, as
/// Python's `mkdtemp` does. `None` if the user has control of it already.
pub fn handed_back(dacl: &Dacl, user: Sid, is_folder: bool) -> Option<Dacl> {
    let is_users = |ace: &Ace| ace.sid == user && !ace.has(Ace::INHERIT_ONLY);
    let grants = |ace: &Ace| is_users(ace) && !ace.is_deny() && ace.mask & CONTROL == CONTROL;
    let shuts_out = |ace: &Ace| ace.is_deny() && (is_users(ace) || ace.sid == Sid::EVERYONE);
    if dacl.aces.iter().any(grants) && !dacl.aces.iter().any(shuts_out) {
        return None;
    }
    let mut opened = dacl.clone();
    opened.aces.retain(|ace| !shuts_out(ace));
    let flags = if is_folder { Ace::WHOLE_TREE } else { 0 };
    Some(opened.with(&[Ace::allow(user, rights::FULL).with_flags(flags)]))
}
