//! Set-up and uninstall, with each call in turn failing or ending its process.

use std::collections::BTreeSet;

use penfold_model::Operation;
use penfold_wine::{Call, Fault, Rig};

use crate::*;

const NO_RESOURCES: u32 = 1450;

/// Every call with both faults, or else the first call of each function that changes the host,
/// with the two faults taking turns.
fn fault_points(calls: &[Call]) -> Vec<(usize, Fault)> {
    let faults = [Fault::Fail(NO_RESOURCES), Fault::Kill];
    if is_thorough() {
        return (0..calls.len())
            .flat_map(|at| faults.map(|fault| (at, fault)))
            .collect();
    }
    let mut seen = BTreeSet::new();
    let is_first_change =
        |(_, call): &(usize, &Call)| call.changes_the_host() && seen.insert(call.name.clone());
    let points = calls
        .iter()
        .enumerate()
        .filter(is_first_change)
        .map(|(at, _)| at);
    points.zip(faults.into_iter().cycle()).collect()
}

/// A run in between is refused, or has all of its guarantees.
#[track_caller]
fn assert_no_unconfined_run(rig: &Rig) {
    let run = probe(rig, "", "say started");
    rig.wait_until_idle();
    if run.code != 0 {
        return assert_refused(&run, 125, "`penfold ");
    }
    let token = rig.last_token();
    assert!(!rig.allows_connect(&token, "192.0.2.1:443"));
    assert!(!rig.allows(&token, Operation::Read, installed(rig, "passwords.dpapi")));
    assert!(!rig.allows(&token, Operation::Write, "../Documents/notes.txt"));
    assert!(rig.edit(|machine| machine.rights.values().any(|held| held.len() == 4)));
}

fn interrupt(rig: &Rig, subcommand: &str, at: usize, fault: Fault) {
    println!("{subcommand}: {fault:?} at call {at}");
    rig.at_call(at, fault);
    upkeep(rig, subcommand);
    rig.clear_faults();
    assert_no_unconfined_run(rig);
}

#[test]
fn setup_is_finished_by_a_rerun_from_wherever_it_stopped() {
    let Some(rig) = with_repository() else { return };
    let before = rig.snapshot();
    let calls = upkeep(&rig, "setup").success().calls.clone();
    for (at, fault) in fault_points(&calls) {
        upkeep(&rig, "uninstall").success();
        assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
        interrupt(&rig, "setup", at, fault);
        upkeep(&rig, "setup").success();
    }
}

#[test]
fn uninstall_is_finished_by_a_rerun_from_wherever_it_stopped() {
    let Some(rig) = with_repository() else { return };
    let before = rig.snapshot();
    let install = || {
        rig.set_up_for(TIER[1]);
        probe(&rig, "", "say started").success();
        rig.wait_until_idle();
    };
    install();
    let calls = upkeep(&rig, "uninstall").success().calls.clone();
    for (at, fault) in fault_points(&calls) {
        install();
        interrupt(&rig, "uninstall", at, fault);
        upkeep(&rig, "uninstall").success();
        assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
    }
}
