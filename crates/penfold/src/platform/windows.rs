//! The Windows backends.

pub use penfold_windows::{
    Child, Error, Plan, forget, repair, setup, shell, spawn, status, uninstall,
};

/// Planning has already looked at all that the tier needs.
pub fn probe(_plan: &Plan) -> Result<(), Error> {
    Ok(())
}
