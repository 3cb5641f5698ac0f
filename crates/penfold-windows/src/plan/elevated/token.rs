//! The command's token, and what keeps the command out of the runner that shares its account.

use crate::plan::{Ace, Identity, Sid, TokenShape, rights};

/// The account's token, restricted to the synthetic SIDs of one run.
pub fn command_token(account: Sid, synthetic: &[Sid]) -> TokenShape {
    // MSYS and Node give their pipes to the account by name, and the filters match on it.
    let restricting = [&[Sid::EVERYONE, Sid::RESTRICTED, account], synthetic].concat();
    let full = |sid| Ace::allow(sid, rights::GENERIC_ALL);
    TokenShape {
        restricting,
        deny_only: vec![Sid::ADMINISTRATORS],
        default_dacl: [Sid::SYSTEM, account].map(full).into(),
    }
}

/// Completes a shape with what only the runner knows. Secondary Logon can give it the real user's
/// logon SID, with which the command could read and kill the user's processes.
pub fn with_logons_denied(mut shape: TokenShape, runner: &Identity) -> TokenShape {
    shape.deny_only.extend(&runner.logons);
    shape
}

/// The DACL of the runner's process, its threads and all that it creates. The runner gets in by
/// its logon SID, which no command has enabled.
pub fn runner_aces(runner: &Identity) -> Vec<Ace> {
    let trusted = [Sid::SYSTEM, Sid::ADMINISTRATORS].into_iter();
    let trusted = trusted.chain(runner.logons.iter().copied());
    let mut aces: Vec<_> = trusted
        .map(|sid| Ace::allow(sid, rights::GENERIC_ALL))
        .collect();
    aces.push(Ace::allow(Sid::OWNER_RIGHTS, rights::READ_CONTROL));
    aces
}
