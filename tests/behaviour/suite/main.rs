//! Penfold's behaviour, as seen through the real executable. `README.md` says how to run it.
#![expect(clippy::unwrap_used, reason = "a panic is how a case fails")]

mod harness;
#[cfg(target_os = "linux")]
mod linux;
mod portable;

fn main() -> std::process::ExitCode {
    harness::main()
}
