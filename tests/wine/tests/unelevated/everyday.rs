//! Commits from other places than a repository's top, caches, and what `--explain` cannot see.

use std::collections::BTreeMap;

use penfold_model::Operation::{Create, Write};
use penfold_wine::Rig;
use serde_json::{Value, json};

use crate::{Session, contents, exists, penfold, probe, with_repository, words};

/// Adds a git folder below the repository's, and a working tree at `tree` that points to it.
fn attach(rig: &Rig, folder: &str, tree: &str, more: [(&str, &str); 2]) {
    let files = [("HEAD", "ref: refs/heads/main\n"), ("refs/stash", "")];
    for (name, contents) in files.into_iter().chain(more) {
        rig.write(format!("{folder}/{name}"), contents);
    }
    let pointer = format!("gitdir: {}\n", rig.windows_path(folder));
    rig.write(format!("{tree}/.git"), pointer);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn git_write_opens_the_git_folder_of_a_worktree_a_submodule_and_a_subfolder() {
    let rig = with_repository();
    let (linked, module) = (".git/worktrees/linked", ".git/modules/module");
    let back = rig.windows_path(rig.home().join("linked/.git"));
    let pointers = [("commondir", "../..\n"), ("gitdir", &*back)];
    attach(&rig, linked, "../linked", pointers);
    let config = ("config", "[core]\nworktree = ../../../module\n");
    attach(&rig, module, "module", [config, ("objects/1", "")]);
    for (workspace, own, common) in [
        ("../linked", linked, ".git"),
        ("module", module, module),
        ("src", ".git", ".git"),
    ] {
        let flags = format!("--workspace {workspace} --cwd .");
        let plain = probe(&rig, &flags, &format!("say ran + append {own}/HEAD"));
        assert_eq!((plain.code, &*plain.stdout), (1, "ran\n"), "{workspace}");

        let mut session = Session::start(&rig, &format!("{flags} --git-write"));
        for opened in [format!("{own}/index"), format!("{common}/objects/ab/cd")] {
            assert!(session.can(&format!("write {opened}")), "{opened}");
        }
        let kept = [
            format!("{common}/config"),
            format!("{common}/hooks/post-commit"),
            format!("{own}/config.worktree"),
            "beside".to_owned(),
        ];
        let pointer = (own == linked).then(|| format!("{own}/commondir"));
        for kept in kept.into_iter().chain(pointer) {
            assert!(
                !session.can(&format!("write {kept}")),
                "{workspace}: {kept}"
            );
        }
        session.end();
    }
    assert!(!exists(&rig, ".git/commondir"));
    assert_eq!(contents(&rig, &format!("{linked}/commondir")), "../..\n");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn git_write_lets_a_repository_be_made_and_states_its_gap() {
    let rig = Rig::start();
    rig.write("file", "");
    assert_eq!(probe(&rig, "", "write .git/HEAD").code, 1);
    probe(&rig, "--git-write", "write .git/HEAD").success();
    let gap = |flags| {
        let plan = penfold(&rig, "plan", &words(flags));
        let plan: Value = serde_json::from_str(&plan.success().stdout).unwrap();
        plan["guarantees"]["protect"]["gap"].to_string()
    };
    assert!(gap("--json --git-write").contains("git") && !gap("--json").contains("git"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn each_tool_is_given_a_cache_that_this_workspace_alone_can_write() {
    let rig = with_repository();
    let listed = probe(&rig, "", "variables").success().stdout.clone();
    let variables: BTreeMap<String, String> = serde_json::from_str(&listed).unwrap();
    let names = "CARGO_HOME npm_config_cache pnpm_config_store_dir PIP_CACHE_DIR UV_CACHE_DIR \
        GOCACHE GOMODCACHE GRADLE_USER_HOME MAVEN_OPTS";
    let mut own = Session::start(&rig, "--mode read-only");
    let mut neighbour = Session::start(&rig, "--workspace ../Documents");
    for name in words(names) {
        let folder = variables[name].trim_start_matches("-Dmaven.repo.local=");
        assert!(own.can(&format!(r"write {folder}\entry")), "{name}");
        assert!(!neighbour.can(&format!(r"append {folder}\entry")), "{name}");
    }
    [own, neighbour].into_iter().for_each(Session::end);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn cargo_finds_a_copy_of_what_is_locked_and_the_users_home_stays_closed() {
    let rig = with_repository();
    let archive = "registry/cache/index/one-1.0.0.crate";
    rig.write(format!("../.cargo/{archive}"), "packed");
    rig.write("../.cargo/registry/index/index/config.json", "{}");
    let locked = "[[package]]\nname = 'one'\nversion = '1.0.0'\nsource = 'registry+x'\n";
    rig.write("Cargo.lock", locked);
    let home = probe(&rig, "", "variable CARGO_HOME").stdout;
    let copy = format!("{}/{archive}", home.trim());
    let run = probe(&rig, "", &format!("read {copy} + append {copy}"));
    assert_eq!(run.success().stdout, "packed\n");
    let token = rig.last_token();
    assert!(!rig.allows(&token, Write, format!("../.cargo/{archive}")));
    assert!(!rig.allows(&token, Create, "../.cargo/registry"));
    assert_eq!(contents(&rig, &format!("../.cargo/{archive}")), "packed");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn explain_says_which_denials_it_cannot_see() {
    let rig = with_repository();
    for (network, unseen) in [
        ("", json!(["write", "connect"])),
        ("--allow-host example.invalid", json!(["write"])),
        ("--net", json!(["write"])),
    ] {
        let flags = format!("--explain --report ../report.json {network}");
        let run = probe(&rig, &flags, "write ../new");
        assert!(run.code == 1 && !exists(&rig, "../new"));
        assert!(run.stderr.contains("denied writes"), "{}", run.stderr);
        let report: Value = serde_json::from_str(&contents(&rig, "../report.json")).unwrap();
        assert_eq!(
            (&report["denials"], &report["unobserved"]),
            (&json!([]), &unseen)
        );
    }
}
