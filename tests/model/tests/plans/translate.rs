//! From penfold's types to the model's and back, through the bytes that Windows would be given.

use penfold_model::{Ace, Descriptor, Sid, Token};
use penfold_windows::plan::{self, Dacl, Identity, TokenShape};

pub fn sid(sid: plan::Sid) -> Sid {
    Sid::from_bytes(&sid.to_bytes()).unwrap()
}

pub fn their_sid(sid: Sid) -> plan::Sid {
    plan::Sid::from_bytes(&sid.to_bytes()).unwrap()
}

pub fn descriptor(dacl: &Dacl) -> Descriptor {
    Descriptor::from_bytes(&dacl.to_descriptor().unwrap()).unwrap()
}

pub fn their_dacl(descriptor: &Descriptor) -> Option<Dacl> {
    Dacl::from_descriptor(&descriptor.to_bytes())
}

pub fn aces(aces: &[plan::Ace]) -> Vec<Ace> {
    descriptor(&Dacl::new(aces.to_vec())).aces().to_vec()
}

pub fn identity(token: &Token) -> Identity {
    Identity {
        user: their_sid(token.user.sid),
        logons: token.logon_sids().map(their_sid).collect(),
    }
}

/// The token that `CreateRestrictedToken` makes for a shape.
pub fn restricted(mut token: Token, shape: &TokenShape) -> Token {
    let sids = |sids: &[plan::Sid]| sids.iter().copied().map(sid).collect::<Vec<_>>();
    token.disable(&sids(&shape.deny_only));
    token.restrict(&sids(&shape.restricting), true);
    token.drop_privileges();
    token.default_dacl = aces(&shape.default_dacl);
    token
}
