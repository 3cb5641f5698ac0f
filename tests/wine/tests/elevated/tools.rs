//! Git and the package managers: what they are told, and whether they could act on it.

use std::collections::BTreeMap;

use penfold_wine::Rig;

use crate::*;

fn variables(rig: &Rig, flags: &str) -> BTreeMap<String, String> {
    serde_json::from_str(&probe(rig, flags, "variables").success().stdout).unwrap()
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn git_finds_the_user_trusts_the_repository_and_brings_its_own_tls() {
    let rig = set_up();
    let variables = variables(&rig, "--net");
    let setting =
        |number| ["KEY", "VALUE"].map(|it| &*variables[&format!("GIT_CONFIG_{it}_{number}")]);
    let workspace = rig.windows_path(rig.workspace()).replace('\\', "/");
    assert_eq!(variables["HOME"], rig.windows_path(rig.home()));
    assert_eq!(setting(0), ["http.sslBackend", "openssl"]);
    assert_eq!(setting(1), ["safe.directory", &workspace]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn git_write_allows_what_a_commit_does_and_nothing_that_the_hosts_git_would_run() {
    let rig = set_up();
    let mut session = Session::start(&rig, "--git-write");
    for step in [
        "write .git/objects/ab/cdef",
        "write .git/index.lock",
        "rename .git/index.lock .git/index",
        "write .git/refs/heads/main.lock",
        "rename .git/refs/heads/main.lock .git/refs/heads/main",
        "write .git/rebase-merge/done",
        "remove .git/rebase-merge",
    ] {
        assert!(session.can(step), "{step}");
    }
    for step in [
        "append .git/hooks/pre-commit",
        "write .git/hooks/post-commit",
        "rename .git/hooks .git/old",
        "append .git/config",
        "rename .git/index .git/config",
        "write .git/config.worktree",
        "rename .git old",
    ] {
        assert!(!session.can(step), "{step}");
    }
    session.end();
    assert_eq!(contents(&rig, ".git/config"), "[core]\n");
    assert!(!exists(&rig, ".git/commondir") && !exists(&rig, ".git/config.worktree"));
    let plain = probe(&rig, "", "say ran + append .git/objects/ab/cdef");
    assert_eq!((plain.code, &*plain.stdout), (1, "ran\n"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn git_write_reaches_the_repository_from_a_linked_worktree_and_from_a_subfolder() {
    let rig = set_up();
    let (own, linked) = (".git/worktrees/linked", "../linked/.git");
    rig.write(format!("{own}/HEAD"), "ref: refs/heads/main\n");
    rig.write(format!("{own}/commondir"), "../..\n");
    let pointer = rig.windows_path(rig.home().join("linked/.git"));
    rig.write(format!("{own}/gitdir"), pointer);
    rig.write(linked, format!("gitdir: {}\n", rig.windows_path(own)));
    for workspace in ["../linked", "src"] {
        let flags = format!("--git-write --workspace {workspace} --cwd .");
        let mut session = Session::start(&rig, &flags);
        assert!(session.can("write .git/objects/ab/cdef"), "{workspace}");
        assert!(session.can(&format!("write {own}/index")), "{workspace}");
        // Another worktree's pointers are open, so that it can be removed, and are checked afterwards.
        let pointer = (workspace == "../linked").then(|| format!("{own}/commondir"));
        for kept in [".git/config", linked]
            .into_iter()
            .chain(pointer.as_deref())
        {
            assert!(!session.can(&format!("append {kept}")), "{kept}");
        }
        assert!(!session.can("write beside"), "{workspace}");
        session.end();
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn both_accounts_share_the_workspaces_caches_and_only_read_the_users() {
    let rig = with_repository();
    let users = "../AppData/Local/pip/Cache/wheel";
    rig.write(users, "the user's");
    rig.set_up_for(BACKEND[1]);
    let variables = variables(&rig, "");
    let names = "npm_config_cache pnpm_config_store_dir PIP_CACHE_DIR UV_CACHE_DIR GOCACHE \
        GOMODCACHE GRADLE_USER_HOME";
    let mut folders: Vec<_> = words(names).iter().map(|it| &*variables[*it]).collect();
    folders.extend(variables["MAVEN_OPTS"].strip_prefix("-Dmaven.repo.local="));
    assert_eq!(folders.len(), 8);
    for (flags, verb) in [("--net", "write"), ("--mode read-only", "append")] {
        let mut session = Session::start(&rig, flags);
        for folder in &folders {
            assert!(session.can(&format!(r"{verb} {folder}\entry")), "{folder}");
        }
        assert!(session.can(&format!("read {users}")));
        assert!(!session.can(&format!("append {users}")));
        session.end();
    }
    let steps = format!(r"say ran + append {}\entry", folders[0]);
    let neighbour = probe(&rig, "--workspace ../Documents", &steps);
    assert_eq!((neighbour.code, &*neighbour.stdout), (1, "ran\n"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_first_run_waits_for_the_users_cache_of_a_tool_that_the_project_uses() {
    let rig = with_repository();
    let (crates, modules) = ("../.cargo/registry/crate", "../go/pkg/mod/module");
    for file in [crates, modules, "Cargo.toml"] {
        rig.write(file, "");
    }
    rig.sign_in(penfold_wine::Who::OtherAdministrator);
    upkeep(&rig, "setup --for ann").success();
    rig.sign_in(penfold_wine::Who::User);
    // No background process can start.
    rig.on_call("CreateProcessW", penfold_wine::Fault::Fail(1450));
    let mut session = Session::start(&rig, "");
    let reads = [crates, modules, "../.cargo/credentials.toml"];
    let reads = reads.map(|file| session.can(&format!("read {file}")));
    assert_eq!(reads, [true, false, false]);
    session.end();
}
