//! The real `penfold.exe` under `windows-unelevated`, against the fake machine.
//!
//! With `PENFOLD_THOROUGH` set, a first run is killed, and made to fail, at every recorded call.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a broken fixture fails the test")]

mod acls;
#[path = "../common/mod.rs"]
mod common;
mod console;
mod cost;
mod everyday;
mod guards;
mod journal;
mod launch;
mod own_programs;
mod paths;
mod volumes;

use common::*;

const BACKEND: [&str; 2] = ["--backend", "windows-unelevated"];
/// Within this, an SDDL string names a SID that penfold made up.
const SYNTHETIC: &str = "S-1-4-";
