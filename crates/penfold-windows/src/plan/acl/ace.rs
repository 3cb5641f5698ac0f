//! One entry of a DACL.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Sid;

/// What an entry does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AceKind {
    /// Grants the mask.
    Allow,
    /// Refuses the mask.
    Deny,
    /// A conditional or object entry, which penfold carries along byte for byte.
    #[serde(skip)]
    Other {
        /// Its type code.
        code: u8,
        /// All that follows its header.
        body: Vec<u8>,
    },
}

/// An access control entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ace {
    /// What it does.
    pub kind: AceKind,
    /// How it is inherited: the constants of this type.
    pub flags: u8,
    /// The rights.
    pub mask: u32,
    /// The trustee.
    pub sid: Sid,
}

impl Ace {
    /// Files inherit it.
    pub const OBJECT_INHERIT: u8 = 0x01;
    /// Folders inherit it.
    pub const CONTAINER_INHERIT: u8 = 0x02;
    /// Only direct children inherit it.
    pub const NO_PROPAGATE: u8 = 0x04;
    /// It does not apply to the object that bears it.
    pub const INHERIT_ONLY: u8 = 0x08;
    /// It came from the parent.
    pub const INHERITED: u8 = 0x10;
    /// Everything below inherits it.
    pub const WHOLE_TREE: u8 = Self::OBJECT_INHERIT | Self::CONTAINER_INHERIT;

    /// Grants rights on one object.
    pub const fn allow(sid: Sid, mask: u32) -> Self {
        Self::plain(AceKind::Allow, sid, mask)
    }

    /// Refuses rights on one object.
    pub const fn deny(sid: Sid, mask: u32) -> Self {
        Self::plain(AceKind::Deny, sid, mask)
    }

    const fn plain(kind: AceKind, sid: Sid, mask: u32) -> Self {
        Self {
            kind,
            flags: 0,
            mask,
            sid,
        }
    }

    /// The same entry with other flags.
    #[must_use]
    pub fn with_flags(self, flags: u8) -> Self {
        Self { flags, ..self }
    }

    /// Whether any of these flags is set.
    pub fn has(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    /// Whether it refuses.
    pub fn is_deny(&self) -> bool {
        self.kind == AceKind::Deny
    }

    /// Whether two entries say the same, however they are inherited.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.sid == other.sid && self.mask == other.mask && self.kind == other.kind
    }

    /// The entry that a child gets from this one.
    pub fn inherited_by(&self, is_folder: bool) -> Option<Self> {
        let stops_here = !is_folder || self.has(Self::NO_PROPAGATE);
        let applies = self.has(match is_folder {
            true => Self::CONTAINER_INHERIT,
            false => Self::OBJECT_INHERIT,
        });
        let flags = match (applies, stops_here) {
            (true, true) => 0,
            (true, false) => self.flags & Self::WHOLE_TREE,
            (false, false) if self.has(Self::OBJECT_INHERIT) => {
                Self::OBJECT_INHERIT | Self::INHERIT_ONLY
            }
            (false, _) => return None,
        };
        Some(self.clone().with_flags(flags | Self::INHERITED))
    }

    pub(super) fn to_bytes(&self) -> Option<Vec<u8>> {
        let plain = || [&self.mask.to_le_bytes()[..], &self.sid.to_bytes()].concat();
        let (code, body) = match &self.kind {
            AceKind::Allow => (0, plain()),
            AceKind::Deny => (1, plain()),
            AceKind::Other { code, body } => (*code, body.clone()),
        };
        let size = u16::try_from(4 + body.len()).ok()?;
        Some([&[code, self.flags][..], &size.to_le_bytes(), &body].concat())
    }

    /// Takes one entry off the front of `bytes`.
    pub(super) fn take(bytes: &mut &[u8]) -> Option<Self> {
        let [code, flags, low, high] = *bytes.first_chunk()?;
        let whole = bytes.split_off(..usize::from(u16::from_le_bytes([low, high])))?;
        let body = whole.get(4..)?;
        let plain = |kind| {
            let (mask, sid) = body.split_first_chunk()?;
            Some(Self::plain(
                kind,
                Sid::from_bytes(sid)?,
                u32::from_le_bytes(*mask),
            ))
        };
        let ace = match code {
            0 => plain(AceKind::Allow)?,
            1 => plain(AceKind::Deny)?,
            _ => {
                let body = body.to_vec();
                Self::plain(AceKind::Other { code, body }, Sid::NULL, 0)
            }
        };
        Some(ace.with_flags(flags))
    }
}

/// Prints SDDL.
impl fmt::Display for Ace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            AceKind::Allow => f.write_str("(A;")?,
            AceKind::Deny => f.write_str("(D;")?,
            AceKind::Other { code, .. } => write!(f, "({code:#x};")?,
        }
        for (bit, name) in ["OI", "CI", "NP", "IO", "ID"].into_iter().enumerate() {
            if self.has(1 << bit) {
                f.write_str(name)?;
            }
        }
        write!(f, ";{:#x};;;{})", self.mask, self.sid)
    }
}
