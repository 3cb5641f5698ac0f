//! The journal, interrupted walks, and undoing.

use std::fs;
use std::path::PathBuf;

use penfold_model::Operation::Write;
use penfold_model::stock;
use penfold_wine::{Call, Fault, Rig};

use crate::{
    SYNTHETIC, Session, assert_refused, changes_since, is_thorough, probe, state, with_repository,
};

const FLAGS: &str = "--write ../Documents --protect src/deep/er";

/// A repository with ACLs that a careless edit would disturb.
fn with_odd_acls() -> Rig {
    let rig = with_repository();
    let (ann, bob) = (stock::ANN, stock::BOB);
    rig.write("src/deep/er/file", "old");
    rig.write(".git/private/file", "old");
    rig.set_descriptor(
        "src",
        &format!("D:(A;;0x1;;;{bob})(D;OICI;0x2;;;{bob})(A;OICIIO;0x10000000;;;CO)"),
    );
    rig.set_descriptor(
        ".git/private",
        &format!("D:P(D;;0x10000;;;{bob})(A;OICI;0x1f01ff;;;{ann})"),
    );
    rig
}

fn records(rig: &Rig) -> Vec<PathBuf> {
    let files = fs::read_dir(state(rig).join("journal"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|file| {
            file.extension()
                .is_some_and(|extension| extension == "json")
        })
        .collect()
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn forget_and_uninstall_leave_each_acl_as_it_was() {
    let rig = with_odd_acls();
    let before = rig.snapshot();
    for undo in [&["forget", "."][..], &["uninstall"]] {
        probe(&rig, FLAGS, "say started").success();
        probe(&rig, "--git-write", "say started").success();
        rig.penfold(&["repair"]);
        let listed = rig.penfold(&["status"]).stdout;
        for path in [r"\Documents", r"\project\.git\hooks", r"\project\src\deep"] {
            assert!(listed.contains(path), "{path} in {listed}");
        }
        rig.penfold(undo).success();
        assert_eq!(changes_since(&rig, &before), [""; 0]);
    }
    assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn forget_spares_what_another_workspace_needs() {
    let rig = with_repository();
    probe(&rig, "--write ../Documents", "say started").success();
    let outer = rig.last_token();
    probe(&rig, "--workspace src --write ../Documents", "say started").success();
    let inner = rig.last_token();
    rig.penfold(&["forget", "src"]).success();
    assert!(!rig.allows(&inner, Write, "src/main.rs"));
    assert!(
        rig.allows(&outer, Write, "src/main.rs")
            && rig.allows(&outer, Write, "../Documents/notes.txt")
    );
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn forget_leaves_another_workspaces_guard_on_a_file_that_is_linked_from_there() {
    let rig = with_repository();
    let before = rig.snapshot();
    probe(&rig, "", "say started").success();
    let at = |path| rig.workspace().join(path);
    fs::hard_link(at(".git/objects/1"), at("src/cloned")).unwrap();
    probe(&rig, "--workspace src", "say started").success();
    rig.penfold(&["forget", "src"]).success();
    probe(&rig, "", "append src/main.rs").success();
    assert!(!rig.allows(&rig.last_token(), Write, ".git/objects/1"));
    rig.penfold(&["uninstall"]).success();
    fs::remove_file(at("src/cloned")).unwrap();
    let changes = changes_since(&rig, &before);
    assert!(!changes.concat().contains(SYNTHETIC), "{changes:?}");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn forget_refuses_to_take_the_guards_of_a_live_run() {
    let rig = with_repository();
    let mut session = Session::start(&rig, "");
    assert_refused(&rig.penfold(&["forget", ".git"]), 125, "a run is using it");
    assert!(!session.can("append .git/config"));
    session.end();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_moved_workspace_is_forgotten_at_its_new_path() {
    let rig = with_repository();
    probe(&rig, "--workspace src", "say started").success();
    fs::rename(rig.workspace().join("src"), rig.workspace().join("moved")).unwrap();
    rig.penfold(&["forget", "moved"]).success();
    assert!(
        !rig.descriptor("moved/main.rs")
            .to_string()
            .contains(SYNTHETIC)
    );
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_journal_that_is_zeroed_cut_short_or_missing_is_rebuilt() {
    let damages: [fn(&PathBuf); 3] = [
        |file| fs::write(file, vec![0; fs::read(file).unwrap().len()]).unwrap(),
        |file| fs::write(file, &fs::read(file).unwrap()[..40]).unwrap(),
        |file| fs::remove_file(file).unwrap(),
    ];
    let rig = with_odd_acls();
    let before = rig.snapshot();
    for (damage, mender) in damages.into_iter().zip(["run", "repair", "uninstall"]) {
        probe(&rig, FLAGS, "say started").success();
        records(&rig).iter().for_each(damage);
        assert!(
            rig.penfold(&["status"])
                .stdout
                .contains("not in the journal")
        );
        match mender {
            "run" => probe(&rig, FLAGS, "say started"),
            other => rig.penfold(&[other]),
        };
        let listed = rig.penfold(&["status"]).stdout;
        assert!(!listed.contains("journal"), "after {mender}: {listed}");
    }
    assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_journal_of_a_later_release_is_left_alone() {
    let rig = Rig::start();
    probe(&rig, "", "say started").success();
    records(&rig)
        .iter()
        .for_each(|file| fs::write(file, r#"{"version":2}"#).unwrap());
    assert_refused(&probe(&rig, "", "say started"), 125, "newer penfold");
}

/// The places and the ways in which a first run is stopped, and whether another run follows.
fn interruptions(calls: &[Call]) -> Vec<(usize, Fault, bool)> {
    if is_thorough() {
        let at = |number: usize| {
            let again = number.is_multiple_of(2);
            [
                (number, Fault::Kill, again),
                (number, Fault::Fail(1450), !again),
            ]
        };
        return (0..calls.len()).rev().flat_map(at).collect();
    }
    let changes = (0..calls.len()).filter(|number| calls[*number].changes_the_host());
    let alternating = |(round, number)| (number, Fault::Kill, round % 2 == 0);
    changes.enumerate().map(alternating).collect()
}

#[track_caller]
fn assert_confines(rig: &Rig, case: &str) {
    let files = [
        "src/main.rs",
        "../Documents/notes.txt",
        "src/deep/er/file",
        ".git/refs/heads/main",
    ];
    let writable = files.map(|file| rig.allows(&rig.last_token(), Write, file));
    assert_eq!(writable, [true, true, false, false], "{case}");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_first_run_that_is_stopped_at_any_change_can_be_finished_or_undone() {
    let rig = with_odd_acls();
    let before = rig.snapshot();
    let calls = probe(&rig, FLAGS, "say started").success().calls.clone();
    rig.penfold(&["uninstall"]).success();
    for (number, fault, runs_again) in interruptions(&calls) {
        let case = format!("{fault:?} at {number}, {:?}", calls[number]);
        println!("{case}");
        rig.at_call(number, fault);
        let stopped = probe(&rig, FLAGS, "say started");
        rig.clear_faults();
        if !stopped.stdout.is_empty() {
            assert_confines(&rig, &case);
        }
        if runs_again {
            probe(&rig, FLAGS, "say started").success();
            assert_confines(&rig, &case);
        }
        rig.penfold(&["uninstall"]).success();
        assert_eq!(before.differences(&rig.snapshot()), [""; 0], "{case}");
    }
}
