//! The Windows backends.

use penfold_core::Launch;
use penfold_policy::{Policy, Settings};
pub use penfold_windows::{Child, Error, Plan, forget, repair, setup, shell, status, uninstall};

/// What can be done before the policy is known.
pub struct Prelude(Launch);

impl Prelude {
    pub fn begin(flags: &Settings, launch: Launch) -> Result<Self, Error> {
        penfold_windows::prepare_for(flags.backend);
        Ok(Self(launch))
    }

    pub fn spawn(self, policy: Policy, plan: Plan) -> Result<Child, Error> {
        penfold_windows::spawn(policy, plan, self.0)
    }
}

/// Planning has already looked at all that the tier needs.
pub fn probe(_plan: &Plan) -> Result<(), Error> {
    Ok(())
}
