//! The launcher's part of `windows-elevated`. It runs as the real user, and never elevated.

mod arrivals;
pub(crate) mod background;
mod checked;
pub(crate) mod descent;
mod disk;
mod error;
mod launch;
pub(crate) mod maintenance;
mod open_runs;
mod ownership;
mod provisioner;
mod remote;
mod set_up;
mod streams;
mod tree;

pub use error::Error;
pub(crate) use launch::{Planned, spawn};
pub(crate) use open_runs::OpenRun;
pub(crate) use set_up::state_folder;
