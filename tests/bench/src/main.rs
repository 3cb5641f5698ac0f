//! Prints Markdown tables of penfold's speed, memory and leaks on Linux.
//!
//!     cargo build --release -p penfold -p penfold-bench
//!     target/release/penfold-bench [SECTION]...
//!
//! Every speed is a ratio to a peer that took turns with penfold in the same run.

mod embedding;
mod fixture;
mod footprint;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod layout;
mod network;
mod race;
mod startup;
mod work;

use std::path::PathBuf;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};

/// Measures penfold beside bubblewrap, and beside `codex` and `srt` where they are on PATH.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// The executable to measure [default: the one beside this program]
    #[arg(long)]
    penfold: Option<PathBuf>,
    /// Where to make the fixtures
    #[arg(long, default_value = "/var/tmp")]
    scratch: PathBuf,
    /// Use a fiftieth of each size, only to see that the benchmark works
    #[arg(long)]
    quick: bool,
    #[command(subcommand)]
    helper: Option<Helper>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// A no-op beside bubblewrap, with a bare home and with a full one
    Startup,
    /// A no-op beside Codex's sandbox and sandbox-runtime
    Peers,
    /// A no-op in workspaces of 100,000 files
    Large,
    /// `tar` over 100,000 files, and 1 GiB through stdout
    Throughput,
    /// A real `cargo build`, with and without --explain
    Explain,
    /// 1 GiB and 500 connections through the proxy
    Proxy,
    /// The size of penfold's own processes
    Memory,
    /// 64 runs at once, and 5,000 in a row
    Leaks,
    /// The hook's answer beside a sandboxed no-op
    Hook,
    /// A spawn through the library beside one through the CLI
    Library,
}

/// What is done instead of measuring. The hidden ones run as the benchmark's children.
#[derive(Subcommand)]
enum Helper {
    /// Print crates/penfold/start-up.ld, for an executable that has its symbols
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    Layout,
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[command(hide = true)]
    Traced { command: Vec<std::ffi::OsString> },
    #[command(hide = true)]
    Client(network::Client),
    #[command(hide = true)]
    Embedder { penfold: PathBuf, rounds: usize },
}

/// What every section is given.
struct Bench {
    penfold: PathBuf,
    scratch: PathBuf,
    quick: bool,
}

impl Bench {
    fn scaled(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(50) } else { full }
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match &arguments.helper {
        Some(Helper::Client(client)) => return client.run(),
        Some(Helper::Embedder { penfold, rounds }) => return embedding::embedder(penfold, *rounds),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        Some(Helper::Traced { command }) => return layout::become_traced(command),
        _ => {}
    }
    let beside = env::current_exe()?.with_file_name("penfold");
    let penfold = arguments.penfold.unwrap_or(beside);
    let missing = || {
        format!(
            "cannot find {}; build it, or pass --penfold",
            penfold.display()
        )
    };
    let bench = Bench {
        penfold: penfold.canonicalize().with_context(missing)?,
        scratch: arguments.scratch,
        quick: arguments.quick,
    };
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    if let Some(Helper::Layout) = arguments.helper {
        return layout::print_script(&bench);
    }
    describe_the_machine(&bench)?;
    let sections = match arguments.sections.as_slice() {
        [] => Section::value_variants(),
        chosen => chosen,
    };
    sections.iter().try_for_each(|section| match section {
        Section::Startup => startup::beside_bubblewrap(&bench),
        Section::Peers => startup::beside_agents_sandboxes(&bench),
        Section::Large => startup::in_large_workspaces(&bench),
        Section::Throughput => work::throughput(&bench),
        Section::Explain => work::cargo_build(&bench),
        Section::Proxy => network::proxy(&bench),
        Section::Memory => footprint::memory(&bench),
        Section::Leaks => footprint::leaks(&bench),
        Section::Hook => embedding::hook(&bench),
        Section::Library => embedding::library(&bench),
    })
}

fn describe_the_machine(bench: &Bench) -> Result<()> {
    let read = |path| fs::read_to_string(path).context("the benchmark needs Linux's /proc");
    let (processors, status) = (read("/proc/cpuinfo")?, read("/proc/self/status")?);
    let first_word = |text: &str| {
        text.split_whitespace()
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    println!(
        "Linux {}, {} cores of {}, user {}, load {} at the start. The executable has {} KiB.",
        read("/proc/sys/kernel/osrelease")?.trim(),
        thread::available_parallelism()?,
        footprint::field(&processors, "model name").unwrap_or(env::consts::ARCH),
        first_word(footprint::field(&status, "Uid").unwrap_or_default()),
        first_word(&read("/proc/loadavg")?),
        bench.penfold.metadata()?.len() / 1024,
    );
    Ok(())
}
