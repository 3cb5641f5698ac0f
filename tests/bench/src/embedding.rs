//! The ways in for agents: the hook and the library.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::fixture::Fixture;
use crate::race::{self, Race};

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

/// The library takes its home and workspace from its process, so a child does the measuring.
pub fn library(bench: &Bench) -> Result<()> {
    let fixture = Fixture::repository(bench)?;
    let mut embedder = fixture.with_words(env::current_exe()?, "embedder");
    embedder
        .arg(&bench.penfold)
        .arg(bench.scaled(500).to_string());
    println!("\n{}", race::output(&mut embedder)?);
    Ok(())
}

pub fn embedder(penfold: &Path, rounds: usize) -> Result<()> {
    let mut cli = Command::new(penfold);
    cli.args(["run", "--", "true"]);
    let mut race = Race::default();
    race.add_command("through the CLI", cli);
    race.add("through the library", || {
        let start = Instant::now();
        let outcome = penfold::Command::new("true").status()?;
        ensure!(outcome.exit.success(), "{:?}", outcome.exit);
        Ok(start.elapsed())
    });
    race.run("Spawning `true` from a Rust program", rounds)
}
