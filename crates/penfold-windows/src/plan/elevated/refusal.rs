//! The policies that this backend refuses.

use std::path::{Path, PathBuf};

use penfold_policy::{Action, Origin, Policy, Rule, paths};

use super::{Disk, Identities, Loopback, ObjectInfo, PROBE_PORTS, Record, aces};
use crate::plan::{Ace, Refusal};

/// What this backend cannot honour.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what each variant holds")]
pub enum Refused {
    #[error(transparent)]
    InEitherBackend(#[from] Refusal),
    #[error(
        "cannot open {0}: it is in a credential store, and the grant would bind every run; \
         pass the secret with --env, or copy what is needed into the workspace"
    )]
    CredentialStore(PathBuf),
    #[error(
        "cannot open {0}: an earlier run hid it, which binds every run; \
         run `penfold forget` on it"
    )]
    StillHidden(PathBuf),
    #[error(
        "cannot use {0}: it is on a network share or a mapped drive, which belongs to your logon \
         and which the sandbox account cannot reach; use a copy on a local drive"
    )]
    Remote(PathBuf),
    #[error(
        "cannot honour {flag} {port}: the network filters keep that loopback port closed; \
         run `penfold setup --loopback all` once, or use a port from 49152 up, or --net"
    )]
    ClosedPort { flag: &'static str, port: u16 },
    #[error(
        "cannot honour {flag} {port}: penfold keeps ports {}-{} closed to test its filters; \
         use another port", PROBE_PORTS.start(), PROBE_PORTS.end()
    )]
    ProbePort { flag: &'static str, port: u16 },
}

pub(super) fn refuse_what_cannot_be_honoured(
    policy: &Policy,
    record: &Record,
    stores: &[PathBuf],
    disk: &impl Disk,
) -> Result<(), Refused> {
    refuse_closed_ports(policy, record.loopback)?;
    let granted = policy
        .rules
        .iter()
        .filter(|rule| is_a_grant(rule))
        .map(|rule| &rule.path);
    let mut paths: Vec<_> = granted.chain([&policy.workspace, &policy.cwd]).collect();
    paths.dedup();
    paths
        .iter()
        .try_for_each(|path| refuse_unreachable(policy, path, stores, &record.identities, disk))
}

fn is_a_grant(rule: &Rule) -> bool {
    matches!(rule.action, Action::Read | Action::Write) && rule.origin != Origin::Penfold
}

fn refuse_closed_ports(policy: &Policy, loopback: Loopback) -> Result<(), Refused> {
    let network = &policy.network;
    if let Some(socket) = network.sockets.first() {
        return Err(Refusal::CannotAllowSocket(socket.clone()).into());
    }
    for (flag, ports) in [
        ("--host-port", &network.host_ports),
        ("--publish", &network.publish),
    ] {
        match ports.iter().copied().find(|port| !loopback.opens(*port)) {
            Some(port) if PROBE_PORTS.contains(&port) => {
                return Err(Refused::ProbePort { flag, port });
            }
            Some(port) => return Err(Refused::ClosedPort { flag, port }),
            None => {}
        }
    }
    Ok(())
}

/// A resolved path on a mapped drive is spelt as its share.
pub(super) fn refuse_remote(path: &Path) -> Result<(), Refused> {
    let text = path.to_string_lossy();
    match text
        .strip_prefix(r"\\?\")
        .map_or(text.starts_with(r"\\"), |rest| rest.starts_with(r"UNC\"))
    {
        true => Err(Refused::Remote(path.to_owned())),
        false => Ok(()),
    }
}

fn refuse_unreachable(
    policy: &Policy,
    path: &Path,
    stores: &[PathBuf],
    who: &Identities,
    disk: &impl Disk,
) -> Result<(), Refused> {
    refuse_remote(path)?;
    if stores.iter().any(|store| paths::contains(store, path)) {
        return Err(Refused::CredentialStore(path.to_owned()));
    }
    let is_granted_by_itself = policy.rule_for(path).is_some_and(Rule::is_boundary);
    // A root's own grant wins over a denial from above, but nothing wins over one of its own.
    let is_blocked = |seen: ObjectInfo| {
        let denial = aces::hide(who);
        let is_own = |ace: &Ace| ace.says_the_same_as(&denial) && !ace.has(Ace::INHERITED);
        seen.is_hidden(who) && (!is_granted_by_itself || seen.aces().any(is_own))
    };
    match disk.look(path).is_some_and(is_blocked) {
        true => Err(Refused::StillHidden(path.to_owned())),
        false => Ok(()),
    }
}
