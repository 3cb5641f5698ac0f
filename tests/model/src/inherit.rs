//! What a file takes from its folder (MS-DTYP 2.5.3.4).

use crate::flags::{CONTAINER_INHERIT, INHERIT_ONLY, INHERITED, NO_PROPAGATE, OBJECT_INHERIT};
use crate::rights::{Mapping, WRITE_DAC};
use crate::{Ace, Descriptor, Kind, Sid, Token};

const INHERITABLE: u8 = OBJECT_INHERIT | CONTAINER_INHERIT;

impl Descriptor {
    /// The descriptor of a new object in this folder, given what its creator asked for.
    pub fn for_new(&self, kind: Kind, creator: &Token, asked: Option<&Self>) -> Self {
        let asked = asked.cloned().unwrap_or_default();
        let has_own_dacl = asked.dacl.is_some();
        let mut new = Self {
            owner: asked.owner.or(Some(creator.owner)),
            group: asked.group.or(Some(creator.user.sid)),
            dacl: Some(asked.aces().to_vec()),
            ..asked
        };
        if self.auto_inherited || !has_own_dacl {
            new.inherit_from(self, kind);
        }
        // Below a folder from before automatic inheritance, copies are not marked as such.
        if !self.auto_inherited {
            new.unmark_inherited();
            new.auto_inherited = false;
        }
        if !has_own_dacl && new.aces().is_empty() {
            new.dacl = Some(creator.default_dacl.clone());
        }
        new
    }

    /// Whether a token may bring a DACL of its own for a new object in this folder. Where an
    /// OWNER RIGHTS entry is handed down, it must be able to change the DACL that would be inherited.
    pub fn accepts_own_dacl(&self, kind: Kind, creator: &Token) -> bool {
        let inherited = self.for_new(kind, creator, None);
        (inherited.aces().iter()).all(|ace| ace.sid != Sid::OWNER_RIGHTS)
            || creator.gets(WRITE_DAC, &inherited, Mapping::FILE)
    }

    /// Replaces the inherited entries by those that the folder hands down now.
    pub fn inherit_from(&mut self, folder: &Self, kind: Kind) {
        if self.protected {
            return;
        }
        let own = self.aces().iter().filter(|ace| !ace.has(INHERITED));
        let handed_down = folder.aces().iter().flat_map(|ace| self.take(ace, kind));
        self.dacl = Some(own.copied().chain(handed_down).collect());
        self.auto_inherited = true;
    }

    /// Turns the inherited entries into the object's own.
    pub fn unmark_inherited(&mut self) {
        for ace in self.dacl.iter_mut().flatten() {
            ace.flags &= !INHERITED;
        }
    }

    /// What one entry of the folder becomes here: an entry that applies, one to hand on, or both.
    fn take(&self, ace: &Ace, kind: Kind) -> Vec<Ace> {
        let applies = ace.has(match kind {
            Kind::File => OBJECT_INHERIT,
            Kind::Folder => CONTAINER_INHERIT,
        });
        let hands_on = kind == Kind::Folder && ace.has(INHERITABLE) && !ace.has(NO_PROPAGATE);
        let effective = Ace {
            flags: INHERITED,
            mask: Mapping::FILE.specific(ace.mask),
            sid: match ace.sid {
                Sid::CREATOR_OWNER => self.owner.unwrap_or(ace.sid),
                Sid::CREATOR_GROUP => self.group.unwrap_or(ace.sid),
                other => other,
            },
            ..*ace
        };
        let handed_on = |extra| Ace {
            flags: ace.flags & INHERITABLE | INHERITED | extra,
            ..*ace
        };
        match (applies, hands_on) {
            (true, true) if (effective.mask, effective.sid) == (ace.mask, ace.sid) => {
                vec![handed_on(0)]
            }
            (true, true) => vec![effective, handed_on(INHERIT_ONLY)],
            (true, false) => vec![effective],
            (false, true) => vec![handed_on(INHERIT_ONLY)],
            (false, false) => Vec::new(),
        }
    }
}
