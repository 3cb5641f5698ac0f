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

fn make_repository(rig: &Rig, folder: &str) {
    rig.write(format!("{folder}/.git/HEAD"), "ref: refs/heads/main\n");
    for part in ["objects", "refs"] {
        fs::create_dir(rig.workspace().join(folder).join(".git").join(part)).unwrap();
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_second_run_costs_as_much_with_50_000_files_as_with_one() {
    let rig = Rig::start();
    make_repository(&rig, "small");
    rig.write("small/file", "");
    make_repository(&rig, "large");
    (0..50_000).for_each(|number| rig.write(format!("large/a/b/{}/{number}", number % 100), ""));
    let first = probe(&rig, "--workspace large", "say started");
    let writes = first.success().count("NtSetSecurityObject");
    assert!((50_000..50_200).contains(&writes), "{writes}");

    let large = counts(&second_run(&rig, "--workspace large"));
    let [acl_calls, writes, listings] = counts(&second_run(&rig, "--workspace small"));
    // The survey lists `a`, where a repository could lie.
    assert_eq!(large, [acl_calls, writes, listings + 1]);
}

/// Scaffolding tools need an empty folder to stay empty, so it gets no placeholder.
#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn an_empty_folder_costs_less_only_by_its_placeholders() {
    const PLACEHOLDERS: usize = [".git", ".codex", ".agents"].len();
    let rig = Rig::start();
    let [acl_calls, writes, _] = counts(&second_run(&rig, ""));
    assert_eq!(writes, 0);
    rig.write("file", "");
    // Each ACL is read, written, read back, and read again before the placeholder is removed.
    let expected = [acl_calls + 4 * PLACEHOLDERS, PLACEHOLDERS];
    assert_eq!(counts(&second_run(&rig, ""))[..2], expected);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn remembered_roots_are_not_in_the_token_and_cost_nothing() {
    let rig = Rig::start();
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
