//! What it costs to start.

use anyhow::Result;

use crate::Bench;
use crate::fixture::{Fixture, locate};
use crate::race::{self, Race};

const VARIANTS: [&str; 5] = [
    "--mode read-only",
    "--git-write",
    "--explain",
    "--allow-host @npm",
    "--backend linux-landlock",
];

const PEERS: [(&str, &str); 2] = [("codex", "sandbox -P :workspace -- true"), ("srt", "true")];

/// The number of entries at each level. The last level holds the files.
const LAYOUTS: [&[usize]; 7] = [
    &[100_000],
    &[1, 100_000],
    &[100, 1000],
    &[1000, 100],
    &[10, 100, 100],
    &[100, 100, 10],
    &[10, 10, 10, 10, 10],
];

fn against_bubblewrap(fixture: &Fixture) -> Race<'static> {
    let mut race = Race::default();
    race.add_command("`bwrap`", fixture.bubblewrap("true"));
    race.add_command("`penfold run`", fixture.penfold("run -- true"));
    race
}

pub fn beside_bubblewrap(bench: &Bench) -> Result<()> {
    for (home, fixture) in [
        ("a bare home", Fixture::repository(bench)?),
        (
            "3 credential stores and 1 cache",
            Fixture::with_a_cache(bench)?,
        ),
        ("11 stores and 7 used caches", Fixture::lived_in(bench)?),
    ] {
        let mut race = against_bubblewrap(&fixture);
        race.add_command("unconfined", fixture.command("true"));
        race.run(
            &format!("`true` in a repository, with {home}"),
            bench.scaled(1000),
        )?;
    }
    let fixture = Fixture::with_a_cache(bench)?;
    let mut race = Race::default();
    for flags in [""].into_iter().chain(VARIANTS) {
        let arguments = format!("run {flags} -- true");
        race.add_command(
            format!("`penfold {arguments}`"),
            fixture.penfold(&arguments),
        );
    }
    race.run("What each option adds", bench.scaled(500))
}

pub fn beside_agents_sandboxes(bench: &Bench) -> Result<()> {
    let fixture = Fixture::repository(bench)?;
    let mut race = against_bubblewrap(&fixture);
    for (peer, arguments) in PEERS {
        let mut command = fixture.with_words(peer, arguments);
        if locate(peer.as_ref()).is_none() {
            println!("\n`{peer}` is not on PATH.");
        } else if let Err(error) = race::time(&mut command) {
            println!("\n`{peer}` does not run here: {error}");
        } else {
            let version = race::output(&mut fixture.with_words(peer, "--version"))?;
            race.add_command(format!("`{peer} {arguments}` ({version})"), command);
        }
    }
    race.run("`true` beside agents' sandboxes", bench.scaled(50))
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
    race.run("`penfold run -- true` by workspace", bench.scaled(200))?;

    let mut race = Race::default();
    for (name, fixture) in &fixtures {
        race.add(name, || {
            race::time(&mut fixture.penfold("forget ."))?;
            race::time(&mut fixture.penfold("run -- true"))
        });
    }
    race.run("The same for a workspace's first run", bench.scaled(20))
}
