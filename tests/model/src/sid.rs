//! Security identifiers.

use std::fmt;
use std::str::FromStr;

use crate::Malformed;

const MOST_PARTS: usize = 15;

/// A user, a group, or a name that stands for neither.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sid {
    authority: u64,
    count: usize,
    parts: [u32; MOST_PARTS],
}

#[expect(missing_docs, reason = "the names are Microsoft's")]
impl Sid {
    pub const EVERYONE: Self = Self::new(1, &[0]);
    pub const LOCAL: Self = Self::new(2, &[0]);
    pub const CREATOR_OWNER: Self = Self::new(3, &[0]);
    pub const CREATOR_GROUP: Self = Self::new(3, &[1]);
    pub const OWNER_RIGHTS: Self = Self::new(3, &[4]);
    pub const BATCH: Self = Self::new(5, &[3]);
    pub const INTERACTIVE: Self = Self::new(5, &[4]);
    pub const SERVICE: Self = Self::new(5, &[6]);
    pub const AUTHENTICATED_USERS: Self = Self::new(5, &[11]);
    pub const RESTRICTED: Self = Self::new(5, &[12]);
    pub const SYSTEM: Self = Self::new(5, &[18]);
    pub const LOCAL_SERVICE: Self = Self::new(5, &[19]);
    pub const ADMINISTRATORS: Self = Self::new(5, &[32, 544]);
    pub const USERS: Self = Self::new(5, &[32, 545]);
    pub const ALL_APPLICATION_PACKAGES: Self = Self::new(15, &[2, 1]);
}

impl Sid {
    /// `S-1-authority-part-part...`
    pub const fn new(authority: u64, given: &[u32]) -> Self {
        let mut parts = [0; MOST_PARTS];
        parts.split_at_mut(given.len()).0.copy_from_slice(given);
        Self {
            authority,
            count: given.len(),
            parts,
        }
    }

    /// The SID of one logon session.
    pub const fn logon(session: u32) -> Self {
        Self::new(5, &[5, 0, session])
    }

    /// Whether this names a logon session.
    pub fn is_logon(&self) -> bool {
        self.authority == 5 && matches!(self.parts(), [5, _, _])
    }

    pub(crate) fn checked(authority: u64, parts: &[u32]) -> Result<Self, Malformed> {
        let fits = authority < 1 << 48 && parts.len() <= MOST_PARTS;
        fits.then(|| Self::new(authority, parts))
            .ok_or(Malformed("SID"))
    }

    pub(crate) fn authority(&self) -> u64 {
        self.authority
    }

    pub(crate) fn parts(&self) -> &[u32] {
        &self.parts[..self.count]
    }
}

impl FromStr for Sid {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let numbers = text.strip_prefix("S-1-").and_then(|rest| {
            let numbers = rest.split('-').map(|number| number.parse().ok());
            numbers.collect::<Option<Vec<u32>>>()
        });
        match numbers.as_deref() {
            Some([authority, parts @ ..]) => Self::checked(u64::from(*authority), parts),
            _ => Err(Malformed("SID")),
        }
    }
}

impl fmt::Display for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "S-1-{}", self.authority)?;
        self.parts()
            .iter()
            .try_for_each(|part| write!(f, "-{part}"))
    }
}

impl fmt::Debug for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
