//! The folder that set-up keeps for one real user: what it holds, and who may touch it.
//!
//! It lies in Program Files, where no user can plant a link or make the folder first, and where
//! AppLocker's default rules let programs run.

use std::fmt;
use std::path::{Path, PathBuf};

use penfold_policy::Store;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Account, Identities, Loopback, Names};
use crate::plan::{Ace, Dacl, Sid, rights};

/// The runner's file name, beside `penfold.exe` and in the folder.
pub const RUNNER: &str = "penfold-runner.exe";

/// The provisioner's file name, beside `penfold.exe`.
pub const PROVISIONER: &str = "penfold-provision.exe";

/// The real user's own files for this backend.
pub fn state_folder(store: &Store) -> PathBuf {
    store.folder().join("elevated")
}

/// The paths of one real user's installation.
#[derive(Clone, Debug)]
pub struct Installation {
    folder: PathBuf,
}

impl Installation {
    /// The installation of a user, given the machine's Program Files.
    pub fn of(program_files: &Path, user: Sid) -> Self {
        Self {
            folder: program_files.join(Names::of(user).group()),
        }
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The [`Record`].
    pub fn record(&self) -> PathBuf {
        self.folder.join("accounts.json")
    }

    /// The sealed [`Passwords`]. Set-up removes this file before its first change and writes it
    /// after its last, so no run can start on a half-made installation.
    pub fn passwords(&self) -> PathBuf {
        self.folder.join("passwords.dpapi")
    }

    /// The copy of the runner.
    pub fn runner(&self) -> PathBuf {
        self.folder.join(RUNNER)
    }

    /// The folder's DACL. What is made in it is closed to the accounts from the start.
    pub fn folder_dacl(who: &Identities) -> Dacl {
        kept_with(who, Ace::WHOLE_TREE, Ace::allow(who.group, rights::READ))
    }

    /// The DACL of the record and the passwords. Any local user could unseal the passwords, so
    /// this is what keeps the Offline account from becoming the Online one.
    pub fn private_dacl(who: &Identities) -> Dacl {
        kept_with(who, 0, Ace::deny(who.group, rights::FULL))
    }

    /// The runner's DACL.
    pub fn runner_dacl(who: &Identities) -> Dacl {
        kept_with(who, 0, Ace::allow(who.group, rights::READ))
    }
}

/// A protected DACL by which administrators write and the real user reads, with the group's entry.
fn kept_with(who: &Identities, flags: u8, group: Ace) -> Dacl {
    let keepers = [
        (Sid::SYSTEM, rights::FULL),
        (Sid::ADMINISTRATORS, rights::FULL),
        (who.user, rights::READ),
    ];
    let keepers = keepers.map(|(sid, mask)| Ace::allow(sid, mask).with_flags(flags));
    Dacl {
        protected: true,
        ..Dacl::new(keepers.into()).with(&[group])
    }
}

/// What a run needs to know of set-up, without asking the account database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The SIDs.
    pub identities: Identities,
    /// The setting that the filters were made with.
    pub loopback: Loopback,
}

impl Record {
    /// Lets a plan be shown before set-up. No machine has these SIDs.
    pub fn before_set_up(user: Sid) -> Self {
        let [group, offline, online] = [1, 2, 3].map(|last| Sid::new(5, &[21, 0, 0, 0, last]));
        Self {
            identities: Identities {
                user,
                group,
                offline,
                online,
            },
            loopback: Loopback::default(),
        }
    }
}

/// What set-up says before it changes anything. It is for the caller, unless a `user` is named.
pub fn announcement(user: Option<&str>, loopback: Loopback) -> Vec<String> {
    vec![
        format!("set-up for {} needs an administrator once, and makes or mends:", user.unwrap_or("you")),
        "  two local accounts and their group, hidden from the sign-in screen, with random passwords and a profile each".into(),
        "  rules that deny them network, batch, service and remote logon".into(),
        format!("  network filters that leave the Offline account only {}", loopback.describe()),
        "  a folder in Program Files, with the passwords and a copy of penfold-runner.exe".into(),
        "  ACL entries, added in the background, that let the accounts read the user's profile apart from credential stores".into(),
        "`penfold uninstall` removes all of it".into(),
    ]
}

/// An account's password. It cannot be printed, and is wiped when dropped.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Password(Zeroizing<String>);

impl Password {
    /// How many random bytes make a password.
    pub const ENTROPY: usize = 30;

    /// The password for some random bytes. Its ending has all four classes of character, for
    /// policies that demand them.
    pub fn from_random(bytes: &[u8; Self::ENTROPY]) -> Self {
        let mut text = Zeroizing::new(String::with_capacity(2 * Self::ENTROPY));
        data_encoding::BASE64URL_NOPAD.encode_append(bytes, &mut text);
        text.push_str("aZ7#");
        Self(text)
    }

    /// The text, for the call that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}

/// Both passwords.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passwords {
    /// The Offline account's.
    pub offline: Password,
    /// The Online account's.
    pub online: Password,
}

impl Passwords {
    /// The password of an account.
    pub fn of(&self, account: Account) -> &Password {
        match account {
            Account::Offline => &self.offline,
            Account::Online => &self.online,
        }
    }
}

#[cfg(test)]
mod tests {
    use penfold_core::state::json::{decode, encode};

    use super::*;

    const FIRST_RELEASE: &str = r#"{"version": 1, "loopback": "all", "identities": {
        "user": "S-1-5-21-1-2-3-1001", "group": "S-1-5-21-1-2-3-1002",
        "offline": "S-1-5-21-1-2-3-1003", "online": "S-1-5-21-1-2-3-1004"}}"#;

    #[test]
    fn a_record_of_the_first_release_opens() {
        let record: Record = decode(FIRST_RELEASE.as_bytes()).unwrap();
        assert_eq!(record.loopback, Loopback::All);
        assert_eq!(decode(&encode(&record).unwrap()), Ok(record));
    }

    #[test]
    fn a_password_meets_any_complexity_rule_and_never_prints() {
        let password = Password::from_random(&[0; Password::ENTROPY]);
        let classes = [
            char::is_ascii_lowercase,
            char::is_ascii_uppercase,
            char::is_ascii_digit,
            char::is_ascii_punctuation,
        ];
        for class in classes {
            assert!(password.expose().chars().any(|c| class(&c)));
        }
        assert_eq!(format!("{password:?}"), "Password(..)");
    }
}
