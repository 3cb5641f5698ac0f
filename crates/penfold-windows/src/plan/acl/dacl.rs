//! A discretionary access control list, and its binary forms.
//!
//! The canonical order is in <https://learn.microsoft.com/windows/win32/secauthz/order-of-aces-in-a-dacl>.

use std::fmt;

use super::Ace;

const ACL_HEADER: usize = 8;
const DESCRIPTOR_HEADER: u32 = 20;

const PRESENT: u16 = 0x0004;
const AUTO_INHERIT_REQUIRED: u16 = 0x0100;
const AUTO_INHERITED: u16 = 0x0400;
const PROTECTED: u16 = 0x1000;
const SELF_RELATIVE: u16 = 0x8000;

/// A DACL, with the flags of its descriptor that concern it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dacl {
    /// The entries, in the order in which Windows checks them.
    pub aces: Vec<Ace>,
    /// Whether it refuses to inherit.
    pub protected: bool,
    /// Whether it tells inherited entries from its own. Many folders of a profile do not.
    pub auto_inherited: bool,
    /// 2, or 4 where it holds object entries.
    pub revision: u8,
}

impl Dacl {
    /// A list of these entries, with no flag set.
    pub fn new(aces: Vec<Ace>) -> Self {
        Self {
            aces,
            protected: false,
            auto_inherited: false,
            revision: 2,
        }
    }

    /// Whether it bears each of these as an entry of its own.
    pub fn holds(&self, aces: &[Ace]) -> bool {
        aces.iter().all(|ace| self.aces.contains(ace))
    }

    /// Adds the entries that are missing, each in its canonical place, and moves nothing.
    #[must_use]
    pub fn with(&self, aces: &[Ace]) -> Self {
        let mut result = self.clone();
        // Without flags, a guard from a folder above looks like an entry of the object's own.
        let may_be_inherited = |ace: &Ace| {
            ace.has(Ace::INHERITED)
                || (self.is_unflagged() && !self.protected && ace.sid.is_guard())
        };
        for ace in aces.iter().rev().filter(|ace| !self.aces.contains(ace)) {
            let comes_first =
                |other: &&Ace| !ace.is_deny() && other.is_deny() && !may_be_inherited(other);
            let place = result.aces.iter().take_while(comes_first).count();
            result.aces.insert(place, ace.clone());
        }
        result
    }

    /// Whether Windows has kept this list, given what it stored. NTFS may drop an exact repeat.
    pub fn is_kept_as(&self, stored: &Self) -> bool {
        fn distinct(aces: &[Ace]) -> impl Iterator<Item = &Ace> {
            let firsts = aces
                .iter()
                .enumerate()
                .filter(|(at, ace)| !aces[..*at].contains(ace));
            firsts.map(|(_, ace)| ace)
        }
        self.protected == stored.protected && distinct(&self.aces).eq(distinct(&stored.aces))
    }

    /// Whether inherited entries lie in it without the flag that says so.
    pub(crate) fn is_unflagged(&self) -> bool {
        !self.auto_inherited && !self.aces.iter().any(|ace| ace.has(Ace::INHERITED))
    }

    /// The `ACL` structure, unless that would pass its limit of 64 KiB.
    pub fn to_acl(&self) -> Option<Vec<u8>> {
        let entries: Vec<Vec<u8>> = self.aces.iter().map(Ace::to_bytes).collect::<Option<_>>()?;
        let body = entries.concat();
        let size = u16::try_from(ACL_HEADER + body.len()).ok()?.to_le_bytes();
        let count = u16::try_from(entries.len()).ok()?.to_le_bytes();
        Some([&[self.revision, 0][..], &size, &count, &[0, 0], &body].concat())
    }

    /// Reads an `ACL` structure.
    pub fn from_acl(bytes: &[u8]) -> Option<Self> {
        let [revision, _, size_low, size_high, low, high, ..] =
            *bytes.first_chunk::<ACL_HEADER>()?;
        let mut rest =
            bytes.get(ACL_HEADER..usize::from(u16::from_le_bytes([size_low, size_high])))?;
        let aces = (0..u16::from_le_bytes([low, high])).map(|_| Ace::take(&mut rest));
        Some(Self {
            revision,
            ..Self::new(aces.collect::<Option<_>>()?)
        })
    }

    /// A self-relative security descriptor that holds only this list.
    pub fn to_descriptor(&self) -> Option<Vec<u8>> {
        let mut control = SELF_RELATIVE | PRESENT;
        if self.protected {
            control |= PROTECTED;
        }
        // The kernel clears the second flag unless it comes with the first, which is not stored.
        if self.auto_inherited {
            control |= AUTO_INHERIT_REQUIRED | AUTO_INHERITED;
        }
        let (control, offset) = (control.to_le_bytes(), DESCRIPTOR_HEADER.to_le_bytes());
        let no_owner_group_or_sacl = [0; 12];
        Some(
            [
                &[1, 0][..],
                &control,
                &no_owner_group_or_sacl,
                &offset,
                &self.to_acl()?,
            ]
            .concat(),
        )
    }

    /// The list in a self-relative security descriptor. A NULL DACL, which grants all, is `None`.
    pub fn from_descriptor(bytes: &[u8]) -> Option<Self> {
        let control = u16::from_le_bytes(*bytes.get(2..)?.first_chunk()?);
        let offset = u32::from_le_bytes(*bytes.get(16..)?.first_chunk()?);
        if control & PRESENT == 0 || offset < DESCRIPTOR_HEADER {
            return None;
        }
        Some(Self {
            protected: control & PROTECTED != 0,
            auto_inherited: control & AUTO_INHERITED != 0,
            ..Self::from_acl(bytes.get(usize::try_from(offset).ok()?..)?)?
        })
    }
}

/// Prints SDDL.
impl fmt::Display for Dacl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protected = if self.protected { "P" } else { "" };
        let auto_inherited = if self.auto_inherited { "AI" } else { "" };
        write!(f, "D:{protected}{auto_inherited}")?;
        self.aces.iter().try_for_each(|ace| write!(f, "{ace}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{AceKind, Sid, rights};

    fn sample() -> Dacl {
        let conditional = Ace {
            kind: AceKind::Other {
                code: 9,
                body: vec![7; 24],
            },
            ..Ace::allow(Sid::NULL, 0)
        };
        Dacl {
            auto_inherited: true,
            ..Dacl::new(vec![
                Ace::deny(Sid::USERS, rights::DELETE),
                conditional,
                Ace::allow(Sid::SYSTEM, rights::FULL).with_flags(Ace::WHOLE_TREE | Ace::INHERITED),
            ])
        }
    }

    #[test]
    fn the_binary_form_is_that_of_ms_dtyp() {
        let dacl = Dacl::new(vec![Ace::allow(Sid::EVERYONE, rights::FULL).with_flags(3)]);
        let header = [
            1, 0, 4, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0,
        ];
        let acl = [2, 0, 28, 0, 1, 0, 0, 0, 0, 3, 20, 0, 0xFF, 1, 0x1F, 0];
        let everyone = [1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0];
        assert_eq!(
            dacl.to_descriptor().unwrap(),
            [&header[..], &acl, &everyone].concat()
        );
        assert_eq!(dacl.to_string(), "D:(A;OICI;0x1f01ff;;;S-1-1-0)");
    }

    #[test]
    fn entries_of_other_kinds_survive_a_round_trip() {
        let bytes = sample().to_descriptor().unwrap();
        assert_eq!(Dacl::from_descriptor(&bytes), Some(sample()));
    }

    #[test]
    fn damaged_bytes_never_panic_and_short_ones_are_refused() {
        let whole = sample().to_descriptor().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            let read = Dacl::from_descriptor(&bytes);
            let again = read.as_ref().and_then(Dacl::to_descriptor);
            assert_eq!(again.and_then(|bytes| Dacl::from_descriptor(&bytes)), read);
            assert_eq!(
                Dacl::from_descriptor(&whole[..random.usize(..whole.len())]),
                None
            );
        }
    }

    #[test]
    fn a_stored_list_may_lack_a_repeat_and_nothing_else() {
        let (mut repeating, mut shorter) = (sample(), sample());
        repeating.aces.extend(shorter.aces.pop());
        assert!(repeating.is_kept_as(&sample()));
        assert!(!repeating.is_kept_as(&shorter));
    }

    #[test]
    fn a_list_past_the_limit_has_no_binary_form() {
        let dacl = Dacl::new(vec![Ace::allow(Sid::EVERYONE, 1); 4000]);
        assert_eq!(dacl.to_acl(), None);
    }

    #[test]
    fn new_entries_take_their_canonical_place_once() {
        let added = [Ace::allow(Sid::EVERYONE, 1), Ace::deny(Sid::EVERYONE, 2)];
        let edited = sample().with(&added);
        let old = sample().aces;
        let expected = [&added[1], &old[0], &added[0], &old[1], &old[2]];
        assert!(edited.aces.iter().eq(expected));
        assert_eq!(edited.with(&added), edited);
    }
}
