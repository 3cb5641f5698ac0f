//! Runs penfold's Windows programs under Wine, against a fake Windows machine.
//!
//! Wine keeps no ACLs, accounts or filters, and enforces no token. So each program gets the DLL
//! of `fakes/`, which hands those calls to a [`Machine`] in the test's own process. The machine
//! answers from `penfold-model`, keeps a record, and can fail any call or kill its caller.
//!
//! Tests run inside `scripts/wine-rig`. Outside it, the build script has them ignored.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]
#![expect(clippy::expect_used, reason = "a broken rig fails the test")]

mod drive;
pub mod machine;
mod programs;
mod record;
mod rig;
mod server;
mod snapshot;
mod wire;

pub use drive::Letter;
pub use machine::{Launch, Machine, Who};
pub use programs::{Build, Program};
pub use record::{Call, Fault, Output};
pub use rig::Rig;
pub use snapshot::Snapshot;
