//! The tokens of the machine, and the calls on their handles.

use std::collections::HashMap;

use penfold_model::{Ace, Group, Sid, Token, stock};

use super::{Request, status};
use crate::wire::{Arguments, Field, Outcome, Refusal, ensure, require};

const DISABLE_MAX_PRIVILEGE: u32 = 0x1;
const LUA_TOKEN: u32 = 0x4;
const WRITE_RESTRICTED: u32 = 0x8;

/// `TOKEN_INFORMATION_CLASS`
mod class {
    pub const USER: u32 = 1;
    pub const GROUPS: u32 = 2;
    pub const OWNER: u32 = 4;
    pub const DEFAULT_DACL: u32 = 6;
    pub const RESTRICTED_SIDS: u32 = 11;
    pub const ELEVATION: u32 = 20;
    pub const INTEGRITY_LEVEL: u32 = 25;
    pub const IS_RESTRICTED: u32 = 40;
}

/// `SE_GROUP_*`
mod attributes {
    pub const ENABLED: u32 = 0x7;
    pub const DENY_ONLY: u32 = 0x10;
    pub const INTEGRITY: u32 = 0x60;
    pub const LOGON_ID: u32 = 0xc000_0000;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct TokenId(usize);

impl TokenId {
    pub fn read(arguments: &mut Arguments) -> Outcome<Self> {
        Ok(Self(arguments.number()? as usize))
    }

    pub fn field(self) -> Field {
        Field::count(self.0)
    }
}

pub struct Tokens {
    /// Each token, and the one that it is a restricted copy of.
    all: Vec<(Token, Option<TokenId>)>,
    by_wine_id: HashMap<u64, TokenId>,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            all: vec![(stock::user_token(), None)],
            by_wine_id: HashMap::new(),
        }
    }
}

impl Tokens {
    pub fn add(&mut self, token: Token) -> TokenId {
        self.all.push((token, None));
        TokenId(self.all.len() - 1)
    }

    pub fn get(&self, id: TokenId) -> &Token {
        &self.all[id.0].0
    }

    pub fn source_of(&self, id: TokenId) -> Option<TokenId> {
        self.all[id.0].1
    }

    /// Reads a token handle. One that no fake made is the caller's own.
    pub(super) fn handle(&self, request: &mut Request<'_>) -> Outcome<TokenId> {
        let known = self.by_wine_id.get(&request.arguments.long()?);
        Ok(known.copied().unwrap_or(request.process.token))
    }

    pub(super) fn name(&mut self, request: &mut Request<'_>) -> Outcome {
        let id = TokenId::read(&mut request.arguments)?;
        self.by_wine_id.insert(request.arguments.long()?, id);
        Ok(Vec::new())
    }

    pub(super) fn restrict(&mut self, request: &mut Request<'_>) -> Outcome {
        let source = self.handle(request)?;
        let mut token = self.get(source).clone();
        let arguments = &mut request.arguments;
        let flags = arguments.number()?;
        let known = DISABLE_MAX_PRIVILEGE | LUA_TOKEN | WRITE_RESTRICTED;
        require(flags & !known == 0, "an unknown flag, or SANDBOX_INERT")?;
        token.disable(&arguments.list(Arguments::sid)?);
        token.restrict(
            &arguments.list(Arguments::sid)?,
            flags & WRITE_RESTRICTED != 0,
        );
        let deleted = arguments.list(Arguments::number)?;
        if flags & DISABLE_MAX_PRIVILEGE == 0 {
            token.privileges.retain(|held, _| !deleted.contains(held));
        } else {
            token.drop_privileges();
        }
        self.all.push((token, Some(source)));
        Ok(vec![TokenId(self.all.len() - 1).field()])
    }

    /// Answers with a count and that many items, or with one number.
    pub(super) fn read(&self, request: &mut Request<'_>) -> Outcome {
        let token = self.get(self.handle(request)?);
        let label = (Sid::new(16, &[token.integrity]), attributes::INTEGRITY);
        let groups = token.groups.iter().map(with_attributes);
        let restriction = token.restriction.as_ref();
        let restricting = token.restricting_sids().iter();
        let one = |bytes| vec![Field::count(1), Field::bytes(bytes)];
        Ok(match request.arguments.number()? {
            class::USER => sids([(token.user.sid, 0)]),
            class::GROUPS => sids(groups.chain([label])),
            class::RESTRICTED_SIDS => sids(restricting.map(|sid| (*sid, attributes::ENABLED))),
            class::INTEGRITY_LEVEL => sids([label]),
            class::OWNER => one(token.owner.to_bytes()),
            class::DEFAULT_DACL => one(Ace::list_to_bytes(&token.default_dacl)),
            class::ELEVATION => vec![Field::number(token.is_member(Sid::ADMINISTRATORS))],
            class::IS_RESTRICTED => vec![Field::number(restriction.is_some())],
            _ => return Err(Refusal::Misuse("this class is not modelled".into())),
        })
    }

    pub(super) fn write(&mut self, request: &mut Request<'_>) -> Outcome {
        let id = self.handle(request)?;
        let (token, arguments) = (&mut self.all[id.0].0, &mut request.arguments);
        match arguments.number()? {
            class::DEFAULT_DACL => token.default_dacl = Ace::list_from_bytes(&arguments.bytes()?)?,
            class::OWNER => {
                let owner = arguments.sid()?;
                let may_own = [token.user.sid, Sid::ADMINISTRATORS].contains(&owner);
                ensure(may_own && token.is_member(owner), status::INVALID_OWNER)?;
                token.owner = owner;
            }
            class::INTEGRITY_LEVEL => {
                let label = arguments.sid()?;
                let mut lower = (0..=token.integrity).step_by(0x1000);
                let level = lower.find(|level| label == Sid::new(16, &[*level]));
                token.integrity = level.ok_or(Refusal::Status(status::PRIVILEGE_NOT_HELD))?;
            }
            _ => require(false, "this class is not modelled")?,
        }
        Ok(Vec::new())
    }

    pub(super) fn impersonate(&self, request: &mut Request<'_>) -> Outcome {
        let thread = request.process.thread;
        if request.name == "RevertToSelf" {
            request.process.impersonations.remove(&thread);
        } else {
            let token = self.handle(request)?;
            request.process.impersonations.insert(thread, token);
        }
        Ok(Vec::new())
    }
}

fn with_attributes(group: &Group) -> (Sid, u32) {
    let state = match group.deny_only {
        true => attributes::DENY_ONLY,
        false => attributes::ENABLED,
    };
    let is_logon = u32::from(group.sid.is_logon());
    (group.sid, state | (is_logon * attributes::LOGON_ID))
}

/// A count, and that many SIDs with their attributes.
fn sids(sids: impl IntoIterator<Item = (Sid, u32)>) -> Vec<Field> {
    let pair =
        |(sid, attributes): (Sid, u32)| [Field::bytes(sid.to_bytes()), Field::number(attributes)];
    let mut fields: Vec<_> = sids.into_iter().flat_map(pair).collect();
    fields.insert(0, Field::count(fields.len() / 2));
    fields
}
