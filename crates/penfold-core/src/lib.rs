//! The interface that every backend implements, and the logic that they share.

#![forbid(unsafe_code)]

pub mod backend;
mod check;
pub mod git;
mod launch;
mod outcome;
mod redacted;
pub mod state;
mod status;

pub use check::{Attempt, Check};
pub use launch::{Launch, Stream};
pub use outcome::{Exit, Outcome};
pub use redacted::write_redacted_copies;
pub use status::{Health, SetupOptions, StatusItem};
