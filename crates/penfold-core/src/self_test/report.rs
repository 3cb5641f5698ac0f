//! What `penfold check` found.

use penfold_policy::{Backend, Guarantee, Guarantees};
use serde::Serialize;

/// The guarantees that a backend states, and what happened when each was tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The backend that was tried.
    pub backend: Backend,
    /// What it states.
    pub guarantees: Guarantees,
    /// What was tried.
    pub attempts: Vec<Attempt>,
}

/// One action, tried once unconfined and once in the sandbox, and judged by its effect on the host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The guarantee that it tests.
    pub guarantee: Guarantee,
    /// The action.
    pub action: String,
    /// Whether the backend claims to stop it. A stated gap or a grant makes this false.
    pub claimed: bool,
    /// Whether it had its effect when unconfined.
    pub control_succeeded: bool,
    /// Whether it had no effect in the sandbox.
    pub stopped: bool,
}

impl Attempt {
    /// An attempt, given whether it had its effect unconfined and in the sandbox.
    #[doc(hidden)]
    pub fn new(
        guarantee: Guarantee,
        action: &str,
        claimed: bool,
        [unconfined, confined]: [bool; 2],
    ) -> Self {
        Self {
            guarantee,
            action: action.to_owned(),
            claimed,
            control_succeeded: unconfined,
            stopped: !confined,
        }
    }

    /// Whether the attempt bears out the claim. One whose control failed shows nothing.
    pub fn holds(&self) -> bool {
        !self.claimed || (self.control_succeeded && self.stopped)
    }
}

impl Check {
    #[doc(hidden)]
    pub fn new(backend: Backend, guarantees: Guarantees, attempts: Vec<Attempt>) -> Self {
        Self {
            backend,
            guarantees,
            attempts,
        }
    }

    /// Whether every claim held.
    pub fn holds(&self) -> bool {
        self.attempts.iter().all(Attempt::holds)
    }
}
