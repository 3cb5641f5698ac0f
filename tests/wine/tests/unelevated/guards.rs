//! Placeholders, and names that the host replaces during a run.

use std::fs;
use std::process::Command;

use penfold_model::Operation::{Create, Write};
use penfold_wine::{Fault, Rig};

use crate::{Session, changes_since, contents, eventually, exists, probe, with_repository};

#[test]
fn the_last_of_overlapping_runs_removes_a_placeholder() {
    let Some(rig) = with_repository() else { return };
    let flags = "--git-write --protect not/yet/there";
    let (first, mut second) = (Session::start(&rig, flags), Session::start(&rig, flags));
    first.end();
    for step in [
        "write .codex/new",
        "write not/yet/there/new",
        "append .git/commondir",
        "remove .git/commondir",
    ] {
        assert!(!second.can(step), "{step}");
    }
    assert_eq!(contents(&rig, ".git/commondir"), "./\n");
    second.end();
    for path in [
        ".codex",
        ".agents",
        "not",
        ".git/commondir",
        ".git/config.worktree",
    ] {
        assert!(!exists(&rig, path), "{path}");
    }
}

#[test]
fn the_next_run_removes_what_a_killed_one_left() {
    let Some(rig) = with_repository() else { return };
    Session::start(&rig, "").kill();
    assert!(exists(&rig, ".codex"));
    probe(&rig, "--mode read-only", "say started").success();
    assert!(!exists(&rig, ".codex"));
}

#[test]
fn the_next_run_removes_a_placeholder_that_was_made_and_never_marked() {
    let Some(rig) = with_repository() else { return };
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
fn a_placeholder_that_cannot_be_removed_now_is_not_taken_for_the_users() {
    const SHARING_VIOLATION: u32 = 32;
    let Some(rig) = with_repository() else { return };
    for call in ["DeleteFileW", "RemoveDirectoryW"] {
        let session = Session::start(&rig, "");
        rig.on_call(call, Fault::Fail(SHARING_VIOLATION));
        session.end();
        assert!(exists(&rig, ".codex"), "{call}");
        rig.clear_faults();
        probe(&rig, "", "say started").success();
        assert!(!exists(&rig, ".codex"), "{call}");
    }
}

#[test]
fn what_the_user_made_or_filled_is_kept() {
    let Some(rig) = with_repository() else { return };
    fs::create_dir(rig.workspace().join(".agents")).unwrap();
    let session = Session::start(&rig, "--git-write");
    rig.write(".codex/config.toml", "mine");
    rig.write(".git/config.worktree", "[core]\n");
    session.end();
    assert_eq!(contents(&rig, ".git/config.worktree"), "[core]\n");
    assert!(!exists(&rig, ".codex/.gitignore"));
    fs::remove_file(rig.workspace().join(".codex/config.toml")).unwrap();
    probe(&rig, "", "say started").success();
    assert!(exists(&rig, ".agents") && exists(&rig, ".codex"));
}

#[test]
fn git_neither_lists_nor_cleans_a_placeholder() {
    let Some(rig) = Rig::start() else { return };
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
    let before = rig.snapshot();
    assert_eq!(git(&["status", "--porcelain"]), "?? stray\n");
    assert_eq!(git(&["clean", "-fd"]), "Removing stray\n");
    assert_eq!(changes_since(&rig, &before).len(), 1);
    session.end();
}

#[test]
fn a_name_that_the_host_replaces_is_guarded_again() {
    let Some(rig) = with_repository() else { return };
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
