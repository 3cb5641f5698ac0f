//! Each gap that a tier admits is real in the model, and no wider than it says.

use std::fs;

use penfold_model::Operation::{Create, Delete, Read, Write};
use penfold_model::rights::{FILE_READ_DATA, FILE_WRITE_DATA, Mapping, PROCESS_TERMINATE};
use penfold_model::trial::{Sandbox, Wishes};
use penfold_model::{Descriptor, Kind, Sid, Token, Volume, stock};
use penfold_policy::Level;

use crate::machine::{Machine, OFFLINE, TIERS, Tier};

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

/// No ACL could close that gap. Only the first check is made for a read, and to it every run of an
/// account is the same, so an entry that shuts one run out of a temp folder shuts its own run out too.
#[test]
fn no_acl_lets_one_run_of_an_account_read_what_another_cannot() {
    let (mut machine, here) = after_a_run(Tier::Elevated);
    let elsewhere = Wishes {
        workspace: machine.path("~/Documents"),
        ..Wishes::default()
    };
    let there = machine.confine(&elsewhere).unwrap().token;
    let members = here.members().map(|member| member.sid);
    let restricting = [here.restricting_sids(), there.restricting_sids()].concat();
    let sids: Vec<_> = members
        .chain(restricting)
        .chain([Sid::OWNER_RIGHTS])
        .collect();
    let (mut random, mut told_apart) = (fastrand::Rng::with_seed(0), [0, 0]);
    for _ in 0..20_000 {
        let entry = |_| {
            let kind = random.choice(["A", "A", "D"]).unwrap();
            format!("({kind};;0x1f01ff;;;{})", random.choice(&sids).unwrap())
        };
        let entries: String = (0..6).map(entry).collect();
        let owner = random.choice([stock::ANN, OFFLINE]).unwrap();
        let object = Descriptor::of(&format!("O:{owner}D:{entries}"));
        for (count, right) in told_apart.iter_mut().zip([FILE_READ_DATA, FILE_WRITE_DATA]) {
            let gets = |token: &Token| token.gets(right, &object, Mapping::FILE);
            *count += u32::from(gets(&here) != gets(&there));
        }
    }
    assert!(told_apart[0] == 0 && told_apart[1] > 100, "{told_apart:?}");
}

#[test]
fn hide_is_stated_as_partial_exactly_while_another_temp_is_readable() {
    let (mut machine, _) = after_a_run(Tier::Elevated);
    let elsewhere = Wishes {
        workspace: machine.path("~/Documents"),
        ..Wishes::default()
    };
    let hides_all = |machine: &mut Machine| {
        machine.run();
        machine.claimed.as_ref().unwrap().hide == Level::Enforced
    };
    assert!(hides_all(&mut machine));
    machine.tier = Tier::Unelevated;
    machine.confine(&elsewhere).unwrap();
    machine.tier = Tier::Elevated;
    assert!(hides_all(&mut machine));
    machine.confine(&elsewhere).unwrap();
    assert!(!hides_all(&mut machine));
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
