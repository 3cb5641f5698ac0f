//! The launcher's part of `windows-elevated`. It runs as the real user, and never elevated.

pub(crate) mod background;
mod disk;
mod error;
mod launch;
pub(crate) mod maintenance;
mod ownership;
mod remote;
mod set_up;
mod streams;

pub use error::Error;
pub(crate) use launch::{Planned, spawn};
