//! A folder that one run locks keeps the next survey out, but not the next command.

use super::git::{repository, with_submodule};
use crate::harness::*;

/// Locks a folder, and demands that a later run which unlocks it again cannot take a step.
#[track_caller]
fn is_stopped_behind(scene: &Scene, folder: &str, step: &str) {
    let before = scene.snapshot();
    scene.chmod(folder, 0);
    for _ in 0..2 {
        let mut inside = scene.enter("");
        let _ = inside.tries(("set-mode", folder, "755"));
        inside.cannot(step);
        inside.leave();
        scene.chmod(folder, 0);
    }
    scene.chmod(folder, 0o755);
    scene.is_unchanged_since(&before, step);
    scene.outside().does(step);
}

#[apply(case)]
fn a_credential_file_behind_a_lock_stays_hidden(scene: &mut Scene) {
    scene.put("../home/.codex/auth.json", SECRET);
    scene.chmod("../home/.codex", 0);
    scene.cli("why read ~/.codex/auth.json").exits(1);
    scene.chmod("../home/.codex", 0o755);
    is_stopped_behind(scene, "../home/.codex", "read ../home/.codex/auth.json");
}

#[apply(case)]
fn a_submodule_behind_a_lock_stays_closed(scene: &mut Scene) {
    needs("protect");
    with_submodule(scene);
    scene.host_sh("git submodule deinit -q --all; rm -r .git/modules");
    scene.run("", "rm .gitmodules").ok();
    is_stopped_behind(scene, "deep/down/in", "write deep/down/in/lib/.git");
}

#[apply(case)]
fn a_linked_hook_behind_a_lock_stays_closed(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    scene.put("tools/git/hooks/check", "");
    scene.link("../../tools/git/hooks/check", ".git/hooks/pre-commit");
    is_stopped_behind(scene, "tools/git/hooks", "append .git/hooks/pre-commit");
}

#[apply(case)]
fn hooks_that_a_file_behind_a_lock_names_stay_closed(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    scene.put("settings/git", "[core]\nhooksPath = hooks\n");
    scene.put("hooks/pre-commit", "");
    scene.host("git config include.path ../settings/git");
    scene.probe("", "exit 0").ok();
    is_stopped_behind(scene, "settings", "append hooks/pre-commit");
}

#[apply(case)]
fn a_name_that_appears_behind_a_lock_is_reported(scene: &mut Scene) {
    let done = scene.probe("", "write .mcp.json + set-mode . 0");
    scene.chmod(".", 0o755);
    done.exits(0).mentions(&[".mcp.json", "appeared"]);
}
