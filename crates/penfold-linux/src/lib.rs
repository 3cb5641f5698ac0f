//! Penfold's Linux backends.
//!
//! Three processes take part in a run. The *launcher* is the caller: it plans, and prepares all
//! that the others need. The *supervisor* is its child, and PID 1 of the run's namespaces: it builds
//! the mounts, watches the guards and cleans up. The *command* is the supervisor's child.

#![cfg(target_os = "linux")]

mod apparmor;
mod error;
mod explain;
mod kept;
mod launch;
mod layers;
mod machine;
mod maintenance;
mod outdated;
mod placeholder;
mod plan;
mod seccomp;
mod supervisor;
mod sys;

pub use error::Error;
pub use launch::{Child, Prelude, probe, shell};
pub use maintenance::{forget, repair, setup, status, uninstall};
pub use plan::Plan;
