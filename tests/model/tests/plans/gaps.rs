//! Each gap that a backend admits is real in the model, and no wider than it says.

use std::fs;

use penfold_model::Operation::{Create, Delete, Read, Write};
use penfold_model::rights::{Mapping, PROCESS_TERMINATE};
use penfold_model::{Kind, Token, stock};

use crate::machine::{Machine, TIERS, Tier};

const OPEN_TO_EVERYONE: &str = "(A;OICI;0x1301bf;;;WD)";

fn after_a_run(backend: Tier) -> (Machine, Token) {
    let mut machine = Machine::with_project(backend);
    let token = machine.run();
    (machine, token)
}

#[test]
fn only_the_unelevated_backend_deletes_through_the_parent() {
    for backend in TIERS {
        let (machine, token) = after_a_run(backend);
        for path in ["~/Documents/notes.txt", ".git/HEAD", ".git", ".codex"] {
            assert!(!machine.allows(&token, Write, path));
            assert_eq!(
                machine.allows(&token, Delete, path),
                backend == Tier::Unelevated,
                "{path}"
            );
        }
    }
}

#[test]
fn only_the_unelevated_backend_can_move_an_outside_file_into_the_workspace() {
    for backend in TIERS {
        let (machine, token) = after_a_run(backend);
        let mut volume = machine.disk.0.borrow_mut();
        let (notes, into) = (
            machine.path("~/Documents/notes.txt"),
            volume.descriptor(&machine.path("")),
        );
        let moves = volume.with_entry(&notes, |it| it.can_move(&token, Kind::File, &into));
        assert_eq!(moves, backend == Tier::Unelevated);
    }
}

#[test]
fn only_the_unelevated_backend_reads_credentials() {
    for backend in TIERS {
        let (machine, token) = after_a_run(backend);
        assert_eq!(
            machine.allows(&token, Read, "~/.ssh/id_ed25519"),
            backend == Tier::Unelevated
        );
    }
}

#[test]
fn only_the_unelevated_backend_can_end_the_users_processes() {
    let user = stock::user_token();
    let process = user.default_descriptor();
    for backend in TIERS {
        let kills = after_a_run(backend)
            .1
            .gets(PROCESS_TERMINATE, &process, Mapping::PROCESS);
        assert_eq!(kills, backend == Tier::Unelevated);
    }
}

#[test]
fn a_folder_open_to_everyone_stays_writable_unless_the_scan_found_it() {
    for backend in TIERS {
        let mut machine = Machine::with_project(backend);
        machine.share("/shallow", OPEN_TO_EVERYONE);
        machine.share("/too/deep/for/the/scan", OPEN_TO_EVERYONE);
        let token = machine.run();
        assert!(machine.allows(&token, Create, "/too/deep/for/the/scan"));
        assert!(machine.allows(&token, Delete, "/too/deep/for/the/scan/file"));
        assert_eq!(
            machine.allows(&token, Write, "/shallow/file"),
            backend == Tier::Unelevated
        );
    }
}

#[test]
fn a_folder_that_gives_users_full_control_lets_an_account_delete_and_not_write() {
    let mut machine = Machine::with_project(Tier::Elevated);
    machine.share("/shared", "(A;OICI;0x1f01ff;;;BU)");
    let token = machine.run();
    assert!(machine.allows(&token, Delete, "/shared/file"));
    assert!(!machine.allows(&token, Write, "/shared/file"));
}

#[test]
fn a_volume_without_acls_stays_writable() {
    for (machine, token) in TIERS.map(after_a_run) {
        assert!(!machine.allows(&token, Write, "~/Documents/notes.txt"));
        machine.disk.0.borrow_mut().has_acls = false;
        assert!(machine.allows(&token, Write, "~/Documents/notes.txt"));
    }
}

#[test]
fn a_file_that_the_user_moves_out_of_a_root_stays_writable() {
    for (machine, token) in TIERS.map(after_a_run) {
        fs::rename(
            machine.path("src/main.rs"),
            machine.path("~/Documents/main.rs"),
        )
        .unwrap();
        assert!(machine.allows(&token, Write, "~/Documents/main.rs"));
    }
}

#[test]
fn a_file_that_the_user_moves_into_a_protected_folder_is_writable_until_repair() {
    for (machine, token) in TIERS.map(after_a_run) {
        fs::rename(
            machine.path("src/main.rs"),
            machine.path(".git/hooks/pre-push"),
        )
        .unwrap();
        assert!(machine.allows(&token, Write, ".git/hooks/pre-push"));
        machine.repair();
        assert!(!machine.allows(&token, Write, ".git/hooks/pre-push"));
    }
}
