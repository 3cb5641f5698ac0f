//! The Linux backends.

pub use penfold_linux::{Child, Error, Plan, forget, repair, setup, shell, spawn, status, uninstall};

/// Every step of a Linux launch fails if the kernel does not take it, so none needs a proof first.
pub fn prove(_policy: &crate::Policy, _plan: &crate::Plan) -> Result<(), crate::Error> {
    Ok(())
}
