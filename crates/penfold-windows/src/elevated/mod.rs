//! The launcher's part of `windows-elevated`. It runs as the real user, and never elevated.

mod arrivals;
pub(crate) mod background;
pub(crate) mod descent;
mod disk;
mod error;
mod launch;
mod lifted;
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
pub(crate) use open_runs::mend_for_the_other_tier;
