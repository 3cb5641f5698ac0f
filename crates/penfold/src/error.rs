//! Why penfold refused or failed.

use std::io;

use crate::platform;

/// A refusal or a failure. Each message is one line that names the step, the object and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy is invalid, or names something that cannot be granted.
    #[error(transparent)]
    Policy(#[from] penfold_policy::Error),
    /// The backend cannot enforce the policy here, or could not start the program.
    #[error(transparent)]
    Backend(#[from] platform::Error),
    /// The caller is itself confined by penfold, and can gain nothing.
    #[error(
        "this is already inside a penfold run, whose policy applies; run the command directly, or start penfold from outside"
    )]
    InsideARun,
    /// A pipe or a scratch file failed.
    #[error("cannot {step}: {source}")]
    Io {
        /// What was being done.
        step: &'static str,
        /// The system's error.
        source: io::Error,
    },
    /// A canary of [`check`](crate::check()) did not run, so nothing was shown.
    #[error("the canary did not run to its end {0}; check that penfold's executable can be run")]
    CanaryDidNotStart(&'static str),
}

impl Error {
    /// The status that `penfold run` exits with: 127 when the program was not found, 126 when it
    /// could not be executed, and otherwise 125.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Backend(error) => error.exit_code(),
            _ => 125,
        }
    }

    pub(crate) fn io(step: &'static str) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { step, source }
    }
}
