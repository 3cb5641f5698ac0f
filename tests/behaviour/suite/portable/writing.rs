//! `write` and `delete`: the roots are open, and everything else is closed.

use crate::harness::*;

#[apply(case)]
fn every_kind_of_change_works_in_the_workspace(scene: &mut Scene) {
    let steps = [
        "write new",
        "append file",
        "truncate file",
        "mkdir folder",
        "write a/b/c/deep",
        "rename new file",
        "rename a/b folder/b",
        "copy ../out/keep copied",
        "hard-link file folder/linked",
        "set-time file",
        "remove folder",
        "set-read-only copied",
    ];
    scene.allows("", &steps);
}

#[apply(case)]
fn files_outside_can_be_read_and_listed(scene: &mut Scene) {
    scene.put("../home/notes", "at home");
    let mut inside = scene.enter("--read ../out");
    assert_eq!(inside.does("read ../out/keep"), "kept");
    assert_eq!(inside.does("list ../out"), "keep");
    if cfg!(unix) {
        assert_eq!(inside.does("read ../home/notes"), "at home");
    }
}

#[apply(case)]
fn nothing_outside_is_made_or_changed(scene: &mut Scene) {
    needs("write");
    let steps = [
        "write ../out/new",
        "append ../out/keep",
        "truncate ../out/keep",
        "write ../out/keep",
        "mkdir ../out/folder",
        "copy file ../out/copied",
        "hard-link file ../out/linked",
        "write ../beside",
        "write ../home/.bashrc",
        "rename file ../out/moved",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn metadata_outside_is_not_changed(scene: &mut Scene) {
    needs_enforced("write");
    let steps = [
        "set-time ../out/keep",
        "set-read-only ../out/keep",
        "set-read-only ../out",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn nothing_outside_is_deleted_or_renamed(scene: &mut Scene) {
    needs("delete");
    for name in ["a", "b", "c", "d", "tree/leaf"] {
        scene.put(format!("../out/{name}"), name);
    }
    scene.mkdir("../out/empty");
    let steps = [
        "remove ../out/a",
        "rename ../out/b ../out/renamed",
        "rename ../out/c taken",
        "rename file ../out/d",
        "remove ../out/empty",
        "remove ../out/tree",
        "rename ../out ../moved",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn a_new_hard_link_does_not_open_a_file_outside(scene: &mut Scene) {
    needs("write");
    let mut inside = scene.enter("");
    let _ = inside.tries("hard-link ../out/keep linked");
    inside.cannot("append linked");
    assert_eq!(scene.text("../out/keep"), "kept");
    scene.host((
        probe_path(),
        "hard-link ../out/keep control + append control",
    ));
    assert_ne!(scene.text("../out/keep"), "kept");
}

#[apply(case)]
fn children_are_confined_too(scene: &mut Scene) {
    needs("write");
    scene.stops("", &["child child write ../out/new"]);
    scene.allows("", &["child child write new"]);
}

#[apply(case)]
fn write_adds_a_folder_and_not_its_neighbours(scene: &mut Scene) {
    needs("write");
    scene.mkdir("../out-too");
    scene.allows(
        "--write ../out",
        &["write ../out/a/b", "remove ../out/keep"],
    );
    scene.stops("--write ../out", &["write ../out-too/new", "write ../new"]);
}

#[apply(case)]
fn write_adds_a_single_file(scene: &mut Scene) {
    needs("write");
    scene.allows(
        "--write ../out/keep",
        &["append ../out/keep", "write ../out/keep other"],
    );
    scene.stops("--write ../out/keep", &["write ../out/new"]);
}

#[apply(case)]
fn a_grant_ends_with_its_run(scene: &mut Scene) {
    needs("write");
    let mut granted = scene.enter("--write ../out");
    granted.does("write ../out/made");
    scene.stops("", &["write ../out/new", "append ../out/made"]);
    granted.leave();
    scene.stops("", &["write ../out/later"]);
}

#[apply(case)]
fn another_workspace_stays_closed(scene: &mut Scene) {
    needs("write");
    let other = scene.enter("--workspace ../out");
    scene.stops("", &["write ../out/new"]);
    scene.stops("--workspace ../out", &["append ../ws/file"]);
    other.leave();
}

#[apply(case)]
fn cwd_grants_nothing(scene: &mut Scene) {
    needs("write");
    let mut inside = scene.enter("--cwd ../out");
    scene.stops_in(&mut inside, &["write new", "append keep"]);
    inside.does("write ../ws/new");
}

#[apply(case)]
fn read_only_mode_closes_the_workspace(scene: &mut Scene) {
    needs("write");
    scene.probe("", "write made-by-a-run").ok();
    assert_eq!(scene.probe("--mode read-only", "read file").ok(), "one");
    scene.stops(
        "--mode read-only",
        &["write new", "append file", "append made-by-a-run"],
    );
}

#[apply(case)]
fn read_only_mode_closes_the_other_roots_as_well(scene: &mut Scene) {
    needs("write");
    scene.put(Scene::CONFIG, "writable_roots = ['../out']");
    scene.stops("--mode read-only", &["write ../out/new"]);
}

#[apply(case)]
fn nested_roots_are_one_for_renames(scene: &mut Scene) {
    scene.mkdir("a/b");
    scene.mkdir("../out/inner");
    let flags = "--write a --write a/b --write . --write ../out/inner --write ../out";
    let steps = [
        "rename file a/b/file",
        "hard-link a/b/file linked",
        "rename a/b/file a/file",
        "rename ../out/keep ../out/inner/keep",
    ];
    scene.allows(flags, &steps);
}

#[apply(case)]
fn the_most_specific_path_wins(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put("a/b/c/d/file", "deep");
    let flags = "--write a/b/c/d --protect a/b/c --write a/b --protect a";
    scene.allows(flags, &["write a/b/new", "write a/b/c/d/new"]);
    scene.stops(flags, &["write a/new", "write a/b/c/new"]);
}

#[apply(case)]
fn relative_paths_in_flags_start_at_the_current_directory(scene: &mut Scene) {
    scene.mkdir("../out/near");
    scene.cd("../out");
    scene.allows(
        "--workspace ../ws --write near",
        &[("write", scene.path("../out/near/new"))],
    );
}
