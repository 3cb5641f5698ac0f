//! The only part of penfold that runs as an administrator. `penfold setup` starts it.

use std::process::ExitCode;

#[cfg(windows)]
fn main() -> ExitCode {
    penfold_windows::provision::main()
}

#[cfg(not(windows))]
fn main() -> ExitCode {
    eprintln!("penfold: penfold-provision is for Windows; on this system run `penfold setup`");
    ExitCode::from(125)
}
