//! Each gap that a tier admits is real in the model, and no wider than it says.

use std::fs;
use std::path::PathBuf;

use penfold_model::Operation::{Create, Delete, Read, Write};
use penfold_model::rights::{Mapping, PROCESS_TERMINATE, WRITE_DAC};
use penfold_model::trial::{Sandbox, Wishes};
use penfold_model::{Descriptor, Kind, Token, Volume, stock};

use crate::machine::{Machine, TIERS, Tier};

const OPEN_TO_EVERYONE: &str = "(A;OICI;0x1301bf;;;WD)";

fn after_a_run(tier: Tier) -> (Machine, Token) {
    let mut machine = Machine::with_project(tier);
    let token = machine.run();
    (machine, token)
}

#[test]
fn only_the_unelevated_tier_deletes_through_the_parent() {
    for tier in TIERS {
        let (machine, token) = after_a_run(tier);
        for path in ["~/Documents/notes.txt", ".git/HEAD", ".git", ".codex"] {
            assert!(!machine.allows(&token, Write, path));
            assert_eq!(
                machine.allows(&token, Delete, path),
                tier == Tier::Unelevated,
                "{path}"
            );
        }
    }
}

#[test]
fn only_the_unelevated_tier_can_move_an_outside_file_into_the_workspace() {
    for tier in TIERS {
        let (machine, token) = after_a_run(tier);
        let mut volume = machine.disk.0.borrow_mut();
        let (notes, into) = (
            machine.path("~/Documents/notes.txt"),
            volume.descriptor(&machine.path("")),
        );
        let moves = volume.with_entry(&notes, |it| it.can_move(&token, Kind::File, &into));
        assert_eq!(moves, tier == Tier::Unelevated);
    }
}

#[test]
fn only_the_unelevated_tier_reads_credentials() {
    for tier in TIERS {
        let (machine, token) = after_a_run(tier);
        assert_eq!(
            machine.allows(&token, Read, "~/.ssh/id_ed25519"),
            tier == Tier::Unelevated
        );
    }
}

#[test]
fn only_the_unelevated_tier_can_end_the_users_processes() {
    let user = stock::user_token();
    let process = user.default_descriptor();
    for tier in TIERS {
        let kills = after_a_run(tier)
            .1
            .gets(PROCESS_TERMINATE, &process, Mapping::PROCESS);
        assert_eq!(kills, tier == Tier::Unelevated);
    }
}

#[test]
fn a_folder_open_to_everyone_stays_writable_unless_the_scan_found_it() {
    for tier in TIERS {
        let mut machine = Machine::with_project(tier);
        machine.share("/shallow", OPEN_TO_EVERYONE);
        machine.share("/too/deep/for/the/scan", OPEN_TO_EVERYONE);
        let token = machine.run();
        assert!(machine.allows(&token, Create, "/too/deep/for/the/scan"));
        assert!(machine.allows(&token, Delete, "/too/deep/for/the/scan/file"));
        assert_eq!(
            machine.allows(&token, Write, "/shallow/file"),
            tier == Tier::Unelevated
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
fn runs_of_one_account_can_read_each_others_temp_and_not_write_it() {
    let (mut machine, token) = after_a_run(Tier::Elevated);
    let stores = machine.path("~/AppData/Local/penfold/ws");
    let own = Volume::children(&stores);
    let workspace = machine.path("~/Documents");
    machine.confine(&Wishes {
        workspace,
        ..Wishes::default()
    });
    let other = Volume::children(&stores)
        .into_iter()
        .find(|it| !own.contains(it));
    let temp = other.unwrap().join("tmp");
    let allows = |operation| {
        (machine.disk.0.borrow_mut()).with_entry(&temp, |it| it.allows(&token, operation))
    };
    assert_eq!([Read, Create].map(allows), [true, false]);
}

/// Below an OWNER RIGHTS entry, Windows asks this right of whoever brings a DACL for a new object.
#[test]
fn an_account_may_choose_a_new_folders_acl_in_temp_and_not_in_the_workspace() {
    let (machine, token) = after_a_run(Tier::Elevated);
    let kept = Volume::children(&machine.path("~/AppData/Local/penfold/ws"));
    let may_choose = |parent: PathBuf| {
        let around = machine.disk.0.borrow_mut().descriptor(&parent);
        let inherited = around.for_new(Kind::Folder, &token, None);
        token.gets(WRITE_DAC, &inherited, Mapping::FILE)
    };
    let parents = [kept[0].join("tmp"), kept[0].join("cache"), machine.path("")];
    assert_eq!(parents.map(may_choose), [true, true, false]);
}

#[test]
fn a_private_folder_that_an_account_makes_under_git_write_stays_open_to_it() {
    let (mut machine, plain) = after_a_run(Tier::Elevated);
    let git_write = Wishes {
        git_write: true,
        ..machine.wishes()
    };
    let maker = machine.confine(&git_write).unwrap().token;
    let (folder, private) = (
        machine.path(".git/private"),
        Descriptor::of("D:P(A;OICI;0x1f01ff;;;OW)"),
    );
    fs::create_dir(&folder).unwrap();
    machine.with_volume(|volume| volume.note_creation(&folder, &maker, Some(&private)));
    assert!(machine.allows(&plain, Create, ".git/private"));
    assert!(!machine.allows(&plain, Create, ".git"));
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
