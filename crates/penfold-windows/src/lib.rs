//! Penfold's two Windows backends.
//!
//! Every decision is made in [`plan`], which builds and is tested on every system. `sys` wraps each
//! Windows object in an owning type and holds all of the crate's `unsafe`. The rest joins the two.

#[cfg(windows)]
mod backend;
#[cfg(windows)]
mod child;
#[cfg(windows)]
mod command;
#[cfg(windows)]
mod console;
#[cfg(windows)]
mod elevated;
#[cfg(windows)]
mod error;
#[cfg(windows)]
mod guard;
#[cfg(windows)]
mod journal;
#[cfg(windows)]
mod linked;
#[cfg(windows)]
mod maintenance;
#[cfg(windows)]
mod marking;
#[cfg(windows)]
mod placeholder;
pub mod plan;
#[cfg(windows)]
mod progress;
#[cfg(windows)]
mod proof;
pub mod provision;
#[cfg(windows)]
mod proxy;
#[cfg(windows)]
mod remembered;
pub mod runner;
#[cfg(windows)]
mod state_file;
#[cfg(windows)]
pub mod sys;
#[cfg(windows)]
mod target;
#[cfg(windows)]
mod unelevated;

#[cfg(windows)]
pub use {
    backend::{Plan, prepare_for, spawn},
    child::Child,
    elevated::Error as ElevatedError,
    error::Error,
    maintenance::{forget, repair, setup, status, uninstall},
    plan::shell,
};
