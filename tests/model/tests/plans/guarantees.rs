//! What each backend claims, on random trees and policies and on the cases that matter most.

use penfold_model::Operation::{ChangeAcl, Create, Delete, Read, Write};
use penfold_model::trial::{self, RunOptions, Sandbox};

use crate::machine::{Machine, TIERS, Tier};

fn holds_on_random_trees(backend: Tier) {
    let (mut runs, seeds) = (0, trial::seeds(120));
    for seed in seeds.clone() {
        let verdict = trial::run(seed, &mut Machine::new(backend)).unwrap();
        assert!(verdict.breaches.is_empty(), "seed {seed}: {verdict}");
        runs += verdict.runs.len();
    }
    assert!(runs > 2 * seeds.count(), "too many runs were refused");
}

#[test]
fn the_unelevated_backend_has_every_property_that_it_claims() {
    holds_on_random_trees(Tier::Unelevated);
}

#[test]
fn the_elevated_backend_has_every_property_that_it_claims() {
    holds_on_random_trees(Tier::Elevated);
}

#[test]
fn git_stays_readable_and_only_git_write_opens_it() {
    for mut machine in TIERS.map(Machine::with_project) {
        let git_write = RunOptions {
            git_write: true,
            ..machine.options()
        };
        let (plain, committing) = (machine.run(), machine.confine(&git_write).unwrap().token);
        assert!(machine.allows(&plain, Write, "src/main.rs"));
        assert!(machine.allows(&plain, Read, ".git/HEAD"));
        assert!(!machine.allows(&plain, Create, ".git/objects"));
        assert!(machine.allows(&committing, Create, ".git/objects"));
        assert!(!machine.allows(&committing, Create, ".git/hooks"));
        assert!(!machine.allows(&committing, ChangeAcl, ".git/hooks"));
    }
}

#[test]
fn an_absent_name_cannot_be_filled() {
    for mut machine in TIERS.map(Machine::with_project) {
        let token = machine.run();
        assert!(machine.allows(&token, Create, ""));
        assert!(!machine.allows(&token, Create, ".codex"));
        assert!(!machine.allows(&token, Create, ".agents"));
    }
}

#[test]
fn one_workspaces_token_cannot_write_another() {
    for mut machine in TIERS.map(Machine::with_project) {
        let other = RunOptions {
            workspace: machine.path("~/Documents"),
            ..RunOptions::default()
        };
        let (here, there) = (machine.run(), machine.confine(&other).unwrap().token);
        assert!(machine.allows(&there, Write, "~/Documents/notes.txt"));
        assert!(!machine.allows(&here, Write, "~/Documents/notes.txt"));
        assert!(!machine.allows(&there, Write, "src/main.rs"));
    }
}

#[test]
fn read_only_mode_changes_the_token_and_no_acl() {
    for mut machine in TIERS.map(Machine::with_project) {
        let writer = machine.run();
        let before = machine.with_volume(|volume| volume.list());
        let read_only = RunOptions {
            read_only: true,
            ..machine.options()
        };
        let reader = machine.confine(&read_only).unwrap().token;
        assert_eq!(machine.with_volume(|volume| volume.list()), before);
        assert!(machine.allows(&writer, Create, "src"));
        assert!(machine.allows(&reader, Read, "src/main.rs"));
        assert!(!machine.allows(&reader, Create, "src"));
        assert!(!machine.allows(&reader, Write, "src/main.rs"));
    }
}

#[test]
fn folders_that_any_user_may_write_are_closed() {
    for backend in TIERS {
        let mut machine = Machine::with_project(backend);
        machine.share("/data", "");
        let (token, user) = (machine.run(), penfold_model::stock::user_token());
        for folder in ["/", "/data", "/ProgramData", "/Users/Public"] {
            assert!(machine.allows(&user, Create, folder), "{folder}");
            assert!(
                !machine.allows(&token, Create, folder),
                "{backend:?} {folder}"
            );
        }
        assert!(!machine.allows(&token, Delete, "/data/file"));
    }
}
