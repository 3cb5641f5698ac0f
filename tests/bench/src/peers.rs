//! A no-op beside the sandboxes of agents.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::Bench;
use crate::fixture::{Fixture, locate};
use crate::race::{self, Race};

pub fn beside_agents_sandboxes(bench: &Bench) -> Result<()> {
    let fixture = Fixture::repository(bench)?;
    let mut race = Race::default();
    race.add_command("`penfold run -- true`", fixture.penfold("run -- true"));
    for (name, program, arguments) in [
        ("codex", native_codex(), "sandbox -P :workspace -- true"),
        ("srt", locate("srt".as_ref()), "true"),
    ] {
        let Some(program) = program else {
            println!("\n`{name}` is not on PATH.");
            continue;
        };
        let mut command = fixture.with_words(&program, arguments);
        if let Err(error) = race::time(&mut command) {
            println!("\n`{name}` does not run here: {error}");
            continue;
        }
        let version = race::output(&mut fixture.with_words(&program, "--version"))?;
        race.add_command(format!("`{name} {arguments}` ({version})"), command);
    }
    race.run("`true` beside agents' sandboxes", bench.scaled(31))
}

/// From npm, `codex` is a Node script, `@openai/codex/bin/codex.js`, whose start takes as long as
/// the sandbox. The executable that it runs is in another package below `@openai`.
fn native_codex() -> Option<PathBuf> {
    let found = locate("codex".as_ref())?.canonicalize().ok()?;
    let scope = found.ancestors().find(|up| up.ends_with("@openai"));
    find_codex(scope.unwrap_or(&found))
}

fn find_codex(path: &Path) -> Option<PathBuf> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flatten().find_map(|it| find_codex(&it.path()));
    }
    let mut magic = [0; 4];
    File::open(path).ok()?.read_exact(&mut magic).ok()?;
    (magic == *b"\x7fELF" && path.ends_with("codex")).then(|| path.to_owned())
}
