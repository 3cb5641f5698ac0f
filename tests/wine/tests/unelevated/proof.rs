//! The programs as users get them, which run nothing where the sandbox is not seen to hold.

use std::fs;

use penfold_wine::{Build, Output, Rig};

use crate::{SYNTHETIC, assert_refused, exists, penfold, probe, state, words};

fn run(rig: &Rig) -> Output {
    probe(rig, "", "write ran")
}

#[test]
fn under_plain_wine_nothing_runs_but_plan_and_why_work() {
    let Some(rig) = Rig::with(Build::Shipped) else {
        return;
    };
    let program = Build::Shipped
        .programs()
        .iter()
        .find(|program| program.name == "penfold.exe");
    rig.write(rig.programs().join("penfold.exe"), &program.unwrap().image);
    assert_refused(&run(&rig), 125, "Wine");
    assert!(!exists(&rig, "ran"));
    penfold(&rig, "plan", &[]).success();
    penfold(&rig, "why", &words("write new")).success();
    assert_eq!(penfold(&rig, "why", &words("write ../new")).code, 1);
}

/// Every token and ACL reads back as it should, and still Wine's cmd is not confined.
#[test]
fn a_canary_that_gets_through_stops_the_run() {
    let Some(rig) = Rig::with(Build::Shipped) else {
        return;
    };
    for _ in 0..2 {
        let output = run(&rig);
        assert_eq!(output.code, 125);
        assert!(
            output
                .stderr
                .contains("a command could create a file outside"),
            "{}",
            output.stderr
        );
    }
    assert!(!exists(&rig, "ran") && !rig.descriptor("").to_string().contains(SYNTHETIC));
    let left = fs::read_dir(state(&rig).join("proof"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(left.collect::<Vec<_>>(), ["lock"]);
}

#[test]
fn check_finds_that_each_claim_holds() {
    let Some(rig) = Rig::start() else { return };
    penfold(&rig, "check", &[]).success();
}
