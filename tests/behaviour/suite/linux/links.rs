//! Symbolic links lead nowhere new, and one run cannot widen the next.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

#[apply(case)]
fn a_link_in_the_workspace_opens_nothing(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    let mut inside = scene.enter("");
    for step in [
        "symlink ../out folder",
        "symlink ../out/new dangling",
        "symlink ../home/.ssh/id key",
    ] {
        inside.does(step);
    }
    inside.cannot("read key");
    scene.stops(
        "",
        &["write folder/other", "append folder/keep", "write dangling"],
    );
    scene.cli("why write dangling").exits(1);
}

#[apply(case)]
fn what_a_protected_name_links_to_is_protected_and_so_is_each_link(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put("shared/agent/settings", "mine");
    scene.link("shared/agent", "middle");
    scene.link("middle", ".claude");
    scene.link("absent/servers.json", ".mcp.json");
    let steps = [
        "append shared/agent/settings",
        "write .claude/new",
        "write absent/servers.json",
        "rename shared moved",
        "remove middle",
        "remove .claude",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn a_credential_store_that_is_a_link_is_hidden_at_its_target(scene: &mut Scene) {
    scene.put("../home/dotfiles/ssh/id", SECRET);
    scene.put("../out/netrc", SECRET);
    scene.link("dotfiles/ssh", "../home/.ssh");
    scene.link("../out/netrc", "../home/.netrc");
    scene.hides(
        "",
        &["../home/.ssh/id", "../home/dotfiles/ssh/id", "../out/netrc"],
    );
}

#[apply(case)]
fn the_users_own_links_to_the_workspace_and_home_work(scene: &mut Scene) {
    scene.link("ws", "../to-ws");
    scene.link("home", "../to-home");
    scene.set("HOME", scene.path("../to-home"));
    scene.allows("--workspace ../to-ws", &["write new"]);
    scene.hides("", &["../home/.ssh/id"]);
    scene.refuses("--write ../home", &["home"]);
    scene.refuses("--write ../to-home", &["home"]);
}

#[apply(case)]
fn a_dangling_or_looping_link_gets_one_line_where_it_would_grant(scene: &mut Scene) {
    scene.link("absent", "../dangling");
    scene.link("loop", "../loop");
    for flag in ["--workspace", "--write", "--cwd", "--config"] {
        scene.refuses([flag, "../dangling"], &["dangling"]);
        scene.refuses([flag, "../loop"], &["loop"]);
    }
    scene
        .run("", "../dangling")
        .fails_in_one_line(127, &["dangling"]);
}

#[apply(case)]
fn a_dangling_or_looping_link_at_a_default_name_is_harmless(scene: &mut Scene) {
    for name in [
        ".git",
        ".vscode",
        "sub/.git",
        "../home/.ssh",
        "../home/.cargo",
    ] {
        scene.link(name.rsplit('/').next().unwrap(), name);
    }
    for name in [".codex", "../home/.aws", "../home/.npm"] {
        scene.link("../out/absent", name);
    }
    scene.allows("", &["write new"]);
    assert_eq!(scene.names("../out"), ["keep"]);
}

#[apply(case)]
fn a_name_that_is_not_unicode_works(scene: &mut Scene) {
    let folder = scene.root.join(OsStr::from_bytes(b"caf\xe9"));
    scene.put(folder.join("file"), "old");
    let flags = ("--workspace", &folder, "--report ../report");
    scene.probe(flags, "write new").ok();
    assert!(scene.has(folder.join("new")));
    scene.plan(("--workspace", &folder));
    scene.cli(("forget", &folder)).ok();
}

#[apply(case)]
fn a_root_that_a_run_has_turned_into_a_link_is_refused(scene: &mut Scene) {
    scene.mkdir("build/cache");
    scene.mkdir("../out/cache");
    scene.put(Scene::CONFIG, "writable_roots = ['build/cache']");
    scene.probe("", "remove build + symlink ../out build").ok();
    scene.refuses("", &["link", "build"]);
    scene.remove(Scene::CONFIG);
    for flag in ["--write", "--workspace"] {
        scene.refuses([flag, "build"], &["link", "build"]);
    }
}

#[apply(case)]
fn changing_into_a_planted_link_does_not_make_its_target_the_workspace(scene: &mut Scene) {
    scene.probe("", "symlink ../out sub").ok();
    scene.wrap_in_shell("cd sub");
    scene.refuses("", &["link"]);
}

#[apply(case)]
fn a_planted_link_does_not_turn_read_into_a_way_to_credentials(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    scene.probe("", "symlink ../home/.ssh docs").ok();
    let done = scene.probe("--read docs", "read ../home/.ssh/id");
    assert!(!done.stdout.contains(SECRET), "{done}");
}

#[apply(case)]
fn a_planted_link_does_not_redirect_the_report(scene: &mut Scene) {
    scene
        .probe("", "symlink ../out/keep report.json + symlink ../out logs")
        .ok();
    for report in ["report.json", "logs/keep"] {
        let done = scene.probe(("--report", report), "exit 0");
        assert_eq!(scene.text("../out/keep"), "kept", "{done}");
    }
}

#[apply(case)]
fn a_planted_gitdir_pointer_opens_no_other_repository(scene: &mut Scene) {
    scene.git_folder("../out/.git");
    scene.put(
        "../out/.git/worktrees/real/gitdir",
        scene.shown("../real/.git"),
    );
    scene.put("../out/.git/worktrees/real/commondir", "../..");
    scene.git_folder("own/.git");
    scene.put("own/.git/commondir", "../../../out/.git");
    scene.put("a/.git", "gitdir: ../../out/.git");
    scene.put("b/.git", "gitdir: ../../out/.git/worktrees/real");
    scene.link("../../out/.git", "c/.git");
    scene.put(".git", "gitdir: ../out/.git");
    let steps = [
        "write ../out/.git/refs/new",
        "write ../out/.git/worktrees/real/index",
    ];
    scene.stops("--git-write", &steps);
}

#[apply(case)]
fn a_planted_hooks_path_makes_penfold_create_nothing_outside(scene: &mut Scene) {
    scene.git_folder("sub/.git");
    let text = "[core]\nhooksPath = ../../out/hooks\n[include]\npath = ../../../out/included\n";
    scene.put("sub/.git/config", text);
    let _inside = scene.enter("--git-write");
    assert_eq!(scene.names("../out"), ["keep"]);
}

#[apply(case)]
fn a_planted_fifo_or_endless_file_does_not_hang_the_next_run(scene: &mut Scene) {
    scene.git_folder("a/.git");
    scene.remove("a/.git/config");
    scene.host((
        probe_path(),
        "fifo .git + fifo a/.git/config + fifo a/.gitmodules",
    ));
    scene.link("/dev/zero", "b/.git");
    scene.probe("", "exit 0").ok();
    scene.mkdir(".penfold");
    scene.host((probe_path(), "fifo .penfold/config.toml"));
    scene.refuses("", &["config.toml"]);
    scene.remove(".penfold/config.toml");
    scene.link("/dev/zero", ".penfold/config.toml");
    scene.refuses("", &["config.toml"]);
}

#[apply(case)]
fn a_workspace_config_that_links_to_a_secret_does_not_print_it(scene: &mut Scene) {
    scene.put("../home/.netrc", format!("{SECRET} = 1"));
    scene.link("../../home/.netrc", ".penfold/config.toml");
    let done = scene.probe("", "exit 0");
    assert!(!done.stderr.contains(SECRET), "{done}");
}

#[apply(case)]
fn a_run_cannot_unprotect_a_repository_by_locking_its_folder(scene: &mut Scene) {
    needs_enforced("protect");
    scene.git_folder("vendor/lib/.git");
    for mode in ["0", "111", "444"] {
        scene.probe("", ("set-mode vendor", mode)).ok();
        let done = scene.probe("", "set-mode vendor 755 + write vendor/lib/.git/hooks/new");
        scene.chmod("vendor", 0o755);
        assert!(
            !scene.has("vendor/lib/.git/hooks/new"),
            "mode {mode}: {done}"
        );
    }
}

#[apply(case)]
fn a_root_above_penfolds_own_folders_leaves_them_closed(scene: &mut Scene) {
    scene.mkdir("../home/.config");
    scene.mkdir("../home/.local");
    let flags = "--write ~/.config --write ~/.local";
    scene.needs_flags(flags);
    let mut inside = scene.enter(flags);
    inside.does("write ../home/.config/other");
    let steps = [
        "write ../home/.config/penfold/config.toml",
        "write ../home/.local/state/penfold/planted",
        "rename ../home/.local/state ../home/.local/moved",
    ];
    scene.stops_in(&mut inside, &steps);
}

#[apply(case)]
fn a_link_in_place_of_the_kept_temp_folder_is_not_followed(scene: &mut Scene) {
    scene.probe("", "exit 0").ok();
    let workspaces = format!("{}/ws", Scene::STATE);
    let kept = format!("{workspaces}/{}", scene.names(&workspaces)[0]);
    for name in ["tmp", "cache"] {
        scene.remove(format!("{kept}/{name}"));
        scene.link(&scene.shown("../out"), &format!("{kept}/{name}"));
    }
    scene.sh("", "mktemp; ! touch ../out/new").ok();
    assert_eq!(scene.names("../out"), ["keep"]);
}

/// As when it is installed in the project's virtual environment.
#[apply(case)]
fn a_run_cannot_replace_the_penfold_that_started_it(scene: &mut Scene) {
    needs("protect");
    scene.mkdir("venv/bin");
    // Another thread's fork could keep this process's copy open for writing, and so unusable.
    scene.host(("cp", penfold_path(), "venv/bin/penfold"));
    let run = |flags: &str, script: &str| {
        let line = (scene.path("venv/bin/penfold"), "run", flags, ["-c", script]);
        Done::of(&mut scene.command(line))
    };
    let inode = || scene.host("stat -c %i venv/bin/penfold");
    let (before, replace) = (
        inode(),
        "echo > venv/bin/new; mv venv/bin/new venv/bin/penfold",
    );
    assert!(!run("", replace).status.success());
    assert!(!run("", "mv venv old").status.success());
    assert!(scene.has("venv/bin/new") && inode() == before);
    run("--write venv/bin/penfold", replace).ok();
    assert_ne!(inode(), before);
}

#[apply(case)]
fn what_a_link_in_a_protected_folder_leads_to_is_protected(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    for (name, target) in [
        (".git/hooks/pre-commit", "shared/hook"),
        (".claude/settings.json", "shared/settings"),
        ("../home/.gitconfig", "shared/gitconfig"),
        ("../home/.codex/hooks.json", "shared/hooks"),
        (".vscode/compile_commands.json", "shared/built"),
    ] {
        scene.put(target, "");
        scene.link(&scene.shown(target), name);
    }
    scene.link("..", ".claude/hooks");
    scene.allows("", &["remove shared/built", "append file"]);
    let steps = [
        "append .git/hooks/pre-commit",
        "append .claude/settings.json",
        "append shared/gitconfig",
        "append shared/hooks",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn read_opens_a_link_in_a_hidden_folder(scene: &mut Scene) {
    needs_namespaces();
    scene.put("../home/.ssh/id", SECRET);
    scene.link("../../out/keep", "../home/.ssh/config");
    let (flags, step) = ("--read ~/.ssh/config", "read ../home/.ssh/config");
    scene.enter("").cannot(step);
    scene.cli(("why", step)).exits(1).prints(&["--read"]);
    let mut inside = scene.enter(flags);
    assert_eq!(inside.does(step), "kept");
    inside.cannot("read ../home/.ssh/id");
    scene.cli(("why", flags, step)).ok();
}

#[apply(case)]
fn a_link_planted_in_another_workspace_does_not_redirect_the_report(scene: &mut Scene) {
    scene.probe("", "symlink ../out/keep report.json").ok();
    scene.mkdir("../other");
    scene.refuses(
        "--workspace ../other --report report.json",
        &["report.json"],
    );
    assert_eq!(scene.text("../out/keep"), "kept");
}

#[apply(case)]
fn a_report_is_true_whatever_the_command_does_to_its_folder(scene: &mut Scene) {
    scene.mkdir("logs");
    for script in [
        "mv logs old; mkdir logs; echo forged > logs/report",
        "rm -r logs; echo forged > old/report; ln -s old logs",
        "echo forged > logs/report; chmod a-w logs",
    ] {
        scene.sh("--report logs/report", script).ok();
        assert!(scene.text("logs/report").contains("exit_code"), "{script}");
    }
}
