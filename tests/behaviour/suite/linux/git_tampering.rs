//! What a run does to git's files does not weaken the next run's guards.

use super::git::{WRITE, repository, with_submodule};
use crate::harness::linux::needs_namespaces;
use crate::harness::*;

#[apply(case)]
fn a_deep_submodule_is_protected_by_default_even_after_gitmodules_is_emptied(scene: &mut Scene) {
    needs("protect");
    with_submodule(scene);
    scene.allows(
        "",
        &["append deep/down/in/lib/code", "truncate .gitmodules"],
    );
    scene.stops(
        "",
        &[
            "append deep/down/in/lib/.git",
            "rename deep/down deep/moved",
        ],
    );
}

#[apply(case)]
fn no_repository_can_be_planted_in_a_submodule_that_is_not_checked_out(scene: &mut Scene) {
    needs("protect");
    with_submodule(scene);
    scene.host_sh("git submodule deinit -q --all");
    scene.stops("", &["write deep/down/in/lib/.git/config"]);
}

#[apply(case)]
fn a_run_that_disguises_a_git_folder_does_not_open_its_hooks_for_the_next(scene: &mut Scene) {
    needs("protect");
    with_submodule(scene);
    let hooks = [".git", ".git/modules/deep/down/in/lib"].map(|up| format!("write {up}/hooks/new"));
    for disguise in ["write .git/modules/deep/HEAD", "remove .git/HEAD"] {
        scene.probe(WRITE, disguise).ok();
        scene.stops_in(&mut scene.enter(WRITE), &hooks);
    }
    scene.host((probe_path(), hooks.join(" + ")));
}

#[apply(case)]
fn a_submodule_that_is_not_checked_out_stays_closed_without_gitmodules(scene: &mut Scene) {
    needs("protect");
    with_submodule(scene);
    scene.host_sh("git clone -q . ../clone");
    let flags = "--workspace ../clone";
    scene.run(flags, "mv .gitmodules moved").ok();
    scene.stops(
        flags,
        &[("write", scene.path("../clone/deep/down/in/lib/.git"))],
    );
}

#[apply(case)]
fn a_repository_planted_where_a_submodule_is_missing_is_reported(scene: &mut Scene) {
    with_submodule(scene);
    scene.remove("deep");
    let done = scene.run("", "git init -q deep/down/in/lib");
    done.exits(0).mentions(&["lib/.git", "appeared"]);
}

#[apply(case)]
fn a_planted_git_does_not_open_the_hooks_of_the_repository_around_it(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    scene.put("web/hooks/pre-commit", "");
    scene.host("git config core.hooksPath web/hooks");
    scene.put("web/.git", "planted");
    scene.stops(
        "--workspace web",
        &[("append", scene.path("web/hooks/pre-commit"))],
    );
}

#[apply(case)]
fn locking_the_git_folder_does_not_open_its_hooks(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    scene.put("hooks/pre-commit", "");
    scene.host("git config core.hooksPath hooks");
    scene.probe(WRITE, "set-mode .git 0").ok();
    for _ in 0..2 {
        let done = scene.probe(WRITE, "say started + append hooks/pre-commit");
        assert!(!done.prints(&["started"]).status.success());
    }
    assert_eq!(scene.text("hooks/pre-commit"), "");
    scene.chmod(".git", 0o755);
    scene.host("git config --unset core.hooksPath");
    scene.allows(WRITE, &["append hooks/pre-commit"]);
}

#[apply(case)]
fn a_linked_worktree_disguised_as_a_submodule_keeps_its_pointer(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    scene.host("git worktree add -q ../tree");
    scene.put(".git/worktrees/tree/objects/x", "");
    scene.put(".git/worktrees/tree/config", "");
    scene.stops(WRITE, &["append .git/worktrees/tree/gitdir"]);
}

/// Copies a git folder to `other`, with a config that leaves `~/ran` at the next `git status`.
fn armed_copy(git_dir: &str) -> String {
    format!("cp -r {git_dir} other; git config -f other/config core.fsmonitor 'touch ~/ran; false'")
}

#[apply(case)]
fn a_planted_commondir_ends_the_command_and_is_moved_aside(scene: &mut Scene) {
    needs_namespaces();
    repository(scene);
    let script = format!(
        "{}; echo ../other >draft; mv draft .git/commondir; sleep 600",
        armed_copy(".git")
    );
    let done = scene.sh(WRITE, &script);
    assert!(
        !done
            .mentions(&[".git/commondir", "disarmed"])
            .status
            .success()
    );
    scene.host("git status");
    assert!(!scene.has("../home/ran"));
    scene.host_sh("mv .git/commondir.disarmed .git/commondir; git status; test -e ~/ran");
}

#[apply(case)]
fn planted_repositories_and_pointers_are_disarmed(scene: &mut Scene) {
    with_submodule(scene);
    scene.host("git worktree add -q ../tree");
    let status = "git status; git -C ../tree status";
    for (git_dir, plant) in [
        (".git", "echo $PWD/other >.git/worktrees/tree/commondir"),
        (
            ".git/modules/deep/down/in/lib",
            "git config -f other/config --unset core.worktree; echo gitdir: $PWD/other >deep/down/in/lib/.git",
        ),
        (
            "../lib/.git",
            "mkdir new; mv other new/.git; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),new",
        ),
    ] {
        let script = format!("rm -rf other; {}; {plant}", armed_copy(git_dir));
        scene.sh(WRITE, &script).exits(1).mentions(&["disarmed"]);
        scene.host_sh(status);
        assert!(!scene.has("../home/ran"), "{plant}");
    }
    scene.host_sh("mv new/.git/config.disarmed new/.git/config; git status; test -e ~/ran");
}

#[apply(case)]
fn a_workspace_that_is_made_a_bare_repository_is_reported(scene: &mut Scene) {
    repository(scene);
    scene.put("web/page", "");
    let done = scene.run("--workspace web", "git init -q --bare .");
    done.exits(0).mentions(&["web/HEAD", "appeared"]);
}

#[apply(case)]
fn the_hooks_of_the_repository_around_another_root_are_protected(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    scene.put("../lib/web/hooks/pre-commit", "");
    scene.host("git -C ../lib config core.hooksPath web/hooks");
    scene.stops(
        "--write ../lib/web",
        &["append ../lib/web/hooks/pre-commit"],
    );
}
