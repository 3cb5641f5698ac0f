//! The rig itself: a test that passes on it means something only if these do.

#![cfg(test)]
#![cfg(target_os = "linux")]

use penfold_wine::{Fault, Output, Rig, Who};

fn start() -> Rig {
    let rig = Rig::without_programs();
    rig.compile("tests/careless.c");
    rig
}

fn run(rig: &Rig, part: &str) -> Output {
    rig.run(rig.command("careless").arg(part))
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn accounts_need_elevation_and_outlast_their_process() {
    let rig = start();
    let before = rig.snapshot();
    assert_eq!(run(&rig, "accounts").stdout, "5 5 ");
    assert_eq!(rig.snapshot(), before);
    rig.sign_in(Who::ElevatedUser);
    let added = run(&rig, "accounts");
    assert_eq!(added.stdout, "0 0 ");
    assert!(added.calls.iter().all(|call| call.changes_the_host()));
    assert!(!format!("{:?}", added.calls).contains("passw0rd"));
    assert_eq!(before.differences(&rig.snapshot()).len(), 2);
    assert_eq!(run(&rig, "accounts").stdout, "2224 2224 ");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_call_that_is_made_to_fail_has_no_effect() {
    let rig = start();
    rig.sign_in(Who::ElevatedUser);
    rig.at_call(0, Fault::Fail(8));
    assert_eq!(run(&rig, "accounts").stdout, "8 0 ");
    assert_eq!(run(&rig, "accounts").stdout, "0 2224 ");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_process_can_be_killed_at_a_call() {
    let rig = start();
    rig.sign_in(Who::ElevatedUser);
    rig.at_call(1, Fault::Kill);
    assert_eq!(run(&rig, "accounts").stdout, "0 ");
    assert_eq!(run(&rig, "accounts").stdout, "2224 0 ");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn arguments_that_the_documentation_forbids_are_caught() {
    let rig = start();
    rig.sign_in(Who::ElevatedUser);
    let output = rig.command("careless").arg("misuse").output().unwrap();
    assert_eq!(output.stdout, b"0 87 87 87 ");
    let complaints = rig.take_misuses();
    assert_eq!(complaints.len(), 3);
    for (complaint, rule) in
        complaints
            .iter()
            .zip(["TOKEN_DUPLICATE", "Attributes == 0", "UF_SCRIPT"])
    {
        assert!(complaint.contains(rule), "{complaint}");
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn wines_own_cmd_is_held_to_the_acls() {
    let rig = start();
    let outside = rig.drive().join("Users/bob/outside");
    run(&rig, "cmd").success();
    assert!(rig.workspace().join("inside").exists());
    assert!(!outside.exists());
    rig.sign_in(Who::OtherAdministrator);
    run(&rig, "cmd").success();
    assert!(outside.exists());
}
