//! What a command plants does not run at the user's next git command.

use super::Fixture;

const SUBMODULE: &str = "git submodule add -q ../lib lib; git commit -qm lib";
const WORKTREE: &str = "git worktree add -q ../tree; git worktree add -q inner";
/// Shell functions: `arm` makes a git folder run a program, and `link` adds a gitlink.
const TOOLS: &str = "arm() { git config -f $1/${2:-config} core.fsmonitor \"touch ~/ran; false\"; }
    hook() { printf '#!/bin/sh\\ntouch ~/ran\\n' >$1/post-index-change; chmod +x $1/post-index-change; }
    link() { git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$1; }";
const USERS_DAY: &str = "git submodule update -q --init || true
    for d in . ../tree inner; do git -C $d status || true; done >/dev/null 2>&1; ls ~";

#[test]
fn each_plant_runs_unless_it_is_disarmed() {
    let deep = "git clone -q ../lib new";
    for (setup, plant) in [
        (
            "",
            "cp -r .git other; arm other; echo ../other >.git/commondir",
        ),
        ("", &format!("{deep}; arm new/.git; link new")),
        (
            "",
            &format!("{deep}; touch new/file; hook new/.git/hooks; link new; chmod 500 new/.git"),
        ),
        (
            "",
            &format!(
                "{deep}; cd new; git clone -q ../../lib in; arm in/.git; link in; cd ..; link new"
            ),
        ),
        (
            "",
            "git clone -q --separate-git-dir apart ../lib new; arm apart; link new",
        ),
        (
            "",
            &format!("{deep}; arm new/.git; link new; git update-index --split-index"),
        ),
        (&format!("{TOOLS}; {deep}; arm new/.git"), "link new"),
        (
            "mkdir new; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),new",
            &format!("{deep}; arm new/.git"),
        ),
        (
            "",
            &format!("{SUBMODULE}; git submodule deinit -q lib; arm .git/modules/lib"),
        ),
        (
            SUBMODULE,
            "cp -r .git/modules/lib .git/modules/b; arm .git/modules/b; echo gitdir: ../.git/modules/b >lib/.git",
        ),
        (
            WORKTREE,
            "cp -r .git other; arm other; echo $PWD/other >.git/worktrees/tree/commondir",
        ),
        (
            WORKTREE,
            "cp -r .git other; arm other; echo gitdir: ../other >inner/.git",
        ),
        (
            WORKTREE,
            "git config extensions.worktreeConfig true; arm .git/worktrees/tree config.worktree",
        ),
        ("rm -rf .git", "git init -q; git add .; arm .git"),
    ] {
        let plant = format!("{TOOLS}; {plant}");
        let control = Fixture::new(setup);
        control.sh(&plant);
        assert_eq!(control.sh(USERS_DAY), "ran", "{plant}");

        let fixture = Fixture::new(setup);
        assert!(fixture.run(&plant).is_failure, "{plant}");
        assert_eq!(fixture.sh(USERS_DAY), "", "{plant}");
        fixture.sh("git status");
        fixture.run("git status").is_silent();
        control.sh("chmod -R u+w .");
    }
}

#[test]
fn honest_repositories_submodules_and_worktrees_are_left_alone() {
    let fixture = Fixture::new("git sparse-checkout set lib other embedded");
    for script in [
        SUBMODULE,
        WORKTREE,
        "git worktree move inner moved; git -C moved submodule update -q --init",
        "git worktree remove --force moved; git worktree prune",
        "git mv --sparse lib other; git commit -qam moved",
        "git submodule deinit -q other",
        "git submodule update -q --init",
        "git clone -q ../lib embedded; git add --sparse embedded",
    ] {
        fixture.run(script).is_silent();
    }
}

#[test]
fn the_users_own_hooks_stay_in_a_linked_repository_that_no_rule_guards() {
    let place = "a/b/c/d/e/f/g/h/lib";
    let fixture = Fixture::new(&format!(
        "{TOOLS}; git clone -q ../lib {place}; hook {place}/.git/hooks; link {place}"
    ));
    fixture.run("git commit -qm linked").is_silent();
    fixture.sh(&format!("test -x {place}/.git/hooks/post-index-change"));
}

#[test]
fn a_submodule_may_be_named_like_a_part_of_a_git_folder() {
    let fixture =
        Fixture::new("git submodule add -q ../lib a/config; git submodule add -q ../lib a/hooks");
    fixture.run("git commit -qm both").is_silent();
}

#[test]
fn a_worktree_whose_files_stay_is_not_forgotten() {
    let fixture =
        Fixture::new("git worktree add -q ../tree; echo 2 >../tree/file; git -C ../tree add .");
    fixture
        .run("rm -r .git/worktrees")
        .fails_naming("kept the worktree");
    assert_eq!(fixture.sh("git -C ../tree status -sb"), "## tree\nM  file");
}

#[test]
fn fifos_and_circles_of_links_do_not_stall_the_audit() {
    let fixture = Fixture::new(WORKTREE);
    let script = "ln -s . .git/refs/a; ln -s .. .git/refs/heads/b; mkfifo .git/refs/c .git/MERGE_HEAD
        rm .git/index .git/worktrees/tree/commondir; mkfifo .git/index .git/worktrees/tree/commondir";
    fixture.run(script).fails_naming(".git/index");
}
