//! Runs a command inside a boundary that the operating system enforces.
//!
//! The command and its descendants read almost anywhere, write only in the workspace, and reach no
//! network unless asked. A [`Policy`] says what they may do, and a [`Command`], which is shaped
//! like [`std::process::Command`], starts them.
//!
//! ```no_run
//! use std::time::Duration;
//! use penfold::{Command, Policy};
//!
//! let mut policy = Policy::new();
//! policy.workspace("my-project").allow_host("@crates");
//!
//! let output = Command::new("cargo")
//!     .arg("test")
//!     .policy(&policy)
//!     .timeout(Duration::from_secs(600))
//!     .explain(true)
//!     .output()?;
//!
//! println!("exit status {}", output.outcome.exit.code());
//! for denial in &output.outcome.denials {
//!     println!("denied: {} {}", denial.operation, denial.target);
//! }
//! # Ok::<(), penfold::Error>(())
//! ```
//!
//! The library never changes its caller's process. Any number of threads may spawn at once, and a
//! [`Child`] may outlive the thread that started it. From async code, call the waiting methods in
//! a blocking task, or poll [`Child::try_wait`].

#![forbid(unsafe_code)]

mod check;
mod child;
mod command;
mod error;
mod lookout;
pub mod maintenance;
mod plan;
mod platform;
mod policy;
mod report;
mod stdio;

#[doc(hidden)]
pub use check::canary;
pub use check::check;
pub use child::{Child, Output};
pub use command::{Command, Prepared};
pub use error::Error;
pub use penfold_core::{Attempt, Check, Exit, Outcome};
pub use penfold_policy::{
    Access, Action, Backend, Denial, Destination, Grant, Guarantee, Guarantees, HostPattern, Level,
    Mode, NetworkSettings, Object, Operation, Origin, Question, Rule, Settings, Verdict,
};
pub use plan::Plan;
pub use policy::{Config, Policy};
pub use report::Report;
pub use stdio::Stdio;
