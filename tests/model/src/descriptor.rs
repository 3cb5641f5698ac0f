//! Security descriptors, without the audit part.

use crate::Sid;

/// The flags of an ACE, with the values of `winnt.h`.
pub mod flags {
    /// Files below inherit it.
    pub const OBJECT_INHERIT: u8 = 0x1;
    /// Folders below inherit it.
    pub const CONTAINER_INHERIT: u8 = 0x2;
    /// Only direct children inherit it.
    pub const NO_PROPAGATE: u8 = 0x4;
    /// It does not apply to the object that carries it.
    pub const INHERIT_ONLY: u8 = 0x8;
    /// It came from the parent.
    pub const INHERITED: u8 = 0x10;
}

/// Whether an ACE gives or refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `ACCESS_ALLOWED_ACE`
    Allow,
    /// `ACCESS_DENIED_ACE`
    Deny,
}

/// One entry of a DACL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ace {
    /// Whether it gives or refuses.
    pub effect: Effect,
    /// A union of [`flags`].
    pub flags: u8,
    /// A union of [`rights`](crate::rights).
    pub mask: u32,
    /// Whom it is about.
    pub sid: Sid,
}

impl Ace {
    /// An entry that gives rights and is not inherited.
    pub fn allow(sid: Sid, mask: u32) -> Self {
        Self {
            effect: Effect::Allow,
            flags: 0,
            mask,
            sid,
        }
    }

    /// Whether any of these [`flags`] is set.
    pub fn has(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }
}

/// An object's owner and DACL. It is parsed from, and shown as, SDDL.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Descriptor {
    /// The owner.
    pub owner: Option<Sid>,
    /// The primary group, which takes no part in a check.
    pub group: Option<Sid>,
    /// `None` is the NULL DACL, which allows everything.
    pub dacl: Option<Vec<Ace>>,
    /// Whether the DACL takes nothing from the parent.
    pub protected: bool,
    /// Whether the DACL marks the entries that it took from the parent.
    pub auto_inherited: bool,
}

impl Descriptor {
    /// The entries of the DACL, in order.
    pub fn aces(&self) -> &[Ace] {
        self.dacl.as_deref().unwrap_or_default()
    }

    /// Whether the entries that are not inherited come first, with denials first among them.
    pub fn is_canonical(&self) -> bool {
        let rank = |ace: &Ace| match ace.effect {
            _ if ace.has(flags::INHERITED) => 2,
            Effect::Allow => 1,
            Effect::Deny => 0,
        };
        self.aces().is_sorted_by_key(rank)
    }
}
