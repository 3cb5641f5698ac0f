//! The choice between the two tiers.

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
    tier: TierFacts,
    foreground: bool,
}

#[derive(Debug)]
enum TierFacts {
    Elevated(Box<elevated::Facts>),
    Unelevated(Identity, RootIds),
}

/// Everything that a session does, as plain data.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Plan {
    tier: TierPlan,
    /// Whether a long walk may draw a progress bar.
    #[serde(skip)]
    foreground: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum TierPlan {
    Elevated(Box<Planned>),
    Unelevated(Box<Unelevated>),
}

impl Facts {
    pub(super) fn read(policy: &Policy, launch: Option<&Launch>) -> Result<Self, Error> {
        let root_ids = target::identify_roots(policy)?;
        let tier = match policy.backend {
            Backend::WindowsUnelevated => {
                let identity = Token::current_to_read().and_then(|token| token.identity());
                let identity = identity.map_err(Error::system("read penfold's own token"))?;
                TierFacts::Unelevated(identity, root_ids)
            }
            Backend::Auto | Backend::WindowsElevated => {
                TierFacts::Elevated(elevated::Facts::read(policy, root_ids, launch)?.into())
            }
            other => return Err(Error::ForeignBackend(other)),
        };
        let foreground = launch.is_some_and(|launch| launch.foreground);
        Ok(Self { tier, foreground })
    }
}

impl Plan {
    pub(super) fn new(policy: &Policy, facts: Facts) -> Result<Self, Error> {
        let tier = match facts.tier {
            TierFacts::Elevated(facts) => TierPlan::Elevated(facts.plan(policy)?.into()),
            TierFacts::Unelevated(identity, root_ids) => {
                TierPlan::Unelevated(Unelevated::new(policy, &identity, &root_ids)?.into())
            }
        };
        let foreground = facts.foreground;
        Ok(Self { tier, foreground })
    }

    /// Changes whenever the tier's set-up does, so that its proof is made again.
    pub(super) fn fingerprint(&self) -> &str {
        match &self.tier {
            TierPlan::Elevated(planned) => &planned.fingerprint,
            TierPlan::Unelevated(_) => "",
        }
    }

    pub(super) fn require_set_up(&self, policy: &Policy) -> Result<(), Error> {
        match &self.tier {
            TierPlan::Elevated(planned) => planned.require_set_up(policy),
            TierPlan::Unelevated(_) => Ok(()),
        }
    }

    pub(super) fn open_without_proof(self, policy: &Policy) -> Result<Session, Error> {
        Ok(Session::new(match self.tier {
            TierPlan::Elevated(planned) => elevated::open(policy, planned.plan, self.foreground)?,
            TierPlan::Unelevated(plan) => unelevated::open(policy, *plan, self.foreground)?,
        }))
    }
}

impl backend::Plan for Plan {
    fn backend(&self) -> Backend {
        match &self.tier {
            TierPlan::Elevated(_) => Backend::WindowsElevated,
            TierPlan::Unelevated(_) => Backend::WindowsUnelevated,
        }
    }

    fn guarantees(&self) -> &Guarantees {
        match &self.tier {
            TierPlan::Elevated(planned) => &planned.plan.guarantees,
            TierPlan::Unelevated(plan) => &plan.guarantees,
        }
    }

    fn steps(&self) -> Vec<String> {
        match &self.tier {
            TierPlan::Elevated(planned) => planned.steps(),
            TierPlan::Unelevated(plan) => plan.steps(),
        }
    }

    fn notices(&self) -> &[String] {
        match &self.tier {
            TierPlan::Elevated(planned) => &planned.plan.notices,
            TierPlan::Unelevated(plan) => &plan.notices,
        }
    }

    fn why(&self, policy: &Policy, question: &Question) -> backend::Result<Verdict> {
        Ok(match &self.tier {
            TierPlan::Elevated(planned) => planned.why(policy, question)?,
            TierPlan::Unelevated(plan) => plan.why(policy, question).map_err(Error::from)?,
        })
    }
}
