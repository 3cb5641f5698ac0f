//! Logging on: passwords, logon rights and profiles.

use std::fs;
use std::path::PathBuf;

use penfold_model::{Sid, Token, stock};

use super::accounts::{COMPUTER, find};
use super::user_flags::{UF_ACCOUNTDISABLE, UF_LOCKOUT, UF_PASSWORD_EXPIRED};
use super::{Machine, Registry, Request, Value, status};
use crate::wire::{Arguments, Field, Outcome, Refusal, ensure, require};

const LOCKOUT_THRESHOLD: u32 = 10;
const LOGON_TYPES: [&str; 5] = [
    "Interactive",
    "Network",
    "Batch",
    "Service",
    "RemoteInteractive",
];

fn is_a_right(name: &str) -> bool {
    let kind = (name.strip_prefix("Se")).and_then(|rest| rest.strip_suffix("LogonRight"));
    kind.is_some_and(|kind| LOGON_TYPES.contains(&kind.trim_start_matches("Deny")))
}

impl Machine {
    /// Reads a name, a domain and a password, and makes an interactive logon.
    pub(super) fn log_on(&mut self, request: &mut Request<'_>) -> Outcome<(String, Token)> {
        let arguments = &mut request.arguments;
        let (name, domain, password) = (arguments.text()?, arguments.text()?, arguments.text()?);
        require(
            [".", COMPUTER].contains(&&*domain),
            "the account is a local one",
        )?;
        let (name, account) = find(&mut self.accounts, &name, status::LOGON_FAILURE)?;
        ensure(account.flags & UF_LOCKOUT == 0, status::ACCOUNT_LOCKED_OUT)?;
        if password != account.password {
            account.failed_logons += 1;
            if account.failed_logons >= LOCKOUT_THRESHOLD {
                account.flags |= UF_LOCKOUT;
            }
            return Err(Refusal::Status(status::LOGON_FAILURE));
        }
        account.failed_logons = 0;
        ensure(
            account.flags & UF_ACCOUNTDISABLE == 0,
            status::ACCOUNT_DISABLED,
        )?;
        ensure(
            account.flags & UF_PASSWORD_EXPIRED == 0,
            status::PASSWORD_MUST_CHANGE,
        )?;
        let (name, sid) = (name.clone(), account.sid);
        // The worse case: the Secondary Logon service adds its caller's logon SID.
        let groups = self.groups_of(sid).map(|(_, group)| group.sid);
        let groups: Vec<_> = groups.chain(request.caller.logon_sids()).collect();
        self.last_rid += 1;
        let token = stock::token(sid, &groups, Sid::logon(self.last_rid));
        let is_denied = (token.members().filter_map(|it| self.rights.get(&it.sid)))
            .any(|rights| rights.contains("SeDenyInteractiveLogonRight"));
        ensure(!is_denied, status::LOGON_TYPE_NOT_GRANTED)?;
        Ok((name, token))
    }

    pub(super) fn logon_user(&mut self, request: &mut Request<'_>) -> Outcome {
        let (_, token) = self.log_on(request)?;
        Ok(vec![self.tokens.add(token).field()])
    }

    pub(super) fn logon_rights(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        if request.name == "LsaOpenPolicy" {
            return Ok(Vec::new());
        }
        let sid = request.arguments.sid()?;
        let adds = request.name == "LsaAddAccountRights";
        ensure(
            adds || self.rights.contains_key(&sid),
            status::FILE_NOT_FOUND,
        )?;
        if request.name == "LsaEnumerateAccountRights" {
            return Ok(Field::texts(&self.rights[&sid]));
        }
        let (all, named) = (
            request.arguments.flag()?,
            request.arguments.list(Arguments::text)?,
        );
        ensure(
            named.iter().all(|it| is_a_right(it)),
            status::NO_SUCH_PRIVILEGE,
        )?;
        let held = self.rights.entry(sid).or_default();
        if adds {
            held.extend(named);
        } else {
            held.retain(|right| !all && !named.contains(right));
        }
        self.rights.retain(|_, held| !held.is_empty());
        Ok(Vec::new())
    }

    fn profile_of(&self, sid: Sid) -> Option<PathBuf> {
        let Some(Value::Text(path)) = self.registry.get(&Registry::profile_path(sid)) else {
            return None;
        };
        Some(
            self.files
                .root()
                .join("Users")
                .join(path.rsplit('\\').next()?),
        )
    }

    /// Makes an account's profile unless it has one. A folder of that name is left alone.
    pub(super) fn make_profile(&mut self, sid: Sid, name: &str) -> PathBuf {
        self.profile_of(sid).unwrap_or_else(|| {
            let mut folder = self.files.root().join("Users").join(name);
            while folder.exists() {
                folder.add_extension(COMPUTER);
            }
            fs::create_dir(&folder).expect("the scratch drive is writable");
            self.files.set(&folder, stock::profile(sid));
            let path = Value::Text(self.windows_path(&folder));
            self.registry.set(&Registry::profile_path(sid), path);
            folder
        })
    }

    pub(super) fn create_profile(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        let sid = request.arguments.text()?.parse()?;
        ensure(self.profile_of(sid).is_none(), status::ALREADY_EXISTS)?;
        let folder = self.make_profile(sid, &request.arguments.text()?);
        Ok(vec![Field::text(&self.windows_path(&folder))])
    }

    pub(super) fn delete_profile(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        let sid = request.arguments.text()?.parse()?;
        let folder = (self.profile_of(sid)).ok_or(Refusal::Status(status::FILE_NOT_FOUND))?;
        fs::remove_dir_all(folder).map_err(|_| Refusal::Status(status::ACCESS_DENIED))?;
        self.registry.remove(&Registry::profile_path(sid));
        Ok(Vec::new())
    }
}
