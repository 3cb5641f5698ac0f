//! What a sandboxed command may do, decided the same way on every system.
//!
//! Data flows one way: a [`Request`] is [surveyed](Survey::take), which makes every disk read; the
//! survey is [resolved](Policy::resolve) into a [`Policy`] by pure code; a backend turns that into
//! its own plan, starts a [`Launch`], and returns an [`Outcome`].

#![forbid(unsafe_code)]

mod cache;
mod check;
mod config;
mod data;
mod environment;
mod error;
mod grant;
mod guarantee;
mod host;
mod hosts;
mod launch;
mod locate;
mod os;
mod outcome;
pub mod paths;
mod policy;
mod replace;
mod resolve;
mod roots;
mod rule;
mod settings;
mod status;
mod store;
mod survey;
mod tree;
mod why;

pub use cache::{Cache, ToolVariable, harmless_copy, seems_absent};
pub use check::{Attempt, Check};
pub use config::ConfigFile;
pub use environment::Environment;
pub use error::Error;
pub use grant::Grant;
pub use guarantee::{Guarantee, Guarantees, Level};
pub use host::Host;
pub use hosts::{Destination, HostName, HostPattern};
pub use launch::{Launch, Stream};
pub use locate::{Located, locate, locate_in};
pub use os::FileId;
pub use outcome::{Denial, Exit, Operation, Outcome};
pub use policy::{Network, Policy};
pub use replace::replace_file;
pub use rule::{Access, Action, Object, Origin, Rule, StandIn};
pub use settings::{Backend, Mode, NetworkSettings, Request, Settings};
pub use status::{Health, SetupOptions, StatusItem};
pub use store::{Lease, Store, WorkspaceStore};
pub use survey::Survey;
pub use tree::{ensure_folder, remove_tree};
pub use why::{Question, Verdict};
