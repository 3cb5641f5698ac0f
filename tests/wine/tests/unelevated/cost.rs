//! What a run costs, counted in calls.

use std::fs;

use penfold_wine::{Output, Rig};

use crate::{probe, state};

fn second_run(rig: &Rig, flags: &str) -> Output {
    probe(rig, flags, "say started").success();
    probe(rig, flags, "say started").success().clone()
}

fn counts(output: &Output) -> [usize; 3] {
    [
        output.acl_calls(),
        output.count("NtSetSecurityObject"),
        output.listed_folders,
    ]
}

/// One file, because an empty workspace has no stand-ins to pay for.
#[test]
fn a_second_run_costs_as_much_with_50_000_files_as_with_one() {
    let Some(rig) = Rig::start() else { return };
    rig.write("small/a/b/0/file", "");
    (0..50_000).for_each(|number| rig.write(format!("large/a/b/{}/{number}", number % 100), ""));
    let first = probe(&rig, "--workspace large", "say started");
    let writes = first.success().count("NtSetSecurityObject");
    assert!((50_000..50_200).contains(&writes), "{writes}");
    assert_eq!(
        counts(&second_run(&rig, "--workspace large")),
        counts(&second_run(&rig, "--workspace small"))
    );
}

#[test]
fn a_second_run_in_an_empty_workspace_changes_no_acl() {
    let Some(rig) = Rig::start() else { return };
    assert_eq!(second_run(&rig, "").count("NtSetSecurityObject"), 0);
}

#[test]
fn remembered_roots_are_not_in_the_token_and_cost_nothing() {
    let Some(rig) = Rig::start() else { return };
    let alone = second_run(&rig, "");
    let token = rig.last_token();
    let roots = (0..700).map(|number| format!("../Documents/{number}"));
    let flags: String = roots
        .inspect(|root| rig.write(format!("{root}/file"), ""))
        .map(|root| format!("--write {root} "))
        .collect();
    probe(&rig, &flags, "append ../Documents/699/file").success();
    assert!(fs::read_dir(state(&rig).join("journal")).unwrap().count() > 700);

    assert_eq!(counts(&second_run(&rig, "")), counts(&alone));
    assert_eq!(rig.last_token(), token);
    // Everyone, the logon SID, the workspace, temp, caches, and the SID of the run's own objects.
    assert_eq!(token.restricting_sids().len(), 6);
}
