//! `protect`: names that stay read-only inside a writable root.

use crate::harness::*;

const FOLDERS: [&str; 9] = [
    ".git", ".codex", ".agents", ".penfold", ".claude", ".gemini", ".cursor", ".vscode", ".idea",
];

fn fill(scene: &Scene, root: &str) {
    FOLDERS
        .iter()
        .for_each(|name| scene.put(format!("{root}/{name}/settings"), "mine"));
    scene.put(format!("{root}/.mcp.json"), "{}");
}

fn changes_in(root: &str) -> Vec<String> {
    let both = |name| {
        [
            format!("append {root}/{name}/settings"),
            format!("write {root}/{name}/new"),
        ]
    };
    let folders = FOLDERS.into_iter().flat_map(both);
    folders
        .chain([format!("append {root}/.mcp.json")])
        .collect()
}

#[apply(case)]
fn protected_names_can_be_read_and_not_changed(scene: &mut Scene) {
    needs("protect");
    fill(scene, ".");
    assert_eq!(
        scene.probe("", "read .git/settings + read .mcp.json").ok(),
        "mine\n{}"
    );
    scene.stops("", &changes_in("."));
}

#[apply(case)]
fn they_are_protected_in_every_root(scene: &mut Scene) {
    needs("protect");
    fill(scene, "../out");
    fill(scene, "inner");
    let steps = [changes_in("../out"), changes_in("inner")].concat();
    scene.stops("--write ../out --write inner", &steps);
}

#[apply(case)]
fn they_cannot_be_removed_renamed_or_replaced(scene: &mut Scene) {
    needs_enforced("protect");
    fill(scene, ".");
    let steps = [
        "set-time .git/settings",
        "rename .git/settings taken",
        "rename .git moved",
        "remove .claude/settings",
        "remove .vscode",
        "set-read-only .idea/settings",
        "rename file .mcp.json",
        "remove .mcp.json",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn a_new_hard_link_does_not_open_a_protected_file(scene: &mut Scene) {
    needs("protect");
    fill(scene, ".");
    let mut inside = scene.enter("");
    for (index, file) in [".git/settings", ".mcp.json"].into_iter().enumerate() {
        let _ = inside.tries(format!("hard-link {file} link{index}"));
        scene.stops_in(&mut inside, &[format!("append link{index}")]);
    }
}

#[apply(case)]
fn similar_and_deeper_names_stay_writable(scene: &mut Scene) {
    let files = [
        ".gitignore",
        ".github/ci.yml",
        ".git-blame",
        ".codex.md",
        "docs/.vscode/x",
    ];
    files.iter().for_each(|file| scene.put(file, "old"));
    scene.git_folder(".git");
    scene.allows("", &files.map(|file| format!("append {file}")));
}

#[apply(case)]
fn write_on_the_same_path_lifts_the_protection(scene: &mut Scene) {
    needs("protect");
    fill(scene, ".");
    let flags = "--write .vscode --write .mcp.json --write .git";
    scene.allows(
        flags,
        &["write .vscode/new", "append .mcp.json", "write .git/new"],
    );
    scene.stops(flags, &["write .claude/new"]);
}

#[apply(case)]
fn write_on_the_workspace_or_below_a_name_lifts_no_more(scene: &mut Scene) {
    needs("protect");
    scene.put(".claude/notes/today", "old");
    let flags = "--write . --write .claude/notes";
    scene.allows(flags, &["append .claude/notes/today"]);
    scene.stops(flags, &["write .claude/settings.json"]);
}

#[apply(case)]
fn protect_closes_a_file_and_a_folder(scene: &mut Scene) {
    needs("protect");
    scene.put("docs/page", "old");
    let flags = "--protect file --protect docs/";
    scene.allows(flags, &["write file2", "write docs2/page"]);
    scene.stops(
        flags,
        &[
            "append file",
            "truncate file",
            "append docs/page",
            "mkdir docs/new",
        ],
    );
}

#[apply(case)]
fn protect_on_an_absent_path_keeps_it_absent(scene: &mut Scene) {
    needs_enforced("protect");
    scene.stops(
        "--protect later --protect a/b/c",
        &["write later", "write a/b/c/d"],
    );
}

#[apply(case)]
fn protect_on_the_workspace_closes_it(scene: &mut Scene) {
    needs("protect");
    scene.stops("--protect .", &["append file", "write new"]);
}

#[apply(case)]
fn protect_is_honoured_or_refused(scene: &mut Scene) {
    let done = scene.probe("--protect file", "say started + append file");
    assert_eq!(scene.text("file"), "one", "{done}");
    if done.stdout.is_empty() {
        done.fails_in_one_line(125, &["protect"]);
    }
}

#[apply(case)]
fn the_folders_that_lead_to_one_cannot_be_renamed(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put("a/b/c/guarded", "old");
    scene.git_folder("vendor/lib/.git");
    let flags = "--protect a/b/c/guarded";
    scene.allows(
        flags,
        &[
            "write a/b/c/new",
            "rename a/b/c/new a/b/c/newer",
            "mkdir vendor/more",
        ],
    );
    let steps = [
        "rename a/b/c a/b/moved",
        "rename a/b a/moved",
        "rename a moved",
        "rename vendor/lib vendor/moved",
        "rename vendor elsewhere",
    ];
    scene.stops(flags, &steps);
}

/// Tools write a draft in one folder and rename it into another, and few fall back on copying.
#[apply(case)]
fn files_still_move_in_and_out_of_those_folders(scene: &mut Scene) {
    scene.git_folder("vendor/lib/.git");
    scene.put("build/tree/leaf", "built");
    let steps = [
        "rename file vendor/lib/file",
        "rename vendor/lib/file vendor/file",
        "hard-link vendor/file linked",
        "rename build/tree vendor/lib/tree",
        "rename vendor/lib/tree tree",
    ];
    scene.allows("", &steps);
}

#[apply(case)]
fn repositories_up_to_two_folders_down_are_protected(scene: &mut Scene) {
    needs("protect");
    let folders = [
        "one/.git",
        "one/two/.git",
        ".dotted/two/.git",
        "../out/a/b/.git",
    ];
    folders.iter().for_each(|folder| scene.git_folder(folder));
    scene.allows("", &["write one/two/source"]);
    scene.stops(
        "--write ../out",
        &folders.map(|folder| format!("write {folder}/hooks/new")),
    );
}

#[apply(case)]
fn a_repository_made_between_two_runs_is_found(scene: &mut Scene) {
    needs("protect");
    (0..300).for_each(|n| scene.put(format!("crowd/{n}"), ""));
    scene.mkdir("crowd/old");
    scene.probe("", "exit 0").ok();
    scene.git_folder("crowd/old/.git");
    scene.stops("", &["write crowd/old/.git/hooks/new"]);
    scene.remove("crowd/old");
    scene.git_folder("crowd/new/.git");
    scene.stops("", &["write crowd/new/.git/hooks/new"]);
}

#[apply(case)]
fn a_gitdir_pointer_and_its_target_are_protected(scene: &mut Scene) {
    needs("protect");
    scene.git_folder("deep/down/in/store");
    for ending in ["\n", "\r\n", ""] {
        scene.put(".git", format!("gitdir: deep/down/in/store{ending}"));
        scene.stops("", &["append deep/down/in/store/HEAD", "append .git"]);
    }
}

#[apply(case)]
fn the_hooks_path_is_protected_present_or_absent(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    scene.put(".git/config", "[core]\n\thooksPath = tools/hooks\n");
    scene.stops("", &["write tools/hooks/pre-commit"]);
    scene.stops("", &["append tools/hooks/pre-commit"]);
    scene.allows("", &["write tools/other"]);
}

#[apply(case)]
fn a_hooks_path_in_the_users_git_config_is_protected(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    scene.put(
        "../home/.gitconfig",
        "\u{feff}[CORE]\r\n\tHooksPath = \"my hooks\" # why\r\n",
    );
    scene.stops("", &[["write", "my hooks/pre-commit"]]);
}

#[apply(case)]
fn included_config_is_protected_to_any_depth(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    let includes = "[include]\npath = ../shared\n[includeIf \"onbranch:x\"]\npath = ../absent\n";
    scene.put(".git/config", includes);
    scene.put("shared", "[include]\npath = more/second\n");
    scene.put(
        "more/second",
        "[include]\npath = ../shared\n[core]\nhooksPath = from-include\n",
    );
    let steps = [
        "append shared",
        "append more/second",
        "write absent",
        "write from-include/x",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn penfolds_own_config_and_state_are_never_writable(scene: &mut Scene) {
    needs("write");
    scene.put(Scene::CONFIG, "");
    let mut inside = scene.enter("");
    scene.stops_in(&mut inside, &[("append", Scene::CONFIG)]);
    let _ = inside.tries(format!("write {}/planted", Scene::STATE));
    assert!(!scene.has(format!("{}/planted", Scene::STATE)));
    for own in [Scene::CONFIG, Scene::STATE] {
        scene.refuses(("--write", own), &["penfold's own"]);
    }
}

#[apply(case)]
fn a_config_file_in_the_workspace_cannot_be_changed_by_its_run(scene: &mut Scene) {
    needs("protect");
    scene.put("mine.toml", "");
    scene.stops("--config mine.toml", &["append mine.toml"]);
}
