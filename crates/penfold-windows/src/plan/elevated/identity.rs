//! The accounts of one real user: their names, and the SIDs that Windows gave them.

use std::fmt;

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::plan::Sid;

/// One of the two accounts that commands run as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Account {
    /// Filters block its traffic.
    Offline,
    /// Runs with `--net` use it.
    Online,
}

impl Account {
    /// Both accounts.
    pub const BOTH: [Self; 2] = [Self::Offline, Self::Online];
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Offline => "Offline",
            Self::Online => "Online",
        })
    }
}

/// The names of all that set-up makes for one real user. They follow from the user's SID, so
/// that everything can be found again when every record of it is lost.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    user: Sid,
}

impl Names {
    /// The names for a real user.
    pub fn of(user: Sid) -> Self {
        Self { user }
    }

    /// An account's name, within the 20 characters that `NetUserAdd` allows.
    pub fn account(&self, account: Account) -> String {
        match account {
            Account::Offline => format!("PenfoldOff-{}", self.suffix()),
            Account::Online => format!("PenfoldOn-{}", self.suffix()),
        }
    }

    /// The name of the group that holds both accounts.
    pub fn group(&self) -> String {
        format!("Penfold-{}", self.suffix())
    }

    /// The comment that the accounts and the group are created with, and recognised by.
    pub fn mark(&self) -> String {
        format!("Penfold sandbox of {}", self.user)
    }

    /// Whether a name is that of any user's sandbox account.
    pub fn is_a_sandbox_account(name: &str) -> bool {
        name.starts_with("PenfoldOff-") || name.starts_with("PenfoldOn-")
    }

    /// The GUID of one object in the filter engine.
    pub fn key(&self, object: &str) -> u128 {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&self.digest(object)[..16]);
        u128::from_be_bytes(bytes)
    }

    fn suffix(&self) -> String {
        HEXLOWER.encode(&self.digest("accounts")[..4])
    }

    fn digest(&self, purpose: &str) -> [u8; 32] {
        Sha256::digest(format!("penfold {purpose} {}", self.user)).into()
    }
}

/// A real user, with the group and the accounts made for them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identities {
    /// The real user.
    pub user: Sid,
    /// The group of both accounts. File access is granted to it, never to an account.
    pub group: Sid,
    /// The Offline account.
    pub offline: Sid,
    /// The Online account.
    pub online: Sid,
}

impl Identities {
    /// The SID of an account.
    pub fn account(&self, account: Account) -> Sid {
        match account {
            Account::Offline => self.offline,
            Account::Online => self.online,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(user: &str) -> Names {
        Names::of(user.parse().unwrap())
    }

    #[test]
    fn each_user_has_names_of_their_own_that_windows_accepts() {
        let (ann, bob) = (names("S-1-5-21-1-2-3-1001"), names("S-1-5-21-1-2-3-1002"));
        for account in Account::BOTH {
            assert!(ann.account(account).len() <= 20);
            assert!(Names::is_a_sandbox_account(&ann.account(account)));
            assert_ne!(ann.account(account), bob.account(account));
        }
        assert_ne!(ann.group(), bob.group());
        assert_ne!(ann.key("sublayer"), bob.key("sublayer"));
    }

    /// A later release has to find what this one made.
    #[test]
    fn names_and_keys_never_change() {
        let ann = names("S-1-5-21-1-2-3-1001");
        assert_eq!(ann.account(Account::Offline), "PenfoldOff-537e3ceb");
        assert_eq!(ann.mark(), "Penfold sandbox of S-1-5-21-1-2-3-1001");
        assert_eq!(ann.key("sublayer"), 0x2e473612acac79fad19b37193bf3dc55);
    }
}
