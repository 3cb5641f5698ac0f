//! The choice between the two backends.

use penfold_core::{Launch, backend};
use penfold_policy::{Backend, Guarantees, Policy, Question, Verdict};
use serde::Serialize;

use crate::acl::target;
use crate::elevated::{self, Planned};
use crate::error::Error;
use crate::plan::{Identity, RootIds, Unelevated};
use crate::session::Session;
use crate::sys::Token;
use crate::unelevated;

/// What a plan needs to know of the machine.
#[derive(Debug)]
pub struct Facts {
    chosen: FactsOf,
    foreground: bool,
}

#[derive(Debug)]
enum FactsOf {
    Elevated(Box<elevated::Facts>),
    Unelevated(Identity, RootIds),
}

/// Everything that a session does, as plain data.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Plan {
    chosen: PlanOf,
    /// Whether a long walk may draw a progress bar.
    #[serde(skip)]
    foreground: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum PlanOf {
    Elevated(Box<Planned>),
    Unelevated(Box<Unelevated>),
}

impl Facts {
    pub(super) fn read(policy: &Policy, launch: Option<&Launch>) -> Result<Self, Error> {
        let root_ids = target::identify_roots(policy)?;
        let chosen = match policy.backend {
            Backend::WindowsUnelevated => {
                let identity = Token::current_to_read().and_then(|token| token.identity());
                let identity = identity.map_err(Error::system("read penfold's own token"))?;
                FactsOf::Unelevated(identity, root_ids)
            }
            Backend::Auto | Backend::WindowsElevated => {
                FactsOf::Elevated(elevated::Facts::read(policy, root_ids, launch)?.into())
            }
            other => return Err(Error::ForeignBackend(other)),
        };
        let foreground = launch.is_some_and(|launch| launch.foreground);
        Ok(Self { chosen, foreground })
    }
}

impl Plan {
    pub(super) fn new(policy: &Policy, facts: Facts) -> Result<Self, Error> {
        let chosen = match facts.chosen {
            FactsOf::Elevated(facts) => PlanOf::Elevated(facts.plan(policy)?.into()),
            FactsOf::Unelevated(identity, root_ids) => {
                PlanOf::Unelevated(Unelevated::new(policy, &identity, &root_ids)?.into())
            }
        };
        let foreground = facts.foreground;
        Ok(Self { chosen, foreground })
    }

    /// Changes whenever the backend's set-up does, so that its proof is made again.
    pub(super) fn fingerprint(&self) -> &str {
        match &self.chosen {
            PlanOf::Elevated(planned) => &planned.fingerprint,
            PlanOf::Unelevated(_) => "",
        }
    }

    pub(super) fn require_set_up(&self, policy: &Policy) -> Result<(), Error> {
        match &self.chosen {
            PlanOf::Elevated(planned) => planned.require_set_up(policy),
            PlanOf::Unelevated(_) => Ok(()),
        }
    }

    pub(super) fn open_without_proof(self, policy: &Policy) -> Result<Session, Error> {
        Ok(Session::new(match self.chosen {
            PlanOf::Elevated(planned) => elevated::open(policy, planned.plan, self.foreground)?,
            PlanOf::Unelevated(plan) => unelevated::open(policy, *plan, self.foreground)?,
        }))
    }
}

impl backend::Plan for Plan {
    fn backend(&self) -> Backend {
        match &self.chosen {
            PlanOf::Elevated(_) => Backend::WindowsElevated,
            PlanOf::Unelevated(_) => Backend::WindowsUnelevated,
        }
    }

    fn guarantees(&self) -> &Guarantees {
        match &self.chosen {
            PlanOf::Elevated(planned) => &planned.plan.guarantees,
            PlanOf::Unelevated(plan) => &plan.guarantees,
        }
    }

    fn steps(&self) -> Vec<String> {
        match &self.chosen {
            PlanOf::Elevated(planned) => planned.steps(),
            PlanOf::Unelevated(plan) => plan.steps(),
        }
    }

    fn notices(&self) -> &[String] {
        match &self.chosen {
            PlanOf::Elevated(planned) => &planned.plan.notices,
            PlanOf::Unelevated(plan) => &plan.notices,
        }
    }

    fn why(&self, policy: &Policy, question: &Question) -> backend::Result<Verdict> {
        Ok(match &self.chosen {
            PlanOf::Elevated(planned) => planned.why(policy, question)?,
            PlanOf::Unelevated(plan) => plan.why(policy, question).map_err(Error::from)?,
        })
    }
}
