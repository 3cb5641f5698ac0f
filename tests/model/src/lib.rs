//! A model of how Windows decides access to files and the network.
//!
//! It shares no code and no constant with penfold, so that a mistake there is not repeated here.
//! Where Microsoft documents no answer, the model takes the one that is worse for a sandbox.

#![forbid(unsafe_code)]

mod access;
mod binary;
mod descriptor;
mod file;
pub mod firewall;
mod inherit;
pub mod rights;
mod sddl;
mod sid;
pub mod stock;
mod token;
#[cfg(unix)]
pub mod trial;
#[cfg(unix)]
mod volume;

pub use descriptor::{Ace, Descriptor, Effect, flags};
pub use file::{Entry, Kind, Operation};
pub use sid::Sid;
pub use token::{Group, Restriction, Token, privilege};
#[cfg(unix)]
pub use volume::Volume;

/// Text or bytes that Windows would not accept.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed {0}")]
pub struct Malformed(pub &'static str);
