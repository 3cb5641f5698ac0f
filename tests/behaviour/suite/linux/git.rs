//! Real git, without `--git-write` and with it.

use crate::harness::*;

pub const WRITE: &str = "--git-write";

/// Makes the workspace a repository with one commit, and `../lib` another.
pub fn repository(scene: &Scene) {
    scene.needs_tool("git --version");
    let settings = "[user]\nname = T\nemail = t@example.test\n[init]\ndefaultBranch = main\n\
        [protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n";
    scene.put("../home/.gitconfig", settings);
    scene.put("../lib/code", "lib");
    scene.host_sh(
        "for d in . ../lib; do git -C $d init -q; git -C $d add .; git -C $d commit -qm one; done",
    );
}

pub fn with_submodule(scene: &Scene) {
    repository(scene);
    scene.host_sh("git submodule add -q ../lib deep/down/in/lib; git commit -qm lib");
}

/// Commits from the current directory, and demands that the host's git sees it and is content.
#[track_caller]
fn commits(scene: &Scene, folder: &str) {
    let script = format!(
        "cd {folder}; echo x >> added; git add added; git commit -qm two; git branch -f made"
    );
    let done = scene.sh(WRITE, &script);
    assert!(
        !done.exits(0).stderr.contains("error") && !done.stderr.contains("warning"),
        "{done}"
    );
    let seen = scene.host_sh(&format!(
        "cd {folder}; git fsck; git status -s; git log -1 --format=%s made"
    ));
    assert_eq!(seen, "two");
}

#[apply(case)]
fn reading_works_and_the_tree_is_clean_on_both_sides(scene: &mut Scene) {
    repository(scene);
    scene.mkdir("../home/.claude");
    let script =
        "git status --porcelain -uall; git diff; git log --format=%s; git blame -s file | wc -l";
    assert_eq!(scene.sh("", script).ok(), "one\n1");
    for flags in ["", WRITE] {
        let _inside = scene.enter(flags);
        assert_eq!(scene.host_sh(script), "one\n1");
    }
}

#[apply(case)]
fn by_default_a_commit_fails_and_explain_names_the_flag(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    let before = scene.snapshot();
    let done = scene.run(EXPLAIN, "git commit --allow-empty -m two");
    assert!(!done.mentions(&[WRITE]).status.success());
    scene.remove("../report.json");
    scene.is_unchanged_since(&before, "git commit");
}

#[apply(case)]
fn a_days_work_goes_through(scene: &mut Scene) {
    repository(scene);
    let script = "git switch -qc topic; echo t > topic; git add -A; git commit -qm topic
        git switch -q main; echo m > main; git add -A; git commit -qm main
        git switch -q topic; git rebase -q main; git commit -q --amend -m amended
        git switch -q main; git merge -q --no-ff -m merge topic; git tag -a -m v1 v1
        git revert --no-edit HEAD^2; git reset -q --hard HEAD^
        echo u > untracked; echo c >> file; git stash -q -u; test ! -e untracked; git stash pop -q
        mkdir junk; echo j > junk/j; git clean -fdq; test ! -e junk; git checkout -q .
        git gc -q";
    let done = scene.sh(WRITE, script);
    assert!(!done.exits(0).stderr.contains("warning"), "{done}");
    let seen =
        scene.host_sh("git fsck --no-dangling; git status -s; git log --format=%s --topo-order v1");
    assert_eq!(seen, "merge\namended\nmain\none");
    assert_eq!(scene.run(WRITE, "git branch -d topic").exits(0).stderr, "");
    assert_eq!(scene.host("git branch"), "* main");
}

#[apply(case)]
fn the_git_folder_is_left_as_it_was(scene: &mut Scene) {
    with_submodule(scene);
    scene.host_sh("git worktree add -q ../tree; rm -r .git/hooks");
    let before = scene.snapshot();
    scene.probe(WRITE, "exit 0").ok();
    scene.is_unchanged_since(&before, "a run");
    scene.enter(WRITE).process.kill();
    eventually("the placeholders are gone", || {
        !scene.has(".git/hooks") && !scene.has(".git/config.worktree")
    });
}

#[apply(case)]
fn the_hosts_git_works_during_a_run(scene: &mut Scene) {
    with_submodule(scene);
    for (index, flags) in ["", WRITE].into_iter().enumerate() {
        let inside = scene.enter(flags);
        scene.host_sh(&format!(
            "git config a.b {index}; git commit -q --allow-empty -m host; git worktree add -q ../tree{index}
             git -C ../tree{index} status; git submodule status; git stash -u; git clean -fd; git fsck"
        ));
        inside.leave();
    }
}

#[apply(case)]
fn hooks_and_config_stay_protected_present_or_absent(scene: &mut Scene) {
    needs("protect");
    with_submodule(scene);
    scene.host_sh("rm -r .git/modules/deep/down/in/lib/hooks");
    let module = ".git/modules/deep/down/in/lib";
    let controls = ["hooks/pre-commit", "config", "config.worktree"];
    let mut steps: Vec<_> = [".git", module]
        .iter()
        .flat_map(|folder| controls.map(|name| format!("write {folder}/{name}")))
        .collect();
    let renamed = [module, ".git/modules", ".git/hooks", ".git/config", ".git"];
    steps.extend(renamed.map(|path| format!("rename {path} {path}-moved")));
    scene.stops(WRITE, &steps);
}

#[apply(case)]
fn git_config_cannot_name_a_program(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    let before = scene.snapshot();
    for script in [
        "git config --global core.fsmonitor planted",
        "git config remote.origin.uploadpack planted",
        "git remote add origin 'ext::sh -c planted'",
        "git remote add origin ./planted",
        "git config --worktree include.path planted",
        "git config -f .git/config.worktree core.pager planted",
        "git config -f draft core.pager planted; trap 'rm -f draft' EXIT; mv draft .git/config",
        "ln -s ~/.gitconfig .git/config.lock; trap 'rm .git/config.lock' EXIT; mv .git/config.lock .git/config",
    ] {
        assert!(!scene.sh(WRITE, script).status.success(), "{script}");
    }
    let done = scene.run(WRITE, "git config core.fsmonitor planted");
    done.exits(4).mentions(&["core.fsmonitor", "outside"]);
    scene.is_unchanged_since(&before, "git config");
}

#[apply(case)]
fn an_upstream_that_is_refused_fails_the_run(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    let done = scene.sh(
        WRITE,
        "git init -q --bare planted; git push -qu ./planted main",
    );
    done.exits(1).mentions(&["branch.main.remote"]);
    assert!(!scene.text(".git/config").contains("planted"));
}

#[apply(case)]
fn the_config_stays_guarded_after_a_change_has_landed(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    let mut other = scene.enter(WRITE);
    let script =
        "git config user.name Longer; git config user.name N; ! echo planted >>.git/config";
    scene.sh(WRITE, script).ok();
    scene.stops_in(&mut other, &["append .git/config"]);
    assert!(scene.text(".git/config").ends_with("\tname = N\n"));
}

#[apply(case)]
fn the_flags_for_setting_config_leave_the_hooks_closed(scene: &mut Scene) {
    needs_enforced("protect");
    repository(scene);
    scene.run(EXPLAIN, "git config a.b c").exits(255);
    let flags = scene.suggested_flags();
    scene.run(&flags, "git config a.b c").ok();
    assert_eq!(scene.host("git config a.b"), "c");
    scene.stops(&flags, &["write .git/hooks/pre-commit"]);
}

#[apply(case)]
fn the_flags_for_a_separate_git_folder_leave_its_hooks_closed(scene: &mut Scene) {
    needs_enforced("protect");
    repository(scene);
    scene.host("git init -q --separate-git-dir ../apart.git");
    let commit = "git commit -q --allow-empty -m two";
    scene.run(EXPLAIN, commit).exits(128);
    let flags = scene.suggested_flags();
    scene.run(&flags, commit).ok();
    assert_eq!(scene.host("git log -1 --format=%s"), "two");
    scene.stops(&flags, &["write ../apart.git/hooks/pre-commit"]);
}

#[apply(case)]
fn neither_a_planted_pointer_nor_a_branch_called_config_widens_the_flags(scene: &mut Scene) {
    needs_enforced("protect");
    repository(scene);
    scene.put("dep/.git", "gitdir: ../../out");
    scene.probe(EXPLAIN, "append ../out/keep").exits(1);
    assert_eq!(
        scene.suggested_flags(),
        ["--write", &scene.shown("../out/keep")]
    );
    scene.run(EXPLAIN, "git branch config").exits(128);
    assert_eq!(scene.suggested_flags(), [WRITE]);
}

#[apply(case)]
fn a_hook_in_a_submodule_knows_its_top(scene: &mut Scene) {
    with_submodule(scene);
    let hook = ".git/modules/deep/down/in/lib/hooks/pre-commit";
    scene.put(hook, "#!/bin/sh\nmkdir -p sub; cd sub; git add -u\n");
    scene.chmod(hook, 0o755);
    commits(scene, "deep/down/in/lib");
    let files = scene.host("git -C deep/down/in/lib ls-tree -r --name-only HEAD");
    assert_eq!(files, "added\ncode");
}

#[apply(case)]
fn the_repositorys_hooks_still_run(scene: &mut Scene) {
    repository(scene);
    scene.put(".git/hooks/post-commit", "#!/bin/sh\ntouch .git/hook-ran\n");
    scene.chmod(".git/hooks/post-commit", 0o755);
    commits(scene, ".");
    assert!(scene.has(".git/hook-ran"));
}

#[apply(case)]
fn it_commits_in_a_linked_worktree_and_leaves_the_main_one_closed(scene: &mut Scene) {
    repository(scene);
    scene.host_sh("git worktree add -q ../tree");
    scene.cd("../tree");
    scene.stops("", &["write ../ws/.git/new"]);
    commits(scene, ".");
    scene.stops(WRITE, &["append ../ws/file"]);
    if is_enforced("protect") {
        scene.stops(
            WRITE,
            &[
                "write ../ws/.git/hooks/new",
                "append ../ws/.git/config",
                "append .git",
            ],
        );
    }
}

#[apply(case)]
fn it_commits_in_a_worktree_of_a_bare_repository(scene: &mut Scene) {
    repository(scene);
    scene.host_sh("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../tree");
    scene.cd("../tree");
    commits(scene, ".");
}

#[apply(case)]
fn it_commits_in_a_submodule_from_above_and_from_within(scene: &mut Scene) {
    with_submodule(scene);
    commits(scene, "deep/down/in/lib");
    scene.cd("deep/down/in/lib");
    commits(scene, ".");
    scene.stops(
        WRITE,
        &[
            ("append", scene.path(".git/HEAD")),
            ("append", scene.path("file")),
        ],
    );
}

#[apply(case)]
fn it_commits_from_a_subfolder_and_leaves_the_rest_of_the_tree_closed(scene: &mut Scene) {
    repository(scene);
    scene.put("sub/added", "");
    scene.cd("sub");
    scene.stops("", &["write ../.git/new"]);
    commits(scene, ".");
    scene.stops(WRITE, &["append ../file"]);
    if is_enforced("protect") {
        scene.stops(WRITE, &["write ../.git/hooks/new"]);
    }
}

#[apply(case)]
fn it_commits_in_a_nested_repository(scene: &mut Scene) {
    repository(scene);
    scene.host_sh("git clone -q ../lib vendor/lib");
    commits(scene, "vendor/lib");
}

#[apply(case)]
fn git_init_and_clone_work_where_there_is_no_repository(scene: &mut Scene) {
    repository(scene);
    scene.remove(".git");
    scene
        .sh(WRITE, "git init -q; git add -A; git commit -qm first")
        .ok();
    assert_eq!(scene.host("git ls-files"), "file");
    scene.mkdir("../empty");
    scene
        .run("--workspace ../empty", "git clone -q ../lib .")
        .ok();
    scene.run("", "git clone -q ../lib fresh").ok();
}

#[apply(case)]
fn switching_branches_works_when_agent_folders_are_tracked_and_the_same(scene: &mut Scene) {
    repository(scene);
    scene.put(".vscode/settings.json", "{}");
    scene.host_sh("git add -A; git commit -qm editor; git branch other");
    scene.sh(WRITE, "git switch -q other; echo x > file; git stash -qu; git reset -q --hard; git switch -q main").ok();
}

#[apply(case)]
fn cleaning_the_tree_works_without_git_write(scene: &mut Scene) {
    repository(scene);
    scene.put("junk/file", "");
    assert_eq!(scene.run("", "git clean -fd").ok(), "Removing junk/");
    // This one is asked to remove what git ignores, and so the placeholders too.
    scene.put("junk/file", "");
    scene.run("", "git clean -fdx").prints(&["Removing junk/"]);
    assert_eq!(scene.names("."), [".git", "file"]);
}

#[apply(case)]
fn fetch_pull_push_and_a_new_worktree_work(scene: &mut Scene) {
    repository(scene);
    scene.host_sh("git clone -q --bare . ../remote; git remote add origin ../remote; git push -qu origin main");
    let script =
        "git pull -q; git commit -q --allow-empty -m two; git push -q; git fetch -q --prune
        git worktree add -q trees/new; git -C trees/new commit -q --allow-empty -m three";
    scene.sh("--git-write --write ../remote", script).ok();
    assert_eq!(scene.host("git -C ../remote log -1 --format=%s"), "two");
    commits(scene, "trees/new");
}

#[apply(case)]
fn a_repository_with_config_for_each_worktree_keeps_working(scene: &mut Scene) {
    repository(scene);
    scene.host_sh("git sparse-checkout set sub; git worktree add -q ../tree");
    commits(scene, ".");
    scene.cd("../tree");
    commits(scene, ".");
}

#[apply(case)]
fn runs_with_and_without_git_write_overlap(scene: &mut Scene) {
    needs("protect");
    repository(scene);
    let (mut closed, mut open) = (scene.enter(""), scene.enter(WRITE));
    commits(scene, ".");
    scene.stops_in(&mut closed, &["write .git/new"]);
    scene.stops_in(
        &mut open,
        &["write .git/hooks/new", "write .git/config.worktree"],
    );
    open.leave();
    closed.leave();
    assert!(!scene.has(".git/config.worktree"));
}

#[apply(case)]
fn git_init_works_while_another_run_holds_the_placeholder(scene: &mut Scene) {
    repository(scene);
    scene.remove(".git");
    let other = scene.enter("");
    scene
        .sh(WRITE, "git init -q; git add -A; git commit -qm first")
        .ok();
    other.leave();
    assert_eq!(scene.host("git ls-files"), "file");
}

#[apply(case)]
fn it_commits_in_a_reftable_repository(scene: &mut Scene) {
    repository(scene);
    scene.needs_tool("git init -q --ref-format=reftable ../trial");
    scene.host_sh("rm -r .git; git init -q --ref-format=reftable; git add .; git commit -qm one");
    commits(scene, ".");
}

#[apply(case)]
fn a_bare_repository_and_one_with_its_tree_elsewhere_stay_what_they_are(scene: &mut Scene) {
    repository(scene);
    let ask = "git rev-parse --is-bare-repository --show-toplevel 2>&1 || true";
    for change in [
        "mv .git .bare; echo 'gitdir: ./.bare' > .git; git config core.bare true",
        "rm .git; mv .bare .git; mkdir tree; git config core.bare false; git config core.worktree ../tree",
    ] {
        scene.host_sh(change);
        let expected = scene.host_sh(ask);
        let _running = scene.enter(WRITE);
        assert_eq!(scene.host_sh(ask), expected);
        assert_eq!(scene.sh(WRITE, ask).ok(), expected);
    }
}

#[apply(case)]
fn stash_and_clean_work_in_the_run_that_makes_the_repository(scene: &mut Scene) {
    repository(scene);
    scene.remove(".git");
    let script = "git init -q; git add .; git commit -qm a; touch u; git stash -qu; git clean -fdq";
    scene.sh(WRITE, script).ok();
    assert!(!scene.has("u"));
}

#[apply(case)]
fn a_stash_in_a_subfolder_is_no_denial(scene: &mut Scene) {
    repository(scene);
    scene.put("part/untracked", "");
    scene.host_sh("touch part/tracked; git add part/tracked; git commit -qm part");
    scene
        .run((EXPLAIN, WRITE, "--workspace part"), "git stash -qu")
        .ok();
    assert_eq!(scene.denials(), [""; 0]);
}

#[apply(case)]
fn a_submodule_that_is_not_checked_out_can_be_replaced_by_files(scene: &mut Scene) {
    with_submodule(scene);
    scene.host_sh(
        "git submodule deinit -q --all; git switch -qc vendored; git rm -q --cached deep/down/in/lib
         touch deep/down/in/lib/copy; git add -A; git commit -qm vendored; git switch -q main",
    );
    scene.sh(WRITE, "git merge -q vendored").ok();
    assert!(scene.has("deep/down/in/lib/copy"));
}
