//! What git may not simply write: protected files, files above the workspace, and placeholders.

use std::path::Path;

use super::git::{WRITE, repository};
use crate::harness::*;

/// `main` holds 1 in each file, and `feat` holds 2.
fn with_branches(scene: &Scene, files: &str) {
    repository(scene);
    scene.host_sh(&format!(
        "mkdir .vscode part; echo 1 | tee {files} part/p; git add .; git commit -qm main
         git switch -qc feat; echo 2 | tee {files} part/p; git commit -qam feat; git switch -q main"
    ));
}

#[apply(case)]
fn a_run_cannot_pass_its_own_text_off_as_a_checkout(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".vscode/s");
    let plant =
        "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.vscode/s
        git commit -qm planted";
    let checkout = "git checkout -f HEAD -- .vscode/s";
    for script in [
        &format!("{plant}; {checkout}"),
        checkout,
        "echo planted >.vscode/s",
        "chmod +x .vscode/s",
        "rm -r .vscode/s",
        "git rm -qf .vscode/s; git commit -qm gone",
    ] {
        scene
            .sh(WRITE, script)
            .exits(1)
            .mentions(&["held back", ".vscode/s"]);
        assert_eq!(
            scene.host_sh("test ! -x .vscode/s; cat .vscode/*"),
            "1",
            "{script}"
        );
    }
    for name in [".vscode/new", ".codex/new"] {
        scene.run(WRITE, ("touch", name)).exits(1).mentions(&[name]);
        assert!(!scene.has(name));
    }
    scene
        .run(WRITE, "mkfifo .vscode/pipe")
        .exits(1)
        .mentions(&[".vscode/pipe"]);
    scene.run(WRITE, "git checkout feat -- .vscode/s").ok();
    assert_eq!(scene.text(".vscode/s"), "2\n");
}

#[apply(case)]
fn nothing_staged_reaches_the_host_while_the_command_runs(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".vscode/s");
    let mut inside = scene.enter(WRITE);
    inside.does("append .vscode/s");
    assert_eq!(scene.text(".vscode/s"), "1\n");
    scene.put(".vscode/s", "the user's edit");
    inside.process.finish().exits(1).mentions(&[".vscode/s"]);
    assert_eq!(scene.text(".vscode/s"), "the user's edit");
}

#[apply(case)]
fn the_users_edit_of_a_protected_file_survives_a_stash(scene: &mut Scene) {
    with_branches(scene, ".vscode/s");
    scene.put(".vscode/s", "edit");
    scene.run(WRITE, "git stash -q").ok();
    assert_eq!(scene.text(".vscode/s"), "1\n");
    scene.run(WRITE, "git stash pop -q").ok();
    assert_eq!(scene.text(".vscode/s"), "edit");
}

#[apply(case)]
fn a_killed_runs_checkout_is_finished_by_the_next(scene: &mut Scene) {
    with_branches(scene, ".vscode/s");
    let script = ["sh", "-ec", "git switch -q feat; echo ready; read line"];
    let mut running = Running::start(&mut scene.penfold(("run", WRITE, "--", script)));
    running.expect("ready\n");
    running.kill();
    eventually("the run has ended", || !scene.has(".git/config.worktree"));
    assert_eq!(scene.sh(WRITE, "git status -s; cat .vscode/s").ok(), "2");
}

#[apply(case)]
fn a_single_protected_file_follows_a_checkout_and_nothing_else(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".mcp.json");
    scene.host_sh(
        "git switch -qc bare; git rm -q .mcp.json; git commit -qm bare; git switch -q main",
    );
    for script in [
        "echo planted >.mcp.json",
        "git rm -q .mcp.json",
        "rm .mcp.json",
    ] {
        scene.sh(WRITE, script).exits(1).mentions(&[".mcp.json"]);
        assert_eq!(scene.text(".mcp.json"), "1\n");
        scene.host("git reset -q");
    }
    let script =
        "git diff-index --quiet HEAD; git merge -q feat; echo x >file; git commit -qam work";
    scene.host("git update-index -q --refresh");
    assert_eq!(scene.sh(WRITE, script).exits(0).stderr, "");
    assert_eq!(scene.host_sh("git status -s; cat .mcp.json"), "2");
    scene.run(WRITE, "git switch -q bare").ok();
    assert!(!scene.has(".mcp.json"));
}

#[apply(case)]
fn a_switch_is_finished_in_a_file_that_a_flag_protects(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, "file");
    scene
        .run((WRITE, "--protect file"), "git switch -q feat")
        .ok();
    assert_eq!(scene.host_sh("git status -s; cat file"), "2");
}

#[apply(case)]
fn explain_lists_no_write_that_has_landed(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".vscode/s .mcp.json");
    scene
        .sh(
            (EXPLAIN, WRITE),
            "git switch -q feat; git config user.name N; git clean -fdxq",
        )
        .ok();
    assert_eq!(scene.denials(), [""; 0]);
    scene.run((EXPLAIN, WRITE), "touch .vscode/new").exits(1);
    let flags = scene.suggested_flags();
    scene.allows((WRITE, flags), &["write .vscode/new"]);
}

#[apply(case)]
fn a_switch_is_finished_above_the_workspace(scene: &mut Scene) {
    with_branches(scene, "file");
    scene
        .run((WRITE, "--workspace part"), "git switch -q feat")
        .ok();
    assert_eq!(scene.host_sh("git status -s; cat file part/p"), "2\n2");
}

#[apply(case)]
fn a_commit_that_reverts_an_unwritten_file_fails_the_run(scene: &mut Scene) {
    with_branches(scene, "file");
    let done = scene.sh(
        (WRITE, "--workspace part"),
        "git switch -q feat; git commit -qam work",
    );
    done.exits(1)
        .mentions(&["recorded the old content", &scene.shown("file")]);
}

#[apply(case)]
fn a_worktree_in_the_hosts_tmp_outlives_prune_and_gc(scene: &mut Scene) {
    repository(scene);
    let apart = Scene::below(Path::new("/tmp"));
    scene.host(("git worktree add -q", apart.path("../tree")));
    let script = "git worktree prune; git -c gc.worktreePruneExpire=now gc -q; git worktree list --porcelain";
    assert!(!scene.sh(WRITE, script).ok().contains("prunable"));
    scene.host(("git -C", apart.path("../tree"), "status"));
}

#[apply(case)]
fn a_worktree_that_the_command_may_not_remove_stays_whole(scene: &mut Scene) {
    repository(scene);
    scene.host_sh("git worktree add -q ../tree; echo 2 >../tree/file; git -C ../tree add .");
    let done = scene.run(WRITE, "git worktree remove -f ../tree");
    assert!(!done.mentions(&["kept the worktree"]).status.success());
    assert_eq!(scene.host("git -C ../tree status -sb"), "## tree\nM  file");
}

#[apply(case)]
fn placeholders_are_neither_cleaned_nor_stashed_nor_added(scene: &mut Scene) {
    repository(scene);
    scene.host("git config include.path ../absent");
    scene.put("../home/.config/git/ignore", "*.log");
    for flags in ["", WRITE] {
        scene.host_sh("mkdir junk; touch junk/file kept.log");
        let done = scene.sh(flags, "git --no-optional-locks status -s; git clean -fd");
        assert_eq!(
            (&*done.ok(), &*done.stderr),
            ("?? junk/\nRemoving junk/", "")
        );
    }
    let script = "touch new; git stash -qu; git stash pop -q; git add -A; git commit -qm all";
    scene.sh(WRITE, script).ok();
    assert_eq!(scene.host("git ls-files"), "file\nnew");
    assert_eq!(scene.names("."), [".git", "file", "kept.log", "new"]);
}

#[apply(case)]
fn nothing_that_hides_files_can_be_copied_out_of_a_run(scene: &mut Scene) {
    repository(scene);
    for (flags, copy) in [("", "a"), (WRITE, "b")] {
        scene
            .sh((flags, "--write ../out"), &format!("cp -r . ../out/{copy}"))
            .ok();
        scene.put(format!("../out/{copy}/.codex/mine"), "");
        let seen = scene.host(format!("git -C ../out/{copy} status -s --ignored").as_str());
        assert_eq!(seen, "?? .codex/");
    }
}

#[apply(case)]
fn a_later_commit_does_not_revert_a_pull_that_was_held_back(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".vscode/s .vscode/old .mcp.json");
    scene.host_sh(
        "git clone -q . ../up; cd ../up; mkdir .vscode/deep; git rm -q .vscode/old
         echo news | tee .vscode/s '.vscode/deep/n é' .mcp.json; git add .; git commit -qm news",
    );
    let pulled = scene.run(WRITE, "git pull -q ../up");
    pulled.exits(1).mentions(&["held back"]);
    let work = "echo x >>file; git add -A; git commit -qm work; git show --format= --name-only";
    assert_eq!(
        scene.sh(WRITE, work).mentions(&["still held back"]).ok(),
        "file"
    );
    assert_eq!(scene.host_sh("cat .vscode/s .mcp.json"), "1\n1");

    scene.put(".vscode/s", "the user's edit\n");
    assert_eq!(scene.sh(WRITE, work).ok(), ".vscode/s\nfile");
    scene.host("git reset -q --hard feat");
    assert_eq!(scene.sh(WRITE, "git status -s; cat .vscode/*").ok(), "2\n2");
}

#[apply(case)]
fn a_later_commit_that_reverts_a_file_without_a_layer_fails_the_run(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, "file");
    scene.host_sh("git clone -q . ../up; cd ../up; echo news >file; git commit -qam news");
    let flags = (WRITE, "--workspace part");
    let switch = "git fetch -q ../up main:news; git switch -q news";
    scene.sh(flags, switch).exits(1).mentions(&["held back"]);
    let done = scene.run(flags, "git commit -qam work");
    done.exits(1).mentions(&["recorded the old content"]);
}

#[apply(case)]
fn a_stash_of_an_untracked_protected_file_can_be_popped_in_a_later_run(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".vscode/s");
    scene.put(".vscode/mine", "mine");
    for end in ["git stash pop -q", "git stash pop -q", "git stash drop -q"] {
        scene
            .run(WRITE, "git stash -qu")
            .exits(1)
            .mentions(&[".vscode/mine"]);
        assert_eq!(scene.text(".vscode/mine"), "mine");
        scene.run(WRITE, end).ok();
        assert_eq!(scene.run(WRITE, "cat .vscode/mine").ok(), "mine");
    }
    scene.put(".vscode/mine", "never stashed");
    scene
        .sh(WRITE, "git reset -q --hard; git clean -fdq")
        .exits(1);
    assert_eq!(scene.run(WRITE, "cat .vscode/mine").ok(), "never stashed");
}

#[apply(case)]
fn a_worktree_with_hooks_of_its_own_can_be_removed(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    scene.host_sh("mkdir -p .husky/lib; echo : | tee .husky/pre-commit .husky/lib/a; git add .; git commit -qm hooks");
    for hooks in [".husky", ".husky/_"] {
        scene.host(("git config core.hooksPath", hooks));
        scene.host("git worktree add -q --detach tree");
        scene.run(WRITE, "git -C tree rm -qr .husky").exits(1);
        assert!(scene.has("tree/.husky/pre-commit"));
        scene.run(WRITE, "git worktree remove -f tree").ok();
        assert!(!scene.has("tree") && scene.has(".husky/pre-commit"));
    }
    scene.host_sh("git worktree add -q tree");
    scene.run((WRITE, "--protect tree/.husky"), "git worktree remove tree");
    assert!(scene.has("tree/.husky/pre-commit") && scene.has("tree/.husky/lib/a"));
}

#[apply(case)]
fn a_conflict_in_a_protected_file_is_resolved_over_several_runs(scene: &mut Scene) {
    needs("protect");
    with_branches(scene, ".vscode/s");
    scene.host_sh("echo 3 >.vscode/s; git commit -qam three");
    scene.run(WRITE, "git merge -q feat").exits(1);
    scene.sh(WRITE, "grep -q '^<<<' .vscode/s").ok();
    scene
        .sh(WRITE, "echo both >.vscode/s")
        .exits(1)
        .mentions(&["held back"]);
    for script in [
        "git add -A",
        "git commit -qam merged",
        "git diff --quiet HEAD",
    ] {
        scene.run(WRITE, script).ok();
    }
    assert_eq!(
        scene.host_sh("git show HEAD:.vscode/s; cat .vscode/s"),
        "both\n3"
    );
}
