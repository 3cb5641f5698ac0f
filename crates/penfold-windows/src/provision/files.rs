//! The steps that concern the installation's folder and its three files.

use std::io;
use std::path::Path;

use penfold_core::state::json::{decode, encode};
use zeroize::Zeroizing;

use super::accounts::FLAGS;
use super::{Finding, Machine, Provisioner};
use crate::plan::Dacl;
use crate::plan::elevated::{Account, Identities, Installation, LogonFault, Passwords, Record};

impl<M: Machine> Provisioner<'_, M> {
    /// Judges an object by its DACL, and then by `judge`, which returns its fault if it has one.
    fn inspect_path(
        &self,
        path: &Path,
        dacl: fn(&Identities) -> Dacl,
        judge: impl FnOnce(Identities) -> io::Result<Option<String>>,
    ) -> io::Result<Finding> {
        let Some(found) = self.machine.dacl(path)? else {
            return Ok(Finding::Absent);
        };
        let fault = match self.identities()? {
            None => Some("was made for accounts that are gone".to_owned()),
            Some(who) if !found.protected || found.aces != dacl(&who).aces => {
                Some("has the wrong permissions".to_owned())
            }
            Some(who) => judge(who)?,
        };
        Ok(match fault {
            Some(fault) => Finding::Wrong(format!("{} {fault}", path.display())),
            None => Finding::Right(path.display().to_string()),
        })
    }

    pub(super) fn inspect_folder(&self) -> io::Result<Finding> {
        self.inspect_path(
            self.installation.folder(),
            Installation::folder_dacl,
            |_| Ok(None),
        )
    }

    pub(super) fn apply_folder(&self) -> io::Result<()> {
        let dacl = Installation::folder_dacl(&self.require_identities()?);
        self.machine
            .secure_folder(self.installation.folder(), &dacl)
    }

    fn recorded(&self) -> io::Result<Option<Record>> {
        let bytes = self.machine.read(&self.installation.record())?;
        Ok(bytes.and_then(|bytes| decode(&bytes).ok()))
    }

    fn record_for(&self, identities: Identities) -> Record {
        Record {
            identities,
            loopback: self.loopback,
        }
    }

    pub(super) fn inspect_record(&self) -> io::Result<Finding> {
        self.inspect_path(
            &self.installation.record(),
            Installation::private_dacl,
            |who| {
                let is_current = self.recorded()? == Some(self.record_for(who));
                Ok((!is_current).then(|| "is damaged or out of date".to_owned()))
            },
        )
    }

    pub(super) fn apply_record(&self) -> io::Result<()> {
        self.clear_up_after_deleted_accounts()?;
        let who = self.require_identities()?;
        let (dacl, record) = (Installation::private_dacl(&who), self.record_for(who));
        self.machine
            .write(&self.installation.record(), &encode(&record)?, &dacl)
    }

    pub(super) fn undo_record(&self) -> io::Result<()> {
        self.clear_up_after_deleted_accounts()?;
        self.machine.remove(&self.installation.record())
    }

    /// Deleting an account or a group by hand leaves its profile and its rights behind, and only
    /// the record still has its SID.
    fn clear_up_after_deleted_accounts(&self) -> io::Result<()> {
        let Some(Record { identities, .. }) = self.recorded()? else {
            return Ok(());
        };
        for sid in [identities.offline, identities.online] {
            if self.machine.name_of(sid)?.is_none() {
                self.delete_profile_of(sid)?;
            }
        }
        match self.machine.name_of(identities.group)? {
            Some(_) => Ok(()),
            None => self.machine.remove_rights(identities.group),
        }
    }

    pub(super) fn inspect_runner(&self) -> io::Result<Finding> {
        let path = self.installation.runner();
        self.inspect_path(&path, Installation::runner_dacl, |_| {
            let installed = self.machine.read(&path)?;
            let differs = self.runner.is_some() && installed.as_deref() != self.runner;
            Ok(differs.then(|| "is not the runner of this release".to_owned()))
        })
    }

    pub(super) fn apply_runner(&self) -> io::Result<()> {
        let runner = self.runner.ok_or(io::ErrorKind::NotFound)?;
        let dacl = Installation::runner_dacl(&self.require_identities()?);
        self.machine
            .write(&self.installation.runner(), runner, &dacl)
    }

    pub(super) fn inspect_passwords(&self, log_on: bool) -> io::Result<Finding> {
        let path = self.installation.passwords();
        self.inspect_path(&path, Installation::private_dacl, |_| {
            let sealed = self.machine.read(&path)?.unwrap_or_default();
            let plain = self.machine.unseal(&sealed).ok();
            let Some(passwords) = plain.and_then(|plain| decode::<Passwords>(&plain).ok()) else {
                return Ok(Some("cannot be decrypted on this machine".to_owned()));
            };
            let is_refused = |account: &Account| {
                let name = self.names.account(*account);
                let refusal = self
                    .machine
                    .try_password(&name, passwords.of(*account))
                    .err();
                let code = refusal.and_then(|error| error.raw_os_error());
                code.is_some_and(|code| LogonFault::of(code).needs_a_new_password())
            };
            let refused = Account::BOTH
                .into_iter()
                .filter(|_| log_on)
                .find(is_refused);
            Ok(refused.map(|account| format!("does not log the {account} account on")))
        })
    }

    pub(super) fn apply_passwords(&self) -> io::Result<()> {
        let passwords = Passwords {
            offline: self.machine.new_password()?,
            online: self.machine.new_password()?,
        };
        for account in Account::BOTH {
            let name = self.names.account(account);
            self.machine.set_password(&name, passwords.of(account))?;
            // The inspection's own failed logon may have been the one that locked the account.
            self.machine.set_flags(&name, FLAGS)?;
        }
        let sealed = self.machine.seal(&Zeroizing::new(encode(&passwords)?))?;
        let dacl = Installation::private_dacl(&self.require_identities()?);
        self.machine
            .write(&self.installation.passwords(), &sealed, &dacl)
    }
}
