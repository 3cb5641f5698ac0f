//! Starts a command as a sandbox account, under a restricted token. `penfold run` starts it.

// A console's host would start before the runner could lock it, and would hold the account's
// unrestricted token.
#![cfg_attr(not(test), windows_subsystem = "windows")]

use std::process::ExitCode;

#[cfg(windows)]
fn main() -> ExitCode {
    penfold_windows::runner::main()
}

#[cfg(not(windows))]
fn main() -> ExitCode {
    eprintln!(
        "penfold: penfold-runner is for Windows; on this system `penfold run` needs no helper"
    );
    ExitCode::from(125)
}
