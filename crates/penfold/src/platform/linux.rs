//! The Linux backends.

pub use penfold_linux::{
    Child, Error, Plan, Prelude, forget, probe, repair, setup, shell, status, uninstall,
};
