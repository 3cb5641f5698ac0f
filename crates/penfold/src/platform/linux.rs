//! The Linux backends.

pub use penfold_linux::{
    Child, Error, Plan, forget, probe, repair, setup, shell, spawn, status, uninstall,
};
