//! What one object's DACL must become, given its parent's.
//!
//! Windows can push entries down a tree by itself, but that cannot be interrupted, makes hard links
//! writable and rewrites entries that are not ours. So penfold brings only its own entries into
//! line with the parent, and leaves every other where it is. Undoing is then exact.
//!
//! See <https://learn.microsoft.com/windows/win32/secauthz/ace-inheritance-rules> and
//! <https://learn.microsoft.com/windows/win32/secauthz/automatic-propagation-of-inheritable-aces>.

use std::path::Path;

use super::{Ace, AceKind, Dacl, Sid, rights};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Apply,
    Mend,
    Undo,
}

/// One pass over a tree.
#[derive(Clone, Copy, Debug)]
pub struct Sweep<'a> {
    purpose: Purpose,
    /// The entries at issue. Those for synthetic SIDs are ours whether or not they are here.
    aces: &'a [Ace],
    /// Denials that an undo leaves on a file with several links.
    spared: &'a [Ace],
}

/// Where an object stands.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// Its path.
    pub path: &'a Path,
    /// Whether it inherits as a folder does.
    pub is_folder: bool,
    /// Whether it has several hard links, which share one DACL.
    pub is_linked: bool,
    /// Whether one of those links may lie outside the tree.
    pub may_be_outside: bool,
}

impl<'a> Sweep<'a> {
    fn new(purpose: Purpose, aces: &'a [Ace]) -> Self {
        Self {
            purpose,
            aces,
            spared: &[],
        }
    }

    /// Hands down entries that the top has just been given. A DACL that refuses to inherit gets
    /// only the denials: it may guard a key, which ssh would reject if it granted anything more.
    pub fn apply(aces: &'a [Ace]) -> Self {
        Self::new(Purpose::Apply, aces)
    }

    /// The same, but also opens DACLs that refuse to inherit, and lifts guards that were moved.
    pub fn mend(aces: &'a [Ace]) -> Self {
        Self::new(Purpose::Mend, aces)
    }

    /// Removes these entries and all for synthetic SIDs, except what a folder above hands down.
    pub fn undo(aces: &'a [Ace]) -> Self {
        Self::new(Purpose::Undo, aces)
    }

    /// Has an undo leave these denials on a file that may have them through another of its links.
    pub fn sparing(self, spared: &'a [Ace]) -> Self {
        Self { spared, ..self }
    }

    pub(super) fn is_undo(&self) -> bool {
        self.purpose == Purpose::Undo
    }

    /// Whether it protects or hides a tree, so that an object passed over would be a hole.
    pub(super) fn closes(&self) -> bool {
        let closes = |ace: &Ace| ace.is_deny() && ace.mask & rights::DELETE != 0;
        !self.is_undo() && self.aces.iter().any(closes)
    }

    /// Whether it hands down the guard of a protected path.
    pub(super) fn guards(&self) -> bool {
        !self.is_undo() && self.aces.iter().any(|ace| ace.sid.is_guard())
    }

    pub(super) fn is_ours(&self, ace: &Ace) -> bool {
        ace.sid.is_synthetic() || self.names(ace)
    }

    fn names(&self, ace: &Ace) -> bool {
        self.aces.iter().any(|own| own.says_the_same_as(ace))
    }

    /// The DACL that an object should have below this parent.
    pub fn settle(&self, parent: Option<&Dacl>, old: &Dacl, place: Place<'_>) -> Dacl {
        let above = parent.iter().flat_map(|parent| &parent.aces);
        let mut heritage: Vec<Ace> = above
            .filter_map(|ace| ace.inherited_by(place.is_folder))
            .collect();
        if old.protected || old.is_unflagged() {
            heritage
                .iter_mut()
                .for_each(|ace| ace.flags &= !Ace::INHERITED);
        }
        heritage.retain(|ace| self.may_give(ace, old, place));
        // A root inside a root hands some entries down twice, and NTFS may store only the first.
        let all = heritage.clone();
        let mut earlier = (0..).map(|count| &all[..count]);
        heritage.retain(|ace| {
            !earlier
                .next()
                .is_some_and(|earlier| self.is_ours(ace) && earlier.contains(ace))
        });

        let mut new = old.clone();
        new.aces.retain(|ace| !self.retires(ace, &heritage, place));
        if old.protected {
            heritage.retain(|ace| match self.purpose {
                Purpose::Apply => ace.is_deny() && self.names(ace),
                Purpose::Mend => self.is_ours(ace),
                Purpose::Undo => false,
            });
            return new.with(&heritage);
        }
        self.weave(&mut new, &heritage, place);
        self.outrank_common_grants(&mut new);
        new
    }

    /// A root's SID on a file that is linked from elsewhere would make it writable there too.
    fn may_give(&self, ace: &Ace, old: &Dacl, place: Place<'_>) -> bool {
        !place.is_linked
            || !is_grant(ace)
            || old.aces.iter().any(|held| held.says_the_same_as(ace))
            || (!place.may_be_outside && self.names(ace))
    }

    fn retires(&self, ace: &Ace, heritage: &[Ace], place: Place<'_>) -> bool {
        match self.purpose {
            Purpose::Apply => false,
            Purpose::Mend => {
                ace.sid.is_guard()
                    && !place.is_linked
                    && !heritage.iter().any(|due| due.sid == ace.sid)
                    && ace.sid != Sid::for_guard(place.path)
            }
            Purpose::Undo => {
                let is_spared = || self.spared.iter().any(|kept| kept.says_the_same_as(ace));
                self.is_ours(ace) && !(place.is_linked && is_spared())
            }
        }
    }

    /// Replaces our inherited entries by the parent's, in the parent's order. That order is what
    /// lets a guard win over the root around it, and a root over the guard around it.
    fn weave(&self, dacl: &mut Dacl, heritage: &[Ace], place: Place<'_>) {
        let is_inherited = |ace: &Ace| ace.has(Ace::INHERITED) || heritage.contains(ace);
        // Without flags, a denial for the group may be the object's own, so it keeps its place.
        let is_fixed =
            |ace: &Ace| ace.is_deny() && !ace.sid.is_synthetic() && !ace.has(Ace::INHERITED);
        let is_copy = |ace: &mut Ace| {
            self.is_ours(ace) && !is_fixed(ace) && (is_inherited(ace) || is_handed_down(ace))
        };
        let mut others: Vec<Ace> = dacl.aces.extract_if(.., is_copy).collect();
        // The other links of a file have their own parents, which this sweep does not see.
        others
            .retain(|ace| place.is_linked && !heritage.iter().any(|due| due.says_the_same_as(ace)));
        let (denials, grants): (Vec<_>, Vec<_>) = others.into_iter().partition(Ace::is_deny);

        let first = dacl.aces.iter().position(is_inherited);
        // Without flags, the object's own entries may lie among the inherited ones.
        let own = dacl.aces.iter().rposition(|ace| self.is_ours(ace));
        let mut cursor = (first.unwrap_or(dacl.aces.len())).max(own.map_or(0, |last| last + 1));
        for ace in denials.iter().chain(heritage).chain(&grants) {
            if self.is_ours(ace) && !(is_fixed(ace) && dacl.aces.contains(ace)) {
                dacl.aces.insert(cursor, ace.clone());
                cursor += 1;
            } else if let Some(distance) = dacl.aces[cursor..].iter().position(|held| held == ace) {
                cursor += distance + 1;
            }
        }
    }

    /// An object's own grant to Everyone, such as Cygwin makes for `chmod`, would be checked before
    /// an inherited denial. Our entries then go ahead of it, in the order that they have.
    fn outrank_common_grants(&self, dacl: &mut Dacl) {
        let is_undercut = |at: &usize| {
            let ace = &dacl.aces[*at];
            self.is_ours(ace) && dacl.aces[..*at].iter().any(|grant| undercuts(grant, ace))
        };
        let Some(last) = (0..dacl.aces.len()).rfind(is_undercut) else {
            return;
        };
        let is_a_rival = |grant: &Ace| {
            let mut ours = dacl.aces[..=last].iter().filter(|ace| self.is_ours(ace));
            ours.any(|denial| undercuts(grant, denial))
        };
        let first = dacl.aces.iter().position(is_a_rival).unwrap_or(last);
        dacl.aces[first..=last].sort_by_key(|ace| !self.is_ours(ace));
    }
}

/// Whether a grant to a group that a command is in gives a right that one of our denials refuses.
pub(crate) fn undercuts(grant: &Ace, denial: &Ace) -> bool {
    const RESTRICTING: [Sid; 3] = [Sid::EVERYONE, Sid::RESTRICTED, Sid::OWNER_RIGHTS];
    /// The types of object and conditional entries that grant. Penfold does not look into them.
    const OTHER_GRANTS: [u8; 3] = [5, 9, 11];
    // A synthetic SID takes part only in the second check, where no ordinary group does.
    let is_common = RESTRICTING.contains(&grant.sid)
        || (!denial.sid.is_synthetic() && grant.sid.may_hold_any_account());
    let refused = denial.mask & !rights::READ_CONTROL | rights::GENERIC_ALL;
    denial.is_deny()
        && match grant.kind {
            AceKind::Allow => is_common && grant.mask & refused != 0,
            AceKind::Deny => false,
            AceKind::Other { code, .. } => OTHER_GRANTS.contains(&code),
        }
}

/// Whether an entry lets a root's SID write.
pub(super) fn is_grant(ace: &Ace) -> bool {
    ace.kind == AceKind::Allow && ace.sid.is_synthetic()
}

/// A root never has `DELETE` on itself, so such a grant came from above, whatever its flags say.
/// Left among an object's own entries, it would win over an inherited guard.
fn is_handed_down(ace: &Ace) -> bool {
    is_grant(ace) && ace.mask & rights::DELETE != 0 && !ace.has(Ace::INHERIT_ONLY)
}
