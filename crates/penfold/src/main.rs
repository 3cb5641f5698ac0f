//! The `penfold` command.

#![forbid(unsafe_code)]

mod cli;

fn main() {
    // Windows exit codes have 32 bits, which `ExitCode` cannot carry.
    std::process::exit(cli::main().cast_signed())
}
