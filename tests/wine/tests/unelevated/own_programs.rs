//! A run cannot change the executables that confine the next.

use std::fs;
use std::os::unix::fs::symlink;

use penfold_wine::Rig;

use crate::{BACKEND, Session, assert_refused, penfold, probe, words};

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn their_folder_is_protected_inside_a_root() {
    let rig = Rig::start();
    let mut session = Session::start(&rig, "--write ../.cargo");
    assert!(session.can("write ../.cargo/new"));
    for step in [
        "append ../.cargo/bin/penfold-provision.exe",
        "append ../.cargo/bin/penfold-runner.exe",
        "write ../.cargo/bin/userenv.dll",
    ] {
        assert!(!session.can(step), "{step}");
    }
    session.end();
    let question = words("--write ../.cargo write ../.cargo/bin/penfold-runner.exe");
    let answer = penfold(&rig, "why", &question);
    assert_eq!(answer.code, 1);
    assert!(!answer.stdout.contains("--write"), "{}", answer.stdout);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_root_that_is_their_folder_or_one_of_them_is_planned_and_not_run() {
    let rig = Rig::start();
    let before = rig.snapshot();
    for flags in [
        "--workspace ../.cargo/bin",
        "--write ../.cargo --write ../.cargo/bin",
        "--write ../.cargo/bin/penfold-provision.exe",
    ] {
        penfold(&rig, "plan", &words(flags)).success();
        assert_refused(&probe(&rig, flags, "say started"), 125, "own programs");
    }
    assert_eq!(crate::changes_since(&rig, &before), [""; 0]);
    let reading = "--mode read-only --workspace ../.cargo/bin";
    probe(&rig, reading, "say started").success();
    rig.write("../.cargo/bin/project/file", "");
    probe(&rig, "--workspace ../.cargo/bin/project", "append file").success();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn they_are_found_when_penfold_is_started_through_a_link() {
    let rig = Rig::start();
    fs::create_dir(rig.home().join("links")).unwrap();
    let link = rig.home().join("links/bin");
    symlink(rig.programs(), &link).unwrap();
    let mut command = rig.wine(&rig.windows_path(link.join("penfold.exe")));
    let steps = "--write ../.cargo -- probe say started + write ../.cargo/bin/userenv.dll";
    let run = rig.run(command.arg("run").args(BACKEND).args(words(steps)));
    assert_eq!((run.code, run.stdout.trim()), (1, "started"));
}
