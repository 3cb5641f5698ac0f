//! Local accounts and groups.

use std::collections::{BTreeMap, BTreeSet};

use penfold_model::{Sid, stock};

use super::{Machine, Request, status};
use crate::wire::{Arguments, Field, Outcome, Refusal, ensure, require};

pub(super) const COMPUTER: &str = "PENFOLD-RIG";
const LONGEST_USER_NAME: usize = 20;
const LONGEST_GROUP_NAME: usize = 256;
const SET_PASSWORD: u32 = 1003;
const USER_PRIV_USER: u32 = 1;
const SID_TYPE_USER: u32 = 1;
const SID_TYPE_ALIAS: u32 = 4;

/// The flags of an account, with the values of `lmaccess.h`.
#[expect(missing_docs, reason = "the names are Microsoft's")]
pub mod user_flags {
    pub const UF_SCRIPT: u32 = 0x1;
    pub const UF_ACCOUNTDISABLE: u32 = 0x2;
    pub const UF_LOCKOUT: u32 = 0x10;
    pub const UF_NORMAL_ACCOUNT: u32 = 0x200;
    pub const UF_PASSWORD_EXPIRED: u32 = 0x80_0000;
}
use user_flags::{UF_LOCKOUT, UF_NORMAL_ACCOUNT, UF_PASSWORD_EXPIRED, UF_SCRIPT};

/// A local account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// Its SID, which no later account gets.
    pub sid: Sid,
    /// Its password.
    pub password: String,
    /// Its description.
    pub comment: String,
    /// A union of [`user_flags`].
    pub flags: u32,
    /// Wrong passwords since the last right one. Ten lock the account.
    pub failed_logons: u32,
}

impl Account {
    /// An ordinary account that penfold did not make.
    pub fn foreign(sid: Sid) -> Self {
        Self {
            sid,
            password: "Made-up-passw0rd".into(),
            comment: String::new(),
            flags: UF_SCRIPT | UF_NORMAL_ACCOUNT,
            failed_logons: 0,
        }
    }
}

/// A local group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalGroup {
    /// Its SID.
    pub sid: Sid,
    /// Its description.
    pub comment: String,
    /// Its members.
    pub members: BTreeSet<Sid>,
}

pub(super) fn stock_accounts() -> BTreeMap<String, Account> {
    let people = [("ann", stock::ANN), ("bob", stock::BOB)];
    people
        .map(|(name, sid)| (name.into(), Account::foreign(sid)))
        .into()
}

/// The names are German, so that code which assumes the English ones fails.
pub(super) fn stock_groups() -> BTreeMap<String, LocalGroup> {
    let group = |sid| LocalGroup {
        sid,
        comment: String::new(),
        members: [stock::ANN, stock::BOB].into(),
    };
    let built_in = [
        ("Administratoren", Sid::ADMINISTRATORS),
        ("Benutzer", Sid::USERS),
    ];
    built_in.map(|(name, sid)| (name.into(), group(sid))).into()
}

/// Names are compared without regard to case.
pub(super) fn find<'a, T>(
    all: &'a mut BTreeMap<String, T>,
    name: &str,
    missing: u32,
) -> Outcome<(&'a String, &'a mut T)> {
    let found = all.iter_mut().find(|(it, _)| it.eq_ignore_ascii_case(name));
    found.ok_or(Refusal::Status(missing))
}

/// The default policy of a domain: a least length, and three kinds of character.
fn check_password(password: &str) -> Outcome<()> {
    let kinds = [
        char::is_lowercase,
        char::is_uppercase,
        char::is_numeric,
        |it: char| !it.is_alphanumeric(),
    ];
    let used = kinds.into_iter().filter(|kind| password.contains(kind));
    ensure(
        (14..=256).contains(&password.len()) && used.count() >= 3,
        status::NERR_PASSWORD_TOO_SHORT,
    )
}

impl Machine {
    fn user(&mut self, arguments: &mut Arguments) -> Outcome<(&String, &mut Account)> {
        find(
            &mut self.accounts,
            &arguments.text()?,
            status::NERR_USER_NOT_FOUND,
        )
    }

    fn group(&mut self, arguments: &mut Arguments) -> Outcome<(&String, &mut LocalGroup)> {
        find(
            &mut self.groups,
            &arguments.text()?,
            status::NERR_GROUP_NOT_FOUND,
        )
    }

    /// Checks the name of a new account or group, which share one set of names.
    fn claim_name(&mut self, request: &mut Request<'_>, longest: usize) -> Outcome<(String, Sid)> {
        request.needs_elevation()?;
        let name = request.arguments.text()?;
        let is_forbidden = |it: char| it.is_control() || r#""/\[]:|<>+=;,?*"#.contains(it);
        let fits = (1..=longest).contains(&name.encode_utf16().count());
        ensure(
            fits && !name.contains(is_forbidden) && !name.ends_with('.'),
            status::NERR_BAD_USERNAME,
        )?;
        ensure(
            find(&mut self.accounts, &name, 0).is_err(),
            status::NERR_USER_EXISTS,
        )?;
        ensure(
            find(&mut self.groups, &name, 0).is_err(),
            status::ALIAS_EXISTS,
        )?;
        self.last_rid += 1;
        Ok((name, stock::account(self.last_rid)))
    }

    pub(super) fn add_user(&mut self, request: &mut Request<'_>) -> Outcome {
        let (name, sid) = self.claim_name(request, LONGEST_USER_NAME)?;
        let arguments = &mut request.arguments;
        let account = Account {
            sid,
            password: arguments.text()?,
            comment: arguments.optional(Arguments::text)?.unwrap_or_default(),
            flags: arguments.number()? | UF_NORMAL_ACCOUNT,
            failed_logons: 0,
        };
        require(account.flags & UF_SCRIPT != 0, "UF_SCRIPT must be set")?;
        check_password(&account.password)?;
        self.accounts.insert(name, account);
        Ok(Vec::new())
    }

    pub(super) fn read_user(&mut self, request: &mut Request<'_>) -> Outcome {
        let (name, account) = self.user(&mut request.arguments)?;
        let numbers = [account.flags, USER_PRIV_USER].map(Field::number);
        Ok([[name, &account.comment].map(|it| Field::text(it)), numbers].concat())
    }

    pub(super) fn change_user(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        let arguments = &mut request.arguments;
        let (_, account) = self.user(arguments)?;
        if arguments.number()? == SET_PASSWORD {
            let password = arguments.text()?;
            check_password(&password)?;
            account.password = password;
            account.flags &= !UF_PASSWORD_EXPIRED;
        } else {
            let flags = arguments.number()?;
            require(flags & UF_SCRIPT != 0, "UF_SCRIPT must be set")?;
            // This call can unlock an account, and cannot lock one.
            account.flags = flags & (account.flags | !UF_LOCKOUT) | UF_NORMAL_ACCOUNT;
            account.failed_logons = 0;
        }
        Ok(Vec::new())
    }

    pub(super) fn delete_user(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        let sid = self.user(&mut request.arguments)?.1.sid;
        self.accounts.retain(|_, account| account.sid != sid);
        for group in self.groups.values_mut() {
            group.members.remove(&sid);
        }
        Ok(Vec::new())
    }

    pub(super) fn groups_of(&self, sid: Sid) -> impl Iterator<Item = (&String, &LocalGroup)> {
        (self.groups.iter()).filter(move |(_, group)| group.members.contains(&sid))
    }

    pub(super) fn list_groups(&mut self, request: &mut Request<'_>) -> Outcome {
        let sid = self.user(&mut request.arguments)?.1.sid;
        Ok(Field::texts(self.groups_of(sid).map(|(name, _)| name)))
    }

    pub(super) fn add_group(&mut self, request: &mut Request<'_>) -> Outcome {
        let (name, sid) = self.claim_name(request, LONGEST_GROUP_NAME)?;
        let group = LocalGroup {
            sid,
            comment: (request.arguments.optional(Arguments::text)?).unwrap_or_default(),
            members: BTreeSet::new(),
        };
        self.groups.insert(name, group);
        Ok(Vec::new())
    }

    pub(super) fn read_group(&mut self, request: &mut Request<'_>) -> Outcome {
        let (name, group) = self.group(&mut request.arguments)?;
        Ok(vec![Field::text(name), Field::text(&group.comment)])
    }

    pub(super) fn delete_group(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        let sid = self.group(&mut request.arguments)?.1.sid;
        self.groups.retain(|_, group| group.sid != sid);
        Ok(Vec::new())
    }

    pub(super) fn change_members(&mut self, request: &mut Request<'_>) -> Outcome {
        request.needs_elevation()?;
        let accounts: Vec<_> = self.accounts.values().map(|it| it.sid).collect();
        let (_, group) = self.group(&mut request.arguments)?;
        let member = request.arguments.sid()?;
        ensure(accounts.contains(&member), status::NO_SUCH_MEMBER)?;
        match request.name {
            "NetLocalGroupAddMembers" => {
                ensure(group.members.insert(member), status::MEMBER_IN_ALIAS)
            }
            _ => ensure(group.members.remove(&member), status::MEMBER_NOT_IN_ALIAS),
        }?;
        Ok(Vec::new())
    }

    /// Answers with the SID, the name, the domain and the type.
    pub(super) fn look_up(&self, request: &mut Request<'_>) -> Outcome {
        let wanted = match request.name {
            "LookupAccountSidW" => request.arguments.sid()?.to_string(),
            _ => request.arguments.text()?,
        };
        let users = (self.accounts.iter()).map(|(name, it)| (name, it.sid, SID_TYPE_USER));
        let groups = (self.groups.iter()).map(|(name, it)| (name, it.sid, SID_TYPE_ALIAS));
        let found = users.chain(groups).find_map(|(name, sid, kind)| {
            let is_built_in = [Sid::USERS, Sid::ADMINISTRATORS].contains(&sid);
            let domain = if is_built_in {
                "VORDEFINIERT"
            } else {
                COMPUTER
            };
            let spellings = match request.name {
                "LookupAccountSidW" => vec![sid.to_string()],
                _ => vec![name.clone(), format!(r"{domain}\{name}")],
            };
            let is_wanted = spellings.iter().any(|it| it.eq_ignore_ascii_case(&wanted));
            let sid = Field::bytes(sid.to_bytes());
            is_wanted.then(|| {
                vec![
                    sid,
                    Field::text(name),
                    Field::text(domain),
                    Field::number(kind),
                ]
            })
        });
        found.ok_or(Refusal::Status(status::NONE_MAPPED))
    }

    pub(super) fn describe(&self, request: &Request<'_>) -> Vec<Field> {
        vec![match request.name {
            "computer name" => Field::text(COMPUTER),
            _ => Field::number(self.is_domain_controller),
        }]
    }
}
