//! The `penfold` command.

#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

#[forbid(unsafe_code)]
mod cli;
#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
mod sys;

// musl's own maps and unmaps memory some 50 times in a start, which then takes a quarter longer.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() {
    // Windows exit codes have 32 bits, which `ExitCode` cannot carry.
    std::process::exit(cli::main().cast_signed())
}
