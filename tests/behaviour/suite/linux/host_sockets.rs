//! The host's Unix sockets under other names, on a kernel whose Landlock cannot close them.

use std::fs;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

/// Starts penfold through a wrapper, and on a later kernel with Landlock 8. The filter that lowers
/// the version rules out `--explain`, so that pass tests the kernel as it is.
fn before_landlock_9(scene: &mut Scene, wrapper: impl Words) {
    needs_namespaces();
    match scene.landlock_abi() >= 9 && !is_explaining() {
        true => scene.wrap((wrapper, probe_path(), "wrap landlock=8")),
        false => scene.wrap(wrapper),
    }
}

/// A wrapper that runs some lines in mounts of its own.
fn after_mounting(scene: &Scene, lines: &str) -> Vec<std::ffi::OsString> {
    scene.needs_tool((probe_path(), "wrap own-mounts mount --bind . ."));
    let script = format!("{lines}; exec \"$@\"");
    (
        probe_path(),
        "wrap own-mounts",
        ["sh", "-ec", &script, "sh"],
    )
        .words()
}

fn endpoint(scene: &Scene, path: &str) -> String {
    format!("unix:{}", scene.shown(path))
}

/// The control calls each path through the same wrapper, and gets the server's first answers.
#[track_caller]
fn closes(scene: &mut Scene, wrapper: impl Words, paths: &[&str]) {
    before_landlock_9(scene, &wrapper);
    let mut inside = scene.enter("");
    for path in paths {
        inside.cannot(("call", endpoint(scene, path)));
    }
    inside.leave();
    for (earlier, path) in paths.iter().enumerate() {
        let answer = scene.host((&wrapper, probe_path(), "call", endpoint(scene, path)));
        assert_eq!(answer, format!("served {}", earlier + 1));
    }
}

#[apply(case)]
fn one_that_was_linked_into_place_is_closed(scene: &mut Scene) {
    let _server = Server::at(scene, &endpoint(scene, "../out/control.x7"));
    fs::hard_link(
        scene.path("../out/control.x7"),
        scene.path("../out/control"),
    )
    .unwrap();
    scene.remove("../out/control.x7");
    closes(scene, "", &["../out/control"]);
}

#[apply(case)]
fn one_with_two_names_is_closed_under_both(scene: &mut Scene) {
    let _server = Server::at(scene, &endpoint(scene, "first"));
    fs::hard_link(scene.path("first"), scene.path("second")).unwrap();
    closes(scene, "", &["first", "second"]);
}

#[apply(case)]
fn one_that_was_bound_by_a_relative_path_in_the_workspace_is_closed(scene: &mut Scene) {
    let name = format!("relative-{}", free_port());
    let _server = Server::at(scene, &format!("unix:{name}"));
    closes(scene, "", &[&name]);
}

#[apply(case)]
fn one_that_shows_through_bind_mounts_is_closed_at_each(scene: &mut Scene) {
    scene.mkdir("../out/deep/er");
    scene.mkdir("view");
    let _server = Server::at(scene, &endpoint(scene, "../out/deep/er/socket"));
    let lines = "mount --bind ../out/deep view; mount --bind view/er/socket ../out/keep";
    let wrapper = after_mounting(scene, lines);
    closes(scene, wrapper, &["view/er/socket", "../out/keep"]);
}

/// As in a container: the kernel does not list the socket, and its own folder is out of sight.
#[apply(case)]
fn one_that_was_mounted_in_from_another_network_is_closed(scene: &mut Scene) {
    scene.mkdir("../service");
    scene.mkdir("../given");
    let _server = Server::at(scene, &endpoint(scene, "../service/socket"));
    let lines = "mount --bind ../service ../given; mount --bind ../service/socket file
        mount -t tmpfs none ../service";
    let wrapper = (after_mounting(scene, lines), "unshare --net");
    closes(scene, wrapper, &["../given/socket", "file"]);
}

#[apply(case)]
fn a_dead_one_in_a_mounted_workspace_can_be_replaced(scene: &mut Scene) {
    scene.host((probe_path(), "listen", endpoint(scene, "dead")));
    let wrapper = after_mounting(scene, "mount --bind . .; cd \"$PWD\"");
    before_landlock_9(scene, wrapper);
    let again = "remove dead + listen unix:dead + call unix:dead";
    scene.probe("", again).ok();
}
