//! Folders with an ACL of their own, as Python's `mkdtemp` makes them.

use penfold_model::Operation::{Delete, Write};
use penfold_wine::{Fault, Rig};

use crate::*;

fn make_private(rig: &Rig, flags: &str, folders: &str) -> Output {
    penfold(
        rig,
        "run",
        &words(&format!("{flags} -- helper private {folders}")),
    )
}

/// Kills a run that has made the private folder `made`, with a file in it.
fn leave_one_by_a_kill(rig: &Rig) {
    let mut session = Session::start(rig, "");
    assert!(session.can("mkdir made") && session.can("write made/file"));
    rig.set_descriptor("made", penfold_model::trial::PRIVATE);
    session.kill();
    rig.wait_until_idle();
}

/// Runs a command that makes a private folder, and fails every logon from then on.
fn make_one_and_fail_logons(rig: &Rig, folder: &str) -> Output {
    let line = format!("helper private {folder} & helper wait");
    std::thread::scope(|scope| {
        let run = scope.spawn(|| penfold(rig, "run", &["-c", &line]));
        eventually(|| exists(rig, "started"));
        rig.on_call(LOGON, Fault::Fail(1450));
        rig.write("finish", "");
        run.join().unwrap()
    })
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn one_can_be_made_in_any_root_and_is_like_any_other_after_the_run() {
    let rig = with_helper();
    let temp = probe(&rig, "", "variable TEMP")
        .stdout
        .trim_end()
        .to_owned();
    let run = make_private(&rig, "", &format!(r".pytest_cache {temp}\pytest-of-ann"));
    assert_eq!((run.success().count(LOGON), &*run.stderr), (2, ""));
    for operation in [Write, Delete] {
        assert!(rig.works(&rig.user_token(), operation, ".pytest_cache/file"));
    }
    let steps = format!(r"append .pytest_cache/file + append {temp}\pytest-of-ann\file");
    assert_eq!(probe(&rig, "--net", &steps).success().count(LOGON), 1);
    let reader = probe(
        &rig,
        "--mode read-only",
        "say ran + append .pytest_cache/file",
    );
    assert_eq!((reader.code, &*reader.stdout), (1, "ran\n"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn none_can_be_made_where_nothing_else_can() {
    let rig = with_helper();
    for (flags, folder) in [("", r".git\new"), ("--mode read-only", "new")] {
        let run = make_private(&rig, flags, folder);
        assert!(run.stderr.contains("folder: error 5"), "{}", run.stderr);
    }
    make_private(&rig, "--git-write", r".git\new").success();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn one_that_cannot_be_handed_back_is_reported_and_repair_settles_it() {
    let rig = with_helper();
    leave_one_by_a_kill(&rig);

    let run = make_one_and_fail_logons(&rig, "other");
    let notice =
        "other: its ACL cannot be read or mended; if a command made it, run `penfold repair`";
    assert!(run.success().stderr.contains(notice), "{}", run.stderr);
    rig.clear_faults();

    upkeep(&rig, "repair").success();
    probe(&rig, "--mode read-only", "say ran").success();
    for file in ["made/file", "other/file"] {
        assert!(rig.works(&rig.user_token(), Write, file));
        assert!(!rig.allows(&rig.last_token(), Write, file));
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn one_whose_hand_back_failed_is_settled_by_the_next_run_that_could_write_it() {
    let rig = with_helper();
    make_one_and_fail_logons(&rig, "made").success();
    rig.clear_faults();
    let reader = probe(&rig, "--mode read-only", "say ran + append made/file");
    assert_eq!((reader.code, &*reader.stdout), (1, "ran\n"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn forget_keeps_the_way_to_one_that_cannot_be_handed_back() {
    let rig = set_up();
    leave_one_by_a_kill(&rig);
    rig.on_call(LOGON, Fault::Fail(1450));
    assert_failed(&upkeep(&rig, "forget ."), "made is closed to you");
    rig.clear_faults();
    upkeep(&rig, "forget .").success();
    assert!(rig.works(&rig.user_token(), Write, "made/file"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn uninstall_names_one_that_cannot_be_handed_back_and_goes_on() {
    let rig = set_up();
    leave_one_by_a_kill(&rig);
    rig.on_call(LOGON, Fault::Fail(1385));
    let listing = upkeep(&rig, "uninstall").stdout;
    assert!(
        listing.contains("made") && listing.contains("takeown"),
        "{listing}"
    );
    assert!(rig.edit(|machine| !machine.accounts.keys().any(|it| it.starts_with("Penfold"))));
}
