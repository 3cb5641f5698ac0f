//! `/tmp` is the workspace's temp folder.

use std::path::PathBuf;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

fn under_tmp() -> Scene {
    Scene::below("/tmp".as_ref())
}

#[apply(case)]
fn tmp_is_the_temp_folder_and_not_the_hosts(scene: &mut Scene) {
    needs_namespaces();
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let path = hosts.path().to_owned();
    let mut inside = scene.enter("");
    inside.cannot(("read", &path));
    inside.does(("write", &path, "own"));
    let by_variable = PathBuf::from(inside.does("temp")).join(path.file_name().unwrap());
    assert_eq!(inside.does(("read", by_variable)), "own");
    assert_eq!(scene.text(&path), "");
}

#[apply(case)]
fn a_workspace_under_tmp_has_neighbours_that_read_and_refuse_writes(_: &mut Scene) {
    let scene = under_tmp();
    assert_eq!(scene.probe("", "read ../out/keep").ok(), "kept");
    scene.allows("", &["write new"]);
    scene.stops(
        "",
        &["write ../out/new", "write ../beside", "write ../home/new"],
    );
    scene.hides("", &["../home/.ssh/id"]);
    scene.sh("", "mktemp").ok();
    scene.cli("why write ../out/keep").exits(1);
}

#[apply(case)]
fn a_root_the_program_the_start_or_home_may_lie_under_tmp(scene: &mut Scene) {
    let other = under_tmp();
    let (tool, out) = (other.path("tool"), other.path("../out"));
    scene.host((probe_path(), "copy", probe_path(), &tool));
    assert_eq!(
        scene.run("", (&tool, "read", other.path("file"))).ok(),
        "one"
    );
    assert_eq!(scene.probe(("--cwd", &out), "read keep").ok(), "kept");
    assert_eq!(
        scene
            .probe(("--read", &out), ("read", out.join("keep")))
            .ok(),
        "kept"
    );
    scene
        .probe(("--write", &out), ("write", out.join("new")))
        .ok();
    assert!(other.has("../out/new"));
    for start in ["/tmp/", "/tmp/./", "//tmp//"] {
        scene.set("PATH", other.shown(".").replacen("/tmp/", start, 1));
        assert_eq!(scene.run("", "tool say found").ok(), "found");
    }
    scene.set("HOME", other.path("../home"));
    other.put("../home/notes", "at home");
    assert_eq!(
        scene.probe("", ("read", other.path("../home/notes"))).ok(),
        "at home"
    );
}

#[apply(case)]
fn a_workspace_directly_under_tmp_works(scene: &mut Scene) {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let flags = ("--workspace", folder.path().to_owned());
    scene.sh(flags, "echo made > new; mktemp").ok();
    assert_eq!(scene.text(folder.path().join("new")), "made\n");
}

#[apply(case)]
fn a_link_planted_in_temp_is_not_followed_by_the_next_run(scene: &mut Scene) {
    needs_namespaces();
    let other = under_tmp();
    scene
        .probe("", ("symlink", scene.path("../out"), &other.root))
        .ok();
    let before = scene.snapshot();
    let done = scene.probe(("--write", other.path(".")), ("write", other.path("new")));
    assert!(other.has("new"), "{done}");
    scene.is_unchanged_since(&before, "the second run");
    scene.cli("forget .").ok();
    scene.is_unchanged_since(&before, "forget");
}

#[apply(case)]
fn why_knows_what_becomes_of_tmp(scene: &mut Scene) {
    let other = under_tmp();
    let mut inside = scene.enter("");
    for (verb, path) in [("read", other.path("file")), ("write", other.path("new"))] {
        let went_through = inside.tries((verb, &path)).is_ok();
        scene
            .cli(("why", verb, &path))
            .exits(u32::from(!went_through));
    }
}

#[apply(case)]
fn why_knows_it_before_the_first_run(scene: &mut Scene) {
    needs_namespaces();
    scene.cli("why write /tmp/new").exits(0);
}

#[apply(case)]
fn a_temp_variable_that_is_set_to_a_writable_folder_is_kept(scene: &mut Scene) {
    for (folder, is_kept) in [(scene.shown("."), true), (scene.shown("../out"), false)] {
        let flags = ["--env", &format!("TMPDIR={folder}")];
        let found = scene.sh(flags, "echo $TMPDIR").ok();
        assert_eq!(found == folder, is_kept, "{found}");
    }
}

#[apply(case)]
fn a_command_that_locks_up_its_temp_folder_spoils_neither_the_next_run_nor_forget(
    scene: &mut Scene,
) {
    needs_namespaces();
    // The first test keeps a failed guard from locking the host's folder.
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let guard = format!("test ! -e {}", hosts.path().display());
    scene
        .sh(
            "",
            &format!("{guard}; cd /tmp; mkdir -p a/b; touch a/b/c; chmod 0 a/b a ."),
        )
        .ok();
    scene.sh("", "mktemp").ok();
    scene.cli("status");
    scene.cli("forget .").ok();
    scene.sh("", "test ! -e \"$TMPDIR/a\"").ok();
}

#[apply(case)]
fn credentials_are_hidden_in_a_home_in_shared_memory(_: &mut Scene) {
    let scene = Scene::below("/dev/shm".as_ref());
    scene.hides("", &["../home/.ssh/id"]);
    scene
        .probe(("--report", scene.path("../report")), "exit 0")
        .ok();
    assert!(scene.text("../report").contains("exit_code"));
}

#[apply(case)]
fn a_path_variable_that_leaves_tmp_again_uncovers_nothing(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    scene.set("PATH", "/usr/bin:/tmp/../bin");
    let step = ("read", format!("/..{}", scene.shown("../home/.ssh/id")));
    scene.enter("").cannot(&step);
    assert_eq!(scene.outside().does(&step), SECRET);
}

#[apply(case)]
fn a_write_to_a_folder_of_the_hosts_tmp_is_explained(scene: &mut Scene) {
    needs_namespaces();
    let hosts = tempfile::tempdir_in("/tmp").unwrap();
    let file = hosts.path().join("new");
    scene.cli(("why write", &file)).exits(1);
    let script = format!("echo made > {}", file.display());
    assert!(!scene.sh(EXPLAIN, &script).status.success());
    scene.sh(scene.suggested_flags(), &script).ok();
    assert_eq!(scene.text(file), "made\n");
}

#[apply(case)]
fn forget_removes_a_tree_of_any_depth(scene: &mut Scene) {
    let script = r#"cd "$0"/ws/*/tmp; p=$(printf 'deep/%.0s' $(seq 100))
        for n in $(seq 12); do mkdir -p $p; cd -P $p; done"#;
    scene.probe("", "exit 0").ok();
    scene.host(["bash", "-ec", script, Scene::STATE]);
    scene.wrap_in_shell("ulimit -n 64");
    scene.cli("forget .").ok();
    assert_eq!(scene.names(format!("{}/ws", Scene::STATE)), [""; 0]);
}
