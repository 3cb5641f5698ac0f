//! Set-up as a list of steps, each of which can be inspected, applied and undone.
//!
//! Every call starts from the live state, so it can follow any interruption. The steps see
//! Windows only through [`Machine`], and are tested on every system.

mod accounts;
mod files;
mod machine;
#[cfg(windows)]
mod program;
mod report;
mod request;
mod steps;
#[cfg(test)]
mod tests;
#[cfg(windows)]
mod windows;

pub use machine::{Machine, Principal, SidInfo};
#[cfg(windows)]
pub use program::main;
pub use report::{Error, Finding, Item, Report, Step};
pub use request::{Digest, Nonce, Request, Verb, reply_pipe};
pub use steps::{Provisioner, resolve_user};
