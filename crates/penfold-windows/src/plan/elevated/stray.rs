//! An ACL that lets commands write where its folder's does not, and the one to put in its place.

use std::path::Path;

use super::{Identities, aces};
use crate::plan::{Ace, AceKind, Dacl, NodeFacts, Place, Sid, Sweep, rights};

const CREATOR_OWNER: Sid = Sid::new(3, &[0]);
const CREATOR_GROUP: Sid = Sid::new(3, &[1]);

/// Each generic right, and what it is on a file.
const GENERIC: [(u32, u32); 4] = [
    (0x8000_0000, 0x0012_0089),
    (0x4000_0000, 0x0012_0116),
    (0x2000_0000, 0x0012_00A0),
    (rights::GENERIC_ALL, rights::FULL),
];

fn specific(mask: u32) -> u32 {
    let held = GENERIC.iter().filter(|(generic, _)| mask & generic != 0);
    held.fold(mask, |all, (generic, rights)| all & !generic | rights)
}

fn lets_change(ace: &Ace) -> bool {
    ace.kind == AceKind::Allow && specific(ace.mask) & rights::CHANGE != 0
}

/// Whether a command of either tier could have changed an object: it bears a root's grant, or an
/// account made it. A guard does not count, since it binds only the runs that hold its SID.
pub fn is_exposed(dacl: Option<&Dacl>, owner: Option<Sid>, who: Option<&Identities>) -> bool {
    let mut aces = dacl.iter().flat_map(|dacl| &dacl.aces);
    aces.any(|ace| ace.sid.is_synthetic() && lets_change(ace))
        || who.is_some_and(|who| [Some(who.offline), Some(who.online)].contains(&owner))
}

/// An object in a root.
pub(super) struct Child<'a> {
    pub parent: &'a Dacl,
    /// `None` is a NULL DACL.
    pub dacl: Option<&'a Dacl>,
    pub facts: NodeFacts,
    /// Its owner, if that is one of the accounts.
    pub account: Option<Sid>,
}

impl Child<'_> {
    fn aces(&self) -> impl Iterator<Item = &Ace> {
        self.dacl.iter().flat_map(|dacl| &dacl.aces)
    }

    fn handed_down(&self) -> impl Iterator<Item = Ace> {
        let above = self.parent.aces.iter();
        above.filter_map(|ace| ace.inherited_by(self.facts.is_folder))
    }

    /// Whether it passes the second check by an entry that its folder does not hand down.
    pub fn is_stray(&self, who: &Identities) -> bool {
        let common = [Sid::EVERYONE, Sid::RESTRICTED, who.offline, who.online];
        // A hard link's other name lies in a root too, such as a package cache, and the user's own
        // folders keep the entries of the root that they were moved from.
        let has_one_place = self.account.is_some() && self.facts.links <= 1;
        let is_restricting = |sid: Sid| {
            common.contains(&sid)
                || (sid == Sid::OWNER_RIGHTS && self.account.is_some())
                || (sid.is_synthetic() && has_one_place)
        };
        let is_due = |sid: Sid| {
            let names_it = |due| due == sid || (due == CREATOR_OWNER && self.account == Some(sid));
            (self.handed_down()).any(|due| lets_change(&due) && names_it(due.sid))
        };
        let is_stray = |ace: &Ace| lets_change(ace) && is_restricting(ace.sid) && !is_due(ace.sid);
        self.dacl.is_none() || (self.aces().any(is_stray) && !self.is_a_root())
    }

    /// Its DACL with the guards put back that its folder hands down, if it lacks any.
    pub fn reguarded(&self, path: &Path) -> Option<Dacl> {
        let is_lost = |due: &Ace| {
            due.is_deny() && due.sid.is_guard() && !self.aces().any(|it| it.says_the_same_as(due))
        };
        let lost: Vec<Ace> = self.handed_down().filter(is_lost).collect();
        let place = Place {
            path,
            is_folder: self.facts.is_folder,
            is_linked: self.facts.links > 1,
            may_be_outside: true,
        };
        let dacl = self.dacl.filter(|_| !lost.is_empty())?;
        Some(Sweep::apply(&lost).settle(Some(self.parent), dacl, place))
    }

    pub fn is_guarded(&self) -> bool {
        self.aces().any(|ace| ace.is_deny() && ace.sid.is_guard())
    }

    /// Only a root is granted everything but its own deletion.
    fn is_a_root(&self) -> bool {
        let mask = rights::MODIFY & !rights::DELETE;
        self.aces()
            .any(|ace| ace.sid.is_synthetic() && *ace == Ace::allow(ace.sid, mask))
    }

    /// The DACL that it would have been given, with the marks that penfold has put on it since.
    pub fn inheriting(&self, who: &Identities) -> Dacl {
        let mut heritage: Vec<Ace> = self.handed_down().flat_map(applied).collect();
        if !self.parent.auto_inherited {
            (heritage.iter_mut()).for_each(|ace| ace.flags &= !Ace::INHERITED);
        }
        let is_a_mark = |ace: &&Ace| {
            let closes = ace.is_deny() && (ace.sid.is_synthetic() || ace.sid == who.group);
            (closes || ace.says_the_same_as(&aces::list(who)))
                && !ace.has(Ace::INHERITED)
                && !heritage.contains(ace)
        };
        let mut own: Vec<Ace> = self.aces().filter(is_a_mark).cloned().collect();
        own.sort_by_key(|ace| !ace.is_deny());
        Dacl {
            aces: [own, heritage].concat(),
            protected: false,
            ..self.parent.clone()
        }
    }
}

/// A generic right applies as the specific ones, and is handed on as it is. An entry for the
/// creator is only handed on, since it would open the object to every run of the account.
fn applied(ace: Ace) -> Vec<Ace> {
    let is_for_the_creator = [CREATOR_OWNER, CREATOR_GROUP].contains(&ace.sid);
    let mask = specific(ace.mask);
    let is_plain = mask == ace.mask && !is_for_the_creator;
    if is_plain || ace.has(Ace::INHERIT_ONLY) || matches!(ace.kind, AceKind::Other { .. }) {
        return vec![ace];
    }
    let here = (!is_for_the_creator).then(|| Ace {
        mask,
        ..ace.clone().with_flags(Ace::INHERITED)
    });
    let flags = ace.flags | Ace::INHERIT_ONLY;
    let below = ace.has(Ace::WHOLE_TREE).then(|| ace.with_flags(flags));
    here.into_iter().chain(below).collect()
}
