//! The `penfold` command.

#![forbid(unsafe_code)]

mod cli;

// musl's own maps and unmaps memory some 50 times in a start, which then takes a quarter longer.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() {
    // Windows exit codes have 32 bits, which `ExitCode` cannot carry.
    std::process::exit(cli::main().cast_signed())
}
