//! The `penfold` command.

#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

#[forbid(unsafe_code)]
mod cli;
#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
mod sys;

fn main() {
    // Windows exit codes have 32 bits, which `ExitCode` cannot carry.
    std::process::exit(cli::main().cast_signed())
}
