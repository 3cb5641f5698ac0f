//! The real `penfold.exe` under `windows-unelevated`, against the fake machine.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a broken fixture fails the test")]

mod acls;
#[path = "../common/mod.rs"]
mod common;
mod cost;
mod guards;
mod journal;
mod launch;
mod paths;

use common::*;

const TIER: [&str; 2] = ["--backend", "windows-unelevated"];
/// Within this, an SDDL string names a SID that penfold made up.
const SYNTHETIC: &str = "S-1-4-";
