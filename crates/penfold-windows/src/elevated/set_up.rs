//! What set-up has left for a run to use.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use penfold_core::state::file;
use penfold_core::state::json::{Unusable, decode};
use penfold_policy::Store;
use sha2::{Digest, Sha256};

use crate::error::ElevatedError::{Damaged, RefusedBefore, Unfinished};
use crate::error::Error;
use crate::plan::Sid;
use crate::plan::elevated::{
    Account, Installation, Names, Password, Passwords, Record, state_folder,
};
use crate::provision;
use crate::sys::{Token, registry, secret};

pub(super) fn real_user() -> Result<Sid, Error> {
    let identity = Token::current().and_then(|token| token.identity());
    Ok(identity
        .map_err(Error::system("read penfold's own token"))?
        .user)
}

pub(super) fn installation(user: Sid) -> Result<Installation, Error> {
    let program_files = registry::program_files().map_err(Error::system("find Program Files"))?;
    Ok(Installation::of(&program_files, user))
}

/// The record of an installation, whether or not it was finished.
pub(super) fn read_record(installation: &Installation) -> Result<Record, Error> {
    let path = installation.record();
    let bytes = read(&path)?.ok_or(Error::NotSetUp)?;
    decode(&bytes).map_err(|cause| match cause {
        Unusable::Newer(_) => provision::Error::Newer { path }.into(),
        Unusable::Damaged => damaged(&path, cause),
    })
}

/// A finished set-up of the real user.
#[derive(Clone, Debug)]
pub(super) struct SetUp {
    pub installation: Installation,
    pub record: Record,
    sealed: Vec<u8>,
    state: PathBuf,
}

impl SetUp {
    pub fn load(store: &Store) -> Result<Self, Error> {
        let installation = installation(real_user()?)?;
        // Set-up removes the passwords first and writes them last, so they vouch for the record.
        let sealed = read(&installation.passwords())?;
        let record = read_record(&installation)?;
        Ok(Self {
            sealed: sealed.ok_or(Unfinished)?,
            state: state_folder(store),
            installation,
            record,
        })
    }

    /// Every set-up that changes anything draws new passwords, and so changes this.
    pub fn fingerprint(&self) -> String {
        HEXLOWER.encode(&Sha256::digest(&self.sealed)[..16])
    }

    pub fn name(&self, account: Account) -> String {
        Names::of(self.record.identities.user).account(account)
    }

    /// An account's password, unless Windows has refused this very one. An agent that tries ten
    /// commands would otherwise lock the account out.
    pub fn password(&self, account: Account) -> Result<Password, Error> {
        let refused = file::read(&refusal(&self.state, account));
        if refused.is_ok_and(|fingerprint| fingerprint == self.fingerprint().as_bytes()) {
            return Err(RefusedBefore {
                name: self.name(account),
            }
            .into());
        }
        let path = self.installation.passwords();
        let plain = secret::unseal(&self.sealed).map_err(|cause| damaged(&path, cause))?;
        let passwords: Passwords = decode(&plain).map_err(|cause| damaged(&path, cause))?;
        Ok(passwords.of(account).clone())
    }

    pub fn note_refusal(&self, account: Account) -> io::Result<()> {
        fs::create_dir_all(&self.state)?;
        fs::write(refusal(&self.state, account), self.fingerprint())
    }
}

/// For when set-up has just tried both passwords itself.
pub(super) fn forget_refusals(store: &Store) -> Result<(), Error> {
    let paths = Account::BOTH.map(|account| refusal(&state_folder(store), account));
    paths.iter().try_for_each(|path| {
        penfold_core::state::remove_tree(path).map_err(Error::file("remove", path))
    })
}

fn refusal(state: &Path, account: Account) -> PathBuf {
    state.join(format!("refused-{account}"))
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match file::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|cause| damaged(path, cause)),
    }
}

fn damaged(path: &Path, cause: impl ToString) -> Error {
    let (path, cause) = (path.to_owned(), cause.to_string());
    Damaged { path, cause }.into()
}
