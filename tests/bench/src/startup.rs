//! What it costs to start.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{env, hint, thread};

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::fixture::{Fixture, as_bubblewrap, locate};
use crate::race::{self, Race};

const VARIANTS: [&str; 5] = [
    "--mode read-only",
    "--git-write",
    "--explain",
    "--allow-host @npm",
    "--backend linux-landlock",
];

/// The number of entries at each level. The last level holds the files.
const LAYOUTS: [&[usize]; 6] = [
    &[100_000],
    &[100, 1000],
    &[1000, 100],
    &[10, 100, 100],
    &[100, 100, 10],
    &[10, 10, 10, 10, 10],
];

/// Races the CLI and the library against bubblewrap. The library takes its home and workspace from
/// its process, and a restriction to one core is inherited, so a child of the benchmark does this.
#[derive(clap::Args)]
pub struct NoOps {
    penfold: PathBuf,
    rounds: usize,
    title: String,
    #[arg(long)]
    one_core: bool,
    /// Keep each core occupied with a thread that only computes
    #[arg(long)]
    busy: bool,
}

impl NoOps {
    pub fn run(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        if self.one_core {
            let mut cores = rustix::thread::CpuSet::new();
            cores.set(rustix::thread::sched_getcpu());
            rustix::thread::sched_setaffinity(None, &cores)?;
        }
        if self.busy {
            for _ in 0..thread::available_parallelism()?.get() {
                // They end with this process.
                thread::spawn(|| {
                    loop {
                        hint::black_box(());
                    }
                });
            }
        }
        let program = locate("bwrap".as_ref()).context("bwrap is not on PATH")?;
        let bubblewrap = as_bubblewrap(Command::new(program), &env::current_dir()?, "true");
        let mut cli = Command::new(&self.penfold);
        cli.args(["run", "--", "true"]);
        let mut race = Race::default();
        race.add_command("`bwrap`", bubblewrap);
        race.add_command("`penfold run`", cli);
        race.add("the library", || {
            let start = Instant::now();
            let outcome = penfold::Command::new("true").status()?;
            ensure!(outcome.exit.success(), "{:?}", outcome.exit);
            Ok(start.elapsed())
        });
        race.run(&self.title, self.rounds)
    }
}

pub fn beside_bubblewrap(bench: &Bench) -> Result<()> {
    let (bare, full) = (Fixture::repository(bench)?, Fixture::lived_in(bench)?);
    for (fixture, flag, rounds, title) in [
        (&full, "", 500, "a full home, on all cores"),
        (&full, "--one-core", 500, "a full home, on one core"),
        (&full, "--busy", 300, "a full home, with every core busy"),
        (&bare, "", 500, "a bare home, on all cores"),
    ] {
        let mut child = fixture.with_words(env::current_exe()?, &format!("no-ops {flag}"));
        child.arg(&bench.penfold);
        child.args([
            bench.scaled(rounds).to_string(),
            format!("`true` with {title}"),
        ]);
        println!("\n{}", race::output(&mut child)?);
    }
    Ok(())
}

pub fn options(bench: &Bench) -> Result<()> {
    let fixture = Fixture::lived_in(bench)?;
    let mut race = Race::default();
    for flags in [""].into_iter().chain(VARIANTS) {
        let arguments = format!("run {flags} -- true");
        race.add_command(
            format!("`penfold {arguments}`"),
            fixture.penfold(&arguments),
        );
    }
    race.run("What each option adds", bench.scaled(200))
}

pub fn hook(bench: &Bench) -> Result<()> {
    let fixture = Fixture::repository(bench)?;
    let event = serde_json::json!({
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "cwd": fixture.workspace,
        "tool_input": {"command": "cargo test --workspace 2>&1 | tail -n 20"},
    });
    let file = fixture.home.join("event.json");
    fs::write(&file, event.to_string())?;
    let mut hook = fixture.penfold("hook claude");
    hook.env("CLAUDE_PROJECT_DIR", &fixture.workspace);
    let answer = race::output(hook.stdin(File::open(&file)?))?;
    ensure!(
        answer.contains("updatedInput"),
        "the hook rewrote nothing: {answer}"
    );

    let mut race = Race::default();
    race.add_command("`penfold run -- true`", fixture.penfold("run -- true"));
    race.add("`penfold hook claude`", || {
        race::time(hook.stdin(File::open(&file)?))
    });
    race.run("The hook's answer", bench.scaled(500))
}

pub fn in_large_workspaces(bench: &Bench) -> Result<()> {
    let mut fixtures = vec![
        ("empty".to_owned(), Fixture::empty(bench)?),
        ("a small repository".to_owned(), Fixture::repository(bench)?),
    ];
    for layout in LAYOUTS {
        let mut shape = layout.to_vec();
        shape
            .last_mut()
            .into_iter()
            .for_each(|files| *files = bench.scaled(*files));
        let fixture = Fixture::repository(bench)?;
        fixture.fill(&shape, 0)?;
        let levels: Vec<_> = shape.iter().map(usize::to_string).collect();
        fixtures.push((
            format!("files in the shape {}", levels.join(" × ")),
            fixture,
        ));
    }
    let mut race = Race::default();
    for (name, fixture) in &fixtures {
        race.add_command(name, fixture.penfold("run -- true"));
    }
    race.run("`penfold run -- true` by workspace", bench.scaled(100))?;

    let mut race = Race::default();
    for (name, fixture) in &fixtures {
        race.add(name, || {
            race::time(&mut fixture.penfold("forget ."))?;
            race::time(&mut fixture.penfold("run -- true"))
        });
    }
    race.run("The same for a workspace's first run", bench.scaled(11))
}
