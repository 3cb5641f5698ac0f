//! Placeholders, and names that the host replaces during a run.

use std::fs;
use std::process::Command;

use penfold_model::Operation::{Create, Write};
use penfold_wine::{Fault, Rig};

use crate::{Session, contents, eventually, exists, probe, with_repository};

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_last_of_overlapping_runs_removes_a_placeholder() {
    let rig = with_repository();
    let flags = "--git-write --protect not/yet/there";
    let (first, mut second) = (Session::start(&rig, flags), Session::start(&rig, flags));
    first.end();
    for step in [
        "write .codex/new",
        "write not/yet/there/new",
        "append .git/config.worktree",
        "remove .git/config.worktree",
    ] {
        assert!(!second.can(step), "{step}");
    }
    assert!(!exists(&rig, ".git/commondir"));
    second.end();
    for path in [".codex", ".agents", "not", ".git/config.worktree"] {
        assert!(!exists(&rig, path), "{path}");
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_commondir_that_appears_ends_the_run_and_is_moved_aside() {
    let rig = with_repository();
    let steps = "say ran + write .git/commondir .. + sleep 100000 + say survived";
    let output = probe(&rig, "--git-write", steps);
    assert_eq!((output.code, &*output.stdout), (1, "ran\n"));
    assert!(
        output.stderr.contains("the run was ended"),
        "{}",
        output.stderr
    );
    assert!(!exists(&rig, ".git/commondir"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_next_run_removes_what_a_killed_one_left() {
    let rig = with_repository();
    Session::start(&rig, "").kill();
    assert!(exists(&rig, ".codex"));
    probe(&rig, "--mode read-only", "say started").success();
    assert!(!exists(&rig, ".codex"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_next_run_removes_a_placeholder_that_was_made_and_never_marked() {
    let rig = with_repository();
    probe(&rig, "", "say started").success();
    rig.on_call("NtSetSecurityObject", Fault::Kill);
    assert_eq!(probe(&rig, "", "say started").stdout, "");
    assert!(exists(&rig, ".agents") && !exists(&rig, ".codex"));
    rig.clear_faults();
    rig.write(".codex/config.toml", "mine");
    probe(&rig, "", "say started").success();
    assert!(!exists(&rig, ".agents"));
    assert_eq!(contents(&rig, ".codex/config.toml"), "mine");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_placeholder_that_cannot_be_removed_now_is_not_taken_for_the_users() {
    const SHARING_VIOLATION: u32 = 32;
    let rig = with_repository();
    for (call, path) in [
        ("DeleteFileW", ".git/config.worktree"),
        ("RemoveDirectoryW", ".codex"),
    ] {
        let session = Session::start(&rig, "--git-write");
        rig.on_call(call, Fault::Fail(SHARING_VIOLATION));
        session.end();
        assert!(exists(&rig, path), "{call}");
        rig.clear_faults();
        probe(&rig, "", "say started").success();
        assert!(!exists(&rig, path), "{call}");
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn what_the_user_made_or_filled_is_kept() {
    let rig = with_repository();
    fs::create_dir(rig.workspace().join(".agents")).unwrap();
    let session = Session::start(&rig, "--git-write");
    rig.write(".codex/config.toml", "mine");
    rig.write(".git/config.worktree", "[core]\n");
    session.end();
    assert_eq!(contents(&rig, ".git/config.worktree"), "[core]\n");
    fs::remove_file(rig.workspace().join(".codex/config.toml")).unwrap();
    probe(&rig, "", "say started").success();
    assert!(exists(&rig, ".agents") && exists(&rig, ".codex"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_placeholder_is_an_empty_folder_that_git_does_not_list() {
    let rig = Rig::start();
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command
            .args(arguments)
            .current_dir(rig.workspace())
            .env("HOME", rig.home());
        let output = command.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["init", "--quiet"]);
    rig.write("stray", "");
    let session = Session::start(&rig, "--git-write");
    assert_eq!(
        fs::read_dir(rig.workspace().join(".codex"))
            .unwrap()
            .count(),
        0
    );
    assert_eq!(git(&["status", "--porcelain", "--ignored"]), "?? stray\n");
    session.end();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn what_the_first_release_put_into_placeholders_does_not_keep_them() {
    let rig = with_repository();
    Session::start(&rig, "--git-write").kill();
    let ignore_file = "# Penfold removes this when the run ends.\n/.gitignore\n";
    rig.write(".codex/.gitignore", ignore_file);
    rig.write(".git/config.worktree", "./\n");
    rig.write(".agents/.gitignore", "mine");
    let status = rig.penfold(&["status"]).stdout;
    assert!(
        status.contains("a placeholder that a killed run left"),
        "{status}"
    );
    probe(&rig, "", "say started").success();
    assert!(!exists(&rig, ".codex") && !exists(&rig, ".git/config.worktree"));
    assert_eq!(contents(&rig, ".agents/.gitignore"), "mine");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_full_disk_does_not_stop_a_run_and_its_placeholders_come_once_there_is_room() {
    const DISK_FULL: u32 = 112;
    let rig = with_repository();
    probe(&rig, "", "say started").success();
    rig.on_call("CreateDirectoryW", Fault::Fail(DISK_FULL));
    let full = probe(&rig, "", "remove src/main.rs");
    assert!(full.success().stderr.contains("too full for placeholders"));
    assert!(!exists(&rig, "src/main.rs"));

    let session = Session::start(&rig, "");
    assert!(!exists(&rig, ".codex"));
    rig.clear_faults();
    let token = rig.last_token();
    eventually(|| exists(&rig, ".codex") && !rig.allows(&token, Create, ".codex"));
    session.end();
    assert!(!exists(&rig, ".codex"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_name_that_the_host_replaces_is_guarded_again() {
    let rig = with_repository();
    rig.write(".vscode/tasks.json", "old");
    rig.write(".codex/config.toml", "old");
    let mut session = Session::start(&rig, "--git-write");
    let (token, at) = (rig.last_token(), |path| rig.workspace().join(path));
    for (draft, path) in [("draft", ".mcp.json"), (".git/config.lock", ".git/config")] {
        rig.write(draft, "[new]");
        assert!(rig.allows(&token, Write, draft));
        fs::rename(at(draft), at(path)).unwrap();
        eventually(|| !rig.allows(&token, Write, path));
    }
    rig.write("draft/deep/tasks.json", "new");
    fs::rename(at(".vscode"), at("old"))
        .and_then(|()| fs::rename(at("draft"), at(".vscode")))
        .unwrap();
    eventually(|| !rig.allows(&token, Write, ".vscode/deep/tasks.json"));
    fs::rename(at(".codex"), at("gone")).unwrap();
    eventually(|| exists(&rig, ".codex") && !rig.allows(&token, Create, ".codex"));
    assert!(session.can("append src/main.rs") && !session.can("append .mcp.json"));
    session.end();
}
