//! The host goes on working in the checkout while a run lasts.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

/// As editors and git save a file.
fn replace(scene: &Scene, file: &str, text: &str) {
    scene.put("../draft", text);
    fs::rename(scene.path("../draft"), scene.path(file)).unwrap();
}

/// A guard follows a replacement at once, but not in the same instant.
#[track_caller]
fn soon_fails(inside: &mut Session, step: &str) {
    eventually(&format!("`{step}` fails"), || inside.tries(step).is_err());
}

#[apply(case)]
fn the_hosts_changes_are_seen_at_once(scene: &mut Scene) {
    scene.git_folder(".git");
    let mut inside = scene.enter("");
    let mut files = vec!["file", "new", ".git/HEAD", "../out/keep", "../out/new"];
    // Beside a hidden path, Landlock can grant only the files that exist at the start.
    files.extend((backend() == "linux").then_some("../home/.gitconfig"));
    for file in files {
        replace(scene, file, "# saved");
        assert_eq!(inside.does(("read", file)), "# saved");
    }
}

#[apply(case)]
fn what_the_host_puts_into_a_placeholder_shows_and_is_protected(scene: &mut Scene) {
    needs_enforced("protect");
    scene.git_folder(".git");
    let mut inside = scene.enter("");
    scene.put(".agents/skill", "new");
    eventually("it shows", || inside.tries("read .agents/skill").is_ok());
    assert_eq!(inside.does("list .agents"), "skill");
    inside.cannot("append .agents/skill");
    inside.cannot("write .agents/other");
    inside.leave();
    assert_eq!(scene.text(".agents/skill"), "new");
}

#[apply(case)]
fn a_placeholder_that_the_host_has_entered_ends_with_the_run(scene: &mut Scene) {
    needs_enforced("protect");
    let inside = scene.enter("");
    let entered = fs::File::open(scene.path(".codex")).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    inside.leave();
    assert_eq!(entered.metadata().unwrap().nlink(), 0);
}

#[apply(case)]
fn placeholders_are_removed_from_a_workspace_that_was_renamed(scene: &mut Scene) {
    needs_enforced("protect");
    let inside = scene.enter("");
    assert!(scene.has(".codex"));
    let (before, after) = (scene.path("."), scene.path("../renamed"));
    fs::rename(&before, &after).unwrap();
    inside.leave();
    fs::rename(after, before).unwrap();
    assert_eq!(scene.names("."), ["file"]);
}

#[apply(case)]
fn a_placeholder_that_another_run_may_write_is_left_to_it(scene: &mut Scene) {
    needs_enforced("protect");
    let first = scene.enter("");
    let mut second = scene.enter("--write .codex");
    first.leave();
    second.does("write .codex/config.toml new");
    second.leave();
    assert_eq!(scene.text(".codex/config.toml"), "new");
}

#[apply(case)]
fn the_users_own_sticky_folders_are_kept(scene: &mut Scene) {
    scene.host_sh("mkdir -m 1770 .vscode; mkdir -m 1700 .codex");
    scene.probe("", "exit 0").ok();
    assert_eq!(scene.names("."), [".codex", ".vscode", "file"]);
}

#[apply(case)]
fn a_replaced_protected_file_is_guarded_each_time(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put(".mcp.json", "{}");
    scene.git_folder(".git");
    let mut inside = scene.enter("--protect file --git-write");
    for round in ["# first", "# second", "# third"] {
        for file in [".mcp.json", "file", ".git/config"] {
            replace(scene, file, round);
            soon_fails(&mut inside, &format!("append {file}"));
            assert!(inside.does(("read", file)).starts_with(round));
        }
    }
}

#[apply(case)]
fn a_replaced_protected_folder_is_guarded(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put(".vscode/settings", "old");
    scene.put("a/b/guarded", "old");
    let mut inside = scene.enter("--protect a/b/guarded");
    for (folder, file) in [(".vscode", ".vscode/settings"), ("a", "a/b/guarded")] {
        fs::rename(scene.path(folder), scene.path(format!("{folder}-aside"))).unwrap();
        scene.put(file, "new");
        soon_fails(&mut inside, &format!("append {file}"));
    }
}

/// `git clean -fd` on the host does this.
#[apply(case)]
fn a_placeholder_that_the_host_removes_comes_back_and_leaves_no_trace(scene: &mut Scene) {
    needs_enforced("protect");
    let mut inside = scene.enter("");
    scene.remove(".codex");
    eventually("it is guarded again", || {
        inside.tries("mount-is-read-only .codex").as_deref() == Ok("true")
    });
    scene.stops_in(&mut inside, &["write .codex/planted"]);
    inside.leave();
    assert_eq!(scene.names("."), ["file"]);
}

#[apply(case)]
fn a_repository_that_the_host_makes_in_a_placeholder_is_protected_and_kept(scene: &mut Scene) {
    needs_enforced("protect");
    let mut inside = scene.enter("");
    scene.git_folder(".git");
    scene.stops_in(&mut inside, &["write .git/hooks/new"]);
    inside.leave();
    assert_eq!(scene.names("."), [".git", "file"]);
}

#[apply(case)]
fn a_replaced_hidden_path_is_hidden(scene: &mut Scene) {
    let files = [
        "../home/.git-credentials",
        "../home/.aws/credentials",
        "../out/keep",
    ];
    scene.hides("--hide ../out/keep", &files);
    let mut inside = scene.enter("--hide ../out/keep");
    scene.remove("../home/.aws");
    scene.mkdir("../home/.aws");
    for file in files {
        replace(scene, file, SECRET);
        eventually(&format!("{file} is hidden"), || {
            inside.tries(("read", file)).as_deref() != Ok(SECRET)
        });
    }
}

/// The user logs in to a service while an agent's run lasts.
#[apply(case)]
fn a_credential_store_that_appears_is_hidden(scene: &mut Scene) {
    needs_namespaces();
    let mut inside = scene.enter("");
    for file in ["../home/.netrc", "../home/.config/gh/hosts.yml"] {
        scene.put(file, SECRET);
        eventually(&format!("{file} is hidden"), || {
            inside.tries(("read", file)).as_deref() != Ok(SECRET)
        });
    }
}

#[apply(case)]
fn the_run_ends_cleanly_when_the_host_removes_the_workspace(scene: &mut Scene) {
    let inside = scene.enter("");
    fs::rename(scene.path("."), scene.path("../gone")).unwrap();
    inside.leave();
    assert!(!scene.has("."));
}

#[apply(case)]
fn a_hooks_folder_that_the_host_names_during_a_run_is_reported(scene: &mut Scene) {
    scene.git_folder(".git");
    let mut inside = scene.enter("--report ../report.json");
    scene.put(".husky/pre-commit", "good");
    scene.put(".git/config", "[core]\nhooksPath = .husky\n");
    inside.does("append .husky/pre-commit");
    inside.leave();
    let report: serde_json::Value = serde_json::from_str(&scene.text("../report.json")).unwrap();
    assert_eq!(
        report["appeared"],
        serde_json::json!([scene.shown(".husky")])
    );
}
