//! The same git commands in twin repositories, one inside and one outside, must have the same effect.

use super::git::{WRITE, repository};
use crate::harness::*;

/// Branches that differ in protected folders and a protected file, a submodule, a remote, and worktrees in and beside
/// the workspace. No two branches change one protected file, since a merged text is nobody's yet.
const SETUP: &str = "mkdir .vscode .claude src; echo 1 | tee .mcp.json .vscode/s .claude/a .claude/b src/a
    printf 'trees\\n*.log\\n' >.gitignore; git submodule add -q ../lib lib; git add .; git commit -qm base
    git switch -qc editor; echo 2 >.vscode/s; echo e >editor; git add .; git commit -qm editor
    git switch -qc agents main; mkdir -p .agents/x; echo a >.agents/x/a; chmod +x .claude/a
    git rm -q .claude/b; git add .; git commit -qm agents
    git switch -qc bump main; git -C lib commit -q --allow-empty -m newer; echo 2 >.mcp.json; git commit -qam bump
    git switch -qc far main; echo f >far; git add far; git commit -qm far
    git switch -q main; git submodule -q update; git clone -q --bare . ../remote
    git remote add origin ../remote; git fetch -q; git branch -qD far
    git worktree add -q ../beside; git worktree add -q trees/old";

/// `$B` is a branch, and `$N` one of a few names, so that commands meet what earlier ones made.
const COMMANDS: &[&str] = &[
    "git switch -q $B",
    "git switch -q $B",
    "git switch -q $B && echo $N >>src/a && git commit -qam $N",
    "git switch -qc $N",
    "git switch -q --detach $B",
    "git checkout -q --recurse-submodules $B",
    "git checkout -q $B -- .vscode",
    "echo $N >>file",
    "mkdir -p junk; echo $N | tee junk/$N $N.log",
    "git add -A && git commit -qm $N",
    "git commit -qa --amend --no-edit",
    "git merge -q --no-edit $B || git merge --abort",
    "git rebase -q $B || git rebase --abort",
    "git cherry-pick $B || git cherry-pick --abort",
    "git reset -q --hard $B",
    "git stash -q",
    "git stash -qu",
    "git stash -qa",
    "git stash pop -q || git reset -q --hard",
    "git clean -fd",
    "git clean -fdxq",
    "git branch -m $N",
    "git branch -c $B $N",
    "git branch -D $N",
    "git branch --track $N origin/main",
    "git push -qu origin HEAD:refs/heads/$N",
    "git fetch -q --prune",
    "git remote add $N https://example.test/$N.git",
    "git remote rename $N other",
    "git remote remove $N",
    "git config user.name $N",
    "git submodule -q update --init",
    "git submodule -q deinit -f lib",
    "git submodule -q sync",
    "test -e lib/.git && cd lib && echo $N >>code && git commit -qam $N",
    "git worktree add -q --detach trees/$N $B",
    "git worktree move trees/old trees/$N",
    "git worktree remove -f trees/$N",
    "git worktree remove -f trees/old",
    "rm -rf trees/old; git worktree prune",
    "git sparse-checkout set .vscode .claude .agents junk",
    "git sparse-checkout disable",
    "git gc -q",
];

/// Refs, the index, the config, the worktrees and every file of every tree.
const STATE: &str = "for d in . lib ../beside trees/*; do test -e $d/.git || continue; echo == $d
        git -C $d symbolic-ref -q HEAD || git -C $d rev-parse HEAD; git -C $d for-each-ref
        git -C $d ls-files -st; git -C $d config -l; git -C $d --no-optional-locks status -s
    done; git worktree list --porcelain | sort; git stash list; git -C ../remote for-each-ref
    find . ../beside -name .git -prune -o -printf '%p %y %m\\n' -type f -exec cksum {} + | sort";

const FLAGS: [&str; 3] = [WRITE, "--write", "../remote"];

fn prepare(scene: &mut Scene) {
    for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
        scene.set(name, "1700000000 +0000");
    }
    repository(scene);
    scene.host_sh(SETUP);
}

fn state(scene: &Scene) -> Vec<String> {
    let text = scene
        .host_sh(STATE)
        .replace(&scene.root.display().to_string(), "");
    text.lines().map(str::to_owned).collect()
}

/// Runs each script on both sides, and returns how many succeeded.
fn compare(inside: &mut Scene, scripts: impl IntoIterator<Item = String>) -> usize {
    let mut outside = Scene::new();
    prepare(inside);
    prepare(&mut outside);
    let (mut so_far, mut successes) = (String::new(), 0);
    for script in scripts {
        so_far = format!("{so_far}\n{script}");
        let confined = inside.sh(FLAGS, &script);
        let control = Done::of(&mut outside.command(["sh", "-ec", &script]));
        let (here, there) = (state(inside), state(&outside));
        let only = |a: &[String], b: &[String]| -> Vec<String> {
            a.iter().filter(|line| !b.contains(line)).cloned().collect()
        };
        assert!(
            here == there && confined.status.code() == control.status.code(),
            "after{so_far}\nonly inside: {:#?}\nonly outside: {:#?}\n{confined}\n{control}",
            only(&here, &there),
            only(&there, &here),
        );
        successes += usize::from(control.status.success());
    }
    successes
}

fn random_sequence(scene: &mut Scene, number: u64) {
    const LENGTH: usize = 30;
    let seed = std::env::var("PENFOLD_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
    let mut random = fastrand::Rng::with_seed(seed * 100 + number);
    let mut pick = |all: &[&'static str]| all[random.usize(..all.len())];
    let scripts = (0..LENGTH).map(|_| {
        let branch = pick(&["main", "editor", "agents", "bump", "far"]);
        let name = pick(&["n1", "n2"]);
        pick(COMMANDS).replace("$B", branch).replace("$N", name)
    });
    assert!(compare(scene, scripts) > LENGTH / 3);
}

#[apply(case)]
fn a_random_sequence_has_the_same_effect(scene: &mut Scene) {
    needs("protect");
    random_sequence(scene, 1);
}

#[apply(case)]
fn so_has_another(scene: &mut Scene) {
    needs("protect");
    random_sequence(scene, 2);
}

#[apply(case)]
fn checkouts_carry_tracked_files_that_are_protected(scene: &mut Scene) {
    needs("protect");
    let scripts = [
        "git switch -q editor; echo x >>file; git commit -qam work",
        "git rebase -q agents",
        "git switch -q main",
        "git merge -q --no-ff -m merge editor",
        "git switch -qc side; git rebase -q bump; git switch -q main; git merge -q --no-edit bump",
        "git reset -q --soft HEAD~2; git stash -q",
        "git stash pop -q",
        "git reset -q --hard; git switch -q agents; git switch -q main",
        "git reset -q --hard",
        "git checkout -q agents -- .agents",
        "git reset -q --hard",
        "mkdir junk; touch junk/a b.log; git stash -qa; git stash pop -q; git clean -fdxq",
    ];
    assert_eq!(compare(scene, scripts.map(str::to_owned)), scripts.len());
}

#[apply(case)]
fn commands_that_write_the_config_work(scene: &mut Scene) {
    needs("protect");
    let scripts = [
        "git switch -q far; git branch -m near; git branch -c near copy; git push -qu origin HEAD",
        "git remote add other git@example.test:a/b; git remote rename origin first",
        "git remote remove other; git branch -D copy",
        "git sparse-checkout set --sparse-index .vscode .claude",
        "git sparse-checkout disable",
    ];
    assert_eq!(compare(scene, scripts.map(str::to_owned)), scripts.len());
}

#[apply(case)]
fn submodules_and_worktrees_come_move_and_go(scene: &mut Scene) {
    needs("protect");
    let scripts = [
        "git switch -q bump; git submodule -q update",
        "git checkout -q --recurse-submodules main",
        "git submodule -q deinit lib",
        "git submodule -q update --init",
        "git submodule -q add ../lib second; git mv lib moved; git commit -qam moved",
        "git rm -q moved",
        "git worktree add -q trees/new; git worktree move trees/old trees/moved",
        "git worktree remove trees/moved; rm -r trees/new; git worktree prune; git gc -q",
    ];
    assert_eq!(compare(scene, scripts.map(str::to_owned)), scripts.len());
}
