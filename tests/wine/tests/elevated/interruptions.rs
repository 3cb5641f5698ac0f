//! Set-up and uninstall, with each call in turn failing or ending its process.
//!
//! Most calls only read, so many faults leave the same state behind. Every fault is made, and what
//! follows one is tried once for each state.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use penfold_model::Operation;
use penfold_wine::{Call, Fault, Rig, Snapshot};

use crate::*;

const NO_RESOURCES: u32 = 1450;
/// Files that hold something random, or the time.
const NEVER_THE_SAME: [&str; 3] = ["passwords.dpapi", "progress.json", "penfold-runner.exe"];

/// `PENFOLD_THOROUGH=FIRST..END` tries only these.
fn calls_to_try() -> Option<Range<usize>> {
    let range = env::var("PENFOLD_THOROUGH").ok()?;
    let (first, end) = range.split_once("..")?;
    Some(first.parse().ok()?..end.parse().ok()?)
}

/// Every call with both faults, or else the first call of each function that changes the host,
/// with the two faults taking turns.
fn fault_points(calls: &[Call]) -> Vec<(usize, Fault)> {
    let faults = [Fault::Fail(NO_RESOURCES), Fault::Kill];
    if is_thorough() {
        let wanted = calls_to_try().unwrap_or(0..usize::MAX);
        return (0..calls.len())
            .filter(|at| wanted.contains(at))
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

/// The machine's state, in which the calls that set a password stand for the password.
fn state_after(rig: &Rig, calls: &[Call]) -> BTreeMap<String, String> {
    let mut state = rig.snapshot().0;
    let passwords: Vec<_> = rig.edit(|machine| {
        let accounts = machine.accounts.values();
        accounts.map(|it| format!("{:?}", it.password)).collect()
    });
    for (name, description) in &mut state {
        if NEVER_THE_SAME.iter().any(|file| name.ends_with(file)) {
            description.truncate(description.rfind('#').unwrap());
        }
        for password in &passwords {
            *description = description.replace(password, "");
        }
    }
    let sets = |call: &&Call| call.name == "NetUserSetInfo" && call.status == 0;
    let count = calls.iter().filter(sets).count();
    state.insert("changes to accounts".into(), count.to_string());
    state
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
    assert!(!rig.allows(&token, Operation::Read, "../.ssh/id_ed25519"));
    assert!(!rig.allows(&token, Operation::Write, "../Documents/notes.txt"));
    assert!(!rig.allows(&token, Operation::Write, ".git/hooks/pre-commit"));
    assert!(rig.edit(|machine| machine.rights.values().any(|held| held.len() == 4)));
}

/// Stops `program` at each of the first points, from the machine's present state, and then has
/// `finish` put things right. One failure does not end the search.
fn interrupt_everywhere(
    rig: &Rig,
    (program, arguments): (&str, &[&str]),
    count_points: fn(&[Call]) -> usize,
    finish: impl Fn(),
) {
    let start = rig.edit(|machine| machine.checkpoint());
    let attempt = |point: Option<(usize, Fault)>| {
        rig.edit(|machine| machine.restore(&start)).unwrap();
        rig.take_calls();
        point.inspect(|(at, fault)| rig.at_call(*at, *fault));
        let output = rig.run(rig.command(program).args(arguments));
        rig.wait_until_idle();
        rig.clear_faults();
        (output, rig.take_calls())
    };
    let (whole, calls) = attempt(None);
    whole.success();
    let points = fault_points(&calls[..count_points(&calls)]);
    let (mut states, mut failed) = (BTreeSet::new(), Vec::new());
    for &(at, fault) in &points {
        let point = format!("{}: {fault:?} at call {at}, {:?}", arguments[0], calls[at]);
        println!("{point}");
        let survived = catch_unwind(AssertUnwindSafe(|| {
            let (output, made) = attempt(Some((at, fault)));
            assert!(!output.stderr.contains("panicked"), "{}", output.stderr);
            if states.insert(state_after(rig, &made)) {
                assert_no_unconfined_run(rig);
                finish();
            }
        }));
        failed.extend(survived.err().map(|_| point));
    }
    let (faults, states) = (points.len(), states.len());
    println!("{}: {faults} faults left {states} states", arguments[0]);
    assert!(faults > 0 && failed.is_empty(), "{failed:#?}");
}

/// Set-up ends by starting the background process, and does not wait for it.
fn up_to_the_background(calls: &[Call]) -> usize {
    let starts_it = |call: &Call| call.name == "CreateProcessW";
    calls.iter().rposition(starts_it).unwrap() + 1
}

fn assert_works_and_uninstalls(rig: &Rig, before: &Snapshot) {
    probe(rig, "", "read ../Documents/notes.txt").success();
    upkeep(rig, "uninstall").success();
    assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn setup_is_finished_by_a_rerun_from_wherever_it_stopped() {
    let rig = with_repository();
    let before = rig.snapshot();
    interrupt_everywhere(&rig, ("penfold", &["setup"]), up_to_the_background, || {
        upkeep(&rig, "setup").success();
        assert_works_and_uninstalls(&rig, &before);
    });
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_background_work_is_finished_by_a_rerun_from_wherever_it_stopped() {
    let rig = with_repository();
    let before = rig.snapshot();
    let stock = rig.edit(|machine| machine.checkpoint());
    let first_call = up_to_the_background(&upkeep(&rig, "setup").calls);
    rig.edit(|machine| machine.restore(&stock)).unwrap();
    rig.at_call(first_call, Fault::Kill);
    upkeep(&rig, "setup").success();

    let store = rig.windows_path(state(&rig));
    let work = ("penfold-runner", &["--background", &store][..]);
    interrupt_everywhere(&rig, work, <[Call]>::len, || {
        rig.run(rig.command(work.0).args(work.1)).success();
        assert_works_and_uninstalls(&rig, &before);
    });
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn uninstall_is_finished_by_a_rerun_from_wherever_it_stopped() {
    let rig = with_repository();
    let before = rig.snapshot();
    rig.set_up_for(BACKEND[1]);
    probe(&rig, "", "say started").success();
    rig.wait_until_idle();
    interrupt_everywhere(&rig, ("penfold", &["uninstall"]), <[Call]>::len, || {
        upkeep(&rig, "uninstall").success();
        assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
    });
}
