//! What it costs once the command runs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::fixture::Fixture;
use crate::race::{self, Race};

/// The worst case, in which system calls are all the work, and a small source file.
const FILE_SIZES: [usize; 2] = [10, 4096];

/// The same program unconfined, under bubblewrap and under penfold.
fn three_ways(fixture: &Fixture, program: &str, arguments: &str) -> Race<'static> {
    let line = format!("{program} {arguments}");
    let mut race = Race::default();
    for (name, mut command) in [
        ("unconfined", fixture.with_words(program, arguments)),
        ("`bwrap`", fixture.bubblewrap(&line)),
        ("`penfold run`", fixture.penfold(&format!("run -- {line}"))),
    ] {
        race.add(name, move || time_through_a_pipe(&mut command));
    }
    race
}

/// `tar` reads no file when it sees that its output is `/dev/null`.
fn time_through_a_pipe(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let output = child.stdout.take().context("no pipe")?;
    io::copy(
        &mut io::BufReader::with_capacity(1 << 16, output),
        &mut io::sink(),
    )?;
    ensure!(child.wait()?.success(), "it failed");
    Ok(start.elapsed())
}

pub fn throughput(bench: &Bench) -> Result<()> {
    let (folders, mebibytes) = (bench.scaled(100), bench.scaled(1024));
    for size in FILE_SIZES {
        let fixture = Fixture::repository(bench)?;
        fixture.fill(&[1, folders, 1000], size)?;
        // Writing them out would otherwise take a share of the rounds.
        race::time(&mut fixture.with_words("sync", "-f ."))?;
        let title = format!("`tar` over {} files of {size} bytes", folders * 1000);
        three_ways(&fixture, "tar", "cf - 0").run(&title, bench.scaled(21))?;
    }
    let fixture = Fixture::repository(bench)?;
    let arguments = format!("if=/dev/zero bs=1M count={mebibytes} status=none");
    three_ways(&fixture, "dd", &arguments)
        .run(&format!("{mebibytes} MiB through stdout"), bench.scaled(11))
}

/// Builds one of this project's dependencies from nothing, with the sources in the user's cache.
pub fn cargo_build(bench: &Bench) -> Result<()> {
    let fixture = &Fixture::repository(bench)?;
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../Cargo.toml");
    let home = env::home_dir().context("no home")?;
    let homes = [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")].map(|(name, usual)| {
        (
            name,
            env::var_os(name).map_or(home.join(usual), PathBuf::from),
        )
    });
    let package = if bench.quick { "cfg-if" } else { "serde_json" };
    let build = format!("build --frozen --target-dir target -p {package} --manifest-path");
    let mut race = Race::default();
    for (name, mut command) in [
        (
            "`penfold run`",
            fixture.penfold(&format!("run -- cargo {build}")),
        ),
        (
            "`penfold run --explain`",
            fixture.penfold(&format!("run --explain -- cargo {build}")),
        ),
        ("unconfined", fixture.with_words("cargo", &build)),
    ] {
        command.arg(&project).envs(homes.clone());
        race.add(name, move || {
            let time = race::time(&mut command)?;
            fs::remove_dir_all(fixture.workspace.join("target"))?;
            Ok(time)
        });
    }
    race.run(
        &format!("A clean `cargo build -p {package}`"),
        bench.scaled(5),
    )
}
