//! An ACL that lets commands write where its folder's does not, and the one to put in its place.

use std::path::Path;

use penfold_policy::FileId;

use super::{Identities, aces};
use crate::plan::acl::undercuts;
use crate::plan::{Ace, AceKind, Dacl, Edit, NodeFacts, Place, Role, Sid, Sweep, rights};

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

fn is_a_guard(ace: &Ace) -> bool {
    ace.is_deny() && ace.sid.is_guard()
}

/// Whether a command of either backend could have changed an object: it bears a root's grant, or an
/// account made it. A guard does not count, since it binds only the runs that hold its SID.
pub fn is_exposed(dacl: Option<&Dacl>, owner: Option<Sid>, who: Option<&Identities>) -> bool {
    let mut aces = dacl.iter().flat_map(|dacl| &dacl.aces);
    aces.any(|ace| ace.sid.is_synthetic() && lets_change(ace))
        || who.is_some_and(|who| [Some(who.offline), Some(who.online)].contains(&owner))
}

/// An object in a root.
#[derive(Clone, Copy)]
pub(super) struct Child<'a> {
    pub parent: &'a Dacl,
    /// `None` is a NULL DACL.
    pub dacl: Option<&'a Dacl>,
    pub path: &'a Path,
    pub id: &'a dyn Fn() -> Option<FileId>,
    pub facts: NodeFacts,
    /// Its owner, if that is one of the accounts.
    pub account: Option<Sid>,
    pub who: &'a Identities,
}

impl Child<'_> {
    fn aces(&self) -> impl Iterator<Item = &Ace> {
        self.dacl.iter().flat_map(|dacl| &dacl.aces)
    }

    fn handed_down(&self) -> impl Iterator<Item = Ace> {
        let above = self.parent.aces.iter();
        above.filter_map(|ace| ace.inherited_by(self.facts.is_folder))
    }

    fn is_below_a_guard(&self) -> bool {
        self.handed_down().any(|due| is_a_guard(&due))
    }

    /// The DACL that it must have, if that is another than it has.
    pub fn mended(&self) -> Option<Dacl> {
        let is_below_a_guard = self.is_below_a_guard();
        let is_reset = match (self.dacl, self.account) {
            (None, None) => is_below_a_guard,
            (None, Some(_)) => true,
            (Some(dacl), Some(_)) => dacl.protected || self.is_stray(),
            (Some(_), None) => false,
        };
        let inheriting = is_reset.then(|| self.inheriting());
        let dacl = inheriting.as_ref().or(self.dacl);
        // Outside temp and caches a command can change the ACL of no file but its own, and a hard
        // link's other name has a folder too. Such a file needs only the guards of its new place.
        let is_in_reach = self.facts.is_folder || (self.account.is_some() && self.facts.links <= 1);
        let child = Child { dacl, ..*self };
        let is_due = (is_in_reach || is_below_a_guard) && child.matters();
        let restored = is_due.then(|| child.with_our_part_restored()).flatten();
        restored.or(inheriting).filter(|new| Some(new) != self.dacl)
    }

    /// The same for a folder that no command can write. It needs no guard itself, but what it holds
    /// may bear a root's grant, and gets its guards only through it.
    pub fn handing_guards_on(&self) -> Option<Dacl> {
        let is_due = self.facts.has_children() && self.is_below_a_guard() && !self.matters();
        let restored = is_due.then(|| self.with_our_part_restored()).flatten();
        restored.filter(|new| Some(new) != self.dacl)
    }

    /// What no command can change may be another user's, which the walk had to leave as it was.
    fn matters(&self) -> bool {
        self.account.is_some() || self.aces().any(|ace| self.serves_commands(ace))
    }

    /// Whether runs without the root can write it.
    pub fn is_open(&self) -> bool {
        self.facts.is_folder && self.is_stray() && !self.aces().any(is_a_guard)
    }

    /// Whether it passes the second check by an entry that its folder does not hand down.
    fn is_stray(&self) -> bool {
        let is_due = |sid| (self.handed_down()).any(|due| lets_change(&due) && due.sid == sid);
        let is_stray = |ace: &Ace| {
            self.is_forged(ace)
                || (lets_change(ace) && ace.sid == Sid::EVERYONE && !is_due(ace.sid))
        };
        self.dacl.is_none() || self.aces().any(is_stray)
    }

    /// Where a DACL has no flags, an inherited entry looks like one of the object's own.
    fn may_be_inherited(&self, ace: &Ace) -> bool {
        ace.has(Ace::INHERITED) || (self.dacl).is_some_and(|it| it.protected || it.is_unflagged())
    }

    /// Whether an entry is just what its folder hands down.
    fn is_due(&self, ace: &Ace) -> bool {
        let copy = ace.clone().with_flags(ace.flags | Ace::INHERITED);
        self.may_be_inherited(ace) && self.handed_down().any(|due| due == copy)
    }

    /// Whether an entry lets commands alone write, and is neither penfold's nor inherited.
    fn is_forged(&self, ace: &Ace) -> bool {
        let who = self.who;
        if !lets_change(ace) {
            false
        } else if ace.sid.is_synthetic() {
            // A hard link's other name lies in a root too, such as a package cache.
            let is_shared =
                self.facts.links > 1 && (ace.has(Ace::INHERITED) || ace.mask == rights::MODIFY);
            !is_shared && !self.is_due(ace) && !self.is_its_own_grant(ace.sid)
        } else if ace.sid == who.group {
            ace.mask & !(rights::MODIFY | rights::WRITE_DAC) != 0
        } else if ace.sid == Sid::OWNER_RIGHTS {
            self.account.is_some()
        } else if [who.offline, who.online].contains(&ace.sid) {
            let is_for_the_creator = self.handed_down().any(|due| due.sid == CREATOR_OWNER);
            !(self.account == Some(ace.sid) && self.may_be_inherited(ace) && is_for_the_creator)
        } else {
            ace.sid == Sid::RESTRICTED && !self.is_due(ace)
        }
    }

    /// Whether a SID is one that opens this very path as a root.
    fn is_its_own_grant(&self, sid: Sid) -> bool {
        let of = |id| [Sid::for_root(self.path, id), aces::acl_sid(self.path, id)];
        of(None).contains(&sid) || of((self.id)()).contains(&sid)
    }

    /// Its DACL without forged entries, and with all that its folder hands down of penfold's, in
    /// the folder's order. The user's entries stay.
    fn with_our_part_restored(&self) -> Option<Dacl> {
        let mut kept = self.dacl?.clone();
        kept.aces.retain(|ace| !self.is_forged(ace));
        let mut ours: Vec<Ace> = self.handed_down().filter(is_a_guard).collect();
        if self.facts.links <= 1 {
            ours.extend(aces::companions(self.who));
        }
        // The sweep puts inherited entries in order. A mark of the object's own belongs in front.
        let is_own_denial = |ace: &Ace| {
            let is_inherited = ace.has(Ace::INHERITED) || self.is_due(ace);
            self.is_our_denial(ace) && (kept.protected || !is_inherited)
        };
        let denials = kept.aces.iter().take_while(|ace| ace.is_deny()).count();
        kept.aces[denials..].sort_by_key(|ace| !is_own_denial(ace));
        let place = Place {
            path: self.path,
            is_folder: self.facts.is_folder,
            is_linked: self.facts.links > 1,
            may_be_outside: true,
        };
        let new = Sweep::apply(&ours).settle(Some(self.parent), &kept, place);
        Some(self.with_safeguards(new))
    }

    fn serves_commands(&self, ace: &Ace) -> bool {
        let borne = self
            .aces()
            .filter(|it| it.is_deny() && it.sid.is_synthetic());
        let mut guards = self.handed_down().filter(is_a_guard).chain(borne.cloned());
        (lets_change(ace) && ace.sid.is_synthetic())
            || self.is_forged(ace)
            || undercuts(ace, &aces::no_deleting_children(self.who))
            || guards.any(|guard| undercuts(ace, &guard))
    }

    /// Adds what a root hands down to keep guards whole, where a folder on the way has stopped it.
    fn with_safeguards(&self, mut dacl: Dacl) -> Dacl {
        let has = |dacl: &Dacl, is_it: &dyn Fn(&Ace) -> bool| {
            (dacl.aces.iter()).any(|ace| is_it(ace) && !ace.has(Ace::INHERIT_ONLY))
        };
        let no_deleting = aces::no_deleting_children(self.who);
        if self.facts.is_folder && !has(&dacl, &|ace| ace.says_the_same_as(&no_deleting)) {
            dacl = dacl.with(&[no_deleting]);
        }
        // An owner can rewrite a DACL in spite of any guard, unless the DACL says otherwise.
        if self.account.is_some() && !has(&dacl, &|ace| ace.sid == Sid::OWNER_RIGHTS) {
            let ownership = Edit::new(self.path, Role::Other, aces::ownership(self.who).into());
            dacl = dacl.with(&ownership.aces_for(self.facts.is_folder));
        }
        dacl
    }

    /// Whether penfold may have put an entry on it, for a rule that names it.
    fn is_a_mark(&self, ace: &Ace) -> bool {
        let opens_it = |ace: &Ace| ace.sid.is_synthetic() && self.is_its_own_grant(ace.sid);
        let is_a_companion =
            || (aces::companions(self.who).iter()).any(|it| it.says_the_same_as(ace));
        self.is_our_denial(ace)
            || ace.says_the_same_as(&aces::list(self.who))
            || opens_it(ace)
            || (is_a_companion() && self.aces().any(opens_it))
    }

    fn is_our_denial(&self, ace: &Ace) -> bool {
        ace.is_deny() && (ace.sid.is_synthetic() || ace.sid == self.who.group)
    }

    /// The DACL that it would have been given, with the marks that penfold has put on it since.
    fn inheriting(&self) -> Dacl {
        let mut heritage: Vec<Ace> = self.handed_down().flat_map(applied).collect();
        if !self.parent.auto_inherited {
            (heritage.iter_mut()).for_each(|ace| ace.flags &= !Ace::INHERITED);
        }
        let is_own = |ace: &&Ace| !ace.has(Ace::INHERITED) && !heritage.contains(ace);
        let marks = self.aces().filter(is_own).filter(|ace| self.is_a_mark(ace));
        let mut own: Vec<Ace> = marks.cloned().collect();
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
