//! The choice between the two tiers.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Once;
use std::thread;

use penfold_core::Launch;
use penfold_policy::{Backend, Guarantees, Policy, Question, Verdict};
use serde::Serialize;

use crate::elevated::{self, Planned};
use crate::plan::{Refusal, Unelevated};
use crate::sys::{Token, late};
use crate::{Child, Error, proof, target, unelevated};

/// Everything that a run would do, as plain data.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Plan(Tier);

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum Tier {
    Elevated(Box<Planned>),
    Unelevated(Box<Unelevated>),
}

impl Plan {
    /// Looks at the machine and plans a run. Changes nothing.
    pub fn new(policy: &Policy) -> Result<Self, Error> {
        let policy = &*target::check_roots(policy)?;
        Ok(Self(match policy.backend {
            Backend::WindowsUnelevated => Tier::Unelevated(unelevated::plan(policy)?.into()),
            Backend::Auto | Backend::WindowsElevated => {
                Tier::Elevated(Planned::new(policy)?.into())
            }
            other => return Err(Error::ForeignBackend(other)),
        }))
    }

    /// The tier, never `auto`.
    pub fn backend(&self) -> Backend {
        match &self.0 {
            Tier::Elevated(_) => Backend::WindowsElevated,
            Tier::Unelevated(_) => Backend::WindowsUnelevated,
        }
    }

    /// What holds under this plan.
    pub fn guarantees(&self) -> &Guarantees {
        match &self.0 {
            Tier::Elevated(planned) => &planned.plan.guarantees,
            Tier::Unelevated(plan) => &plan.guarantees,
        }
    }

    /// One line for each thing that a run does.
    pub fn steps(&self) -> Vec<String> {
        match &self.0 {
            Tier::Elevated(planned) => planned.steps(),
            Tier::Unelevated(plan) => plan.steps(),
        }
    }

    /// What the user should know, one line each.
    pub fn notices(&self) -> &[String] {
        match &self.0 {
            Tier::Elevated(planned) => &planned.plan.notices,
            Tier::Unelevated(plan) => &plan.notices,
        }
    }

    /// The user's caches that the command can write in place: Windows has no overlays.
    pub fn overlaid_caches(&self) -> Vec<&std::path::Path> {
        Vec::new()
    }

    /// The policy's answer, corrected to what the tier really does.
    pub fn why(&self, policy: &Policy, question: &Question) -> Result<Verdict, Error> {
        match &self.0 {
            Tier::Elevated(planned) => planned.why(policy, question),
            Tier::Unelevated(plan) => Ok(plan.why(policy, question)?),
        }
    }

    /// Changes whenever the tier's set-up does, so that its proof is made again.
    pub(crate) fn fingerprint(&self) -> String {
        match &self.0 {
            Tier::Elevated(planned) => planned.fingerprint.clone(),
            Tier::Unelevated(_) => String::new(),
        }
    }

    pub(crate) fn spawn_without_proof(
        self,
        policy: Policy,
        launch: Launch,
    ) -> Result<Child, Error> {
        match self.0 {
            Tier::Elevated(planned) => elevated::spawn(&policy, *planned, launch),
            Tier::Unelevated(plan) => unelevated::spawn(&policy, *plan, launch),
        }
    }
}

/// Starts to load the DLLs that a launch needs, so that this overlaps the survey. A launch loads
/// whatever is still missing, and reports what cannot be had.
pub fn prepare_for(backend: Option<Backend>) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let needs_a_password = backend != Some(Backend::WindowsUnelevated);
        let dlls = [
            Some(late::USER32),
            needs_a_password.then_some(late::CRYPT32),
        ];
        let load = move || {
            dlls.into_iter()
                .flatten()
                .all(|dll| late::load(dll).is_ok())
        };
        let _detached = thread::Builder::new().spawn(load);
    });
}

/// Starts a command, once the tier has been seen to hold on this machine.
pub fn spawn(policy: Policy, plan: Plan, launch: Launch) -> Result<Child, Error> {
    if Token::current_to_read()
        .map_err(Error::system("open penfold's own token"))?
        .is_restricted()
    {
        return Err(Error::Nested);
    }
    if let Some(refusal) = Refusal::of_launch(&policy) {
        return Err(refusal.into());
    }
    // The command will listen on the host's own loopback, where a taken port would fail it later.
    for &port in &policy.network.publish {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|source| Error::PortTaken { port, source })?;
    }
    if let Tier::Elevated(planned) = &plan.0 {
        planned.require_set_up(&policy)?;
    }
    if !cfg!(feature = "skip-proof") {
        proof::require(&policy, &plan)?;
    }
    plan.spawn_without_proof(policy, launch)
}
