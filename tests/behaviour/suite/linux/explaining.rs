//! What `--explain` makes of Linux's own calls.

use std::net::{TcpListener, UdpSocket};

use crate::harness::*;

#[track_caller]
fn explained_python(scene: &Scene, statement: &str) -> Vec<String> {
    scene.needs_tool("python3 --version");
    let script = format!("import os, socket\nprint('started')\n{statement}");
    scene
        .run(EXPLAIN, ["python3", "-Bc", &script])
        .prints(&["started"]);
    scene.denials()
}

#[apply(case)]
fn a_call_that_would_fail_anyway_is_no_denial(scene: &mut Scene) {
    scene.needs_to_observe("write");
    std::fs::create_dir(scene.path("../out/folder")).unwrap();
    for (statement, denials) in [
        ("os.rename('absent', '../out/new')", 0),
        ("os.rename('file', '../out/new')", 1),
        ("os.unlink('../out/folder')", 0),
        ("os.rmdir('../out/folder')", 1),
        ("os.rmdir('../out/keep')", 0),
        ("os.unlink('../out/keep')", 1),
    ] {
        let found = explained_python(scene, statement);
        assert_eq!(found.len(), denials, "{statement}: {found:?}");
    }
}

#[apply(case)]
fn a_datagram_is_never_offered_a_relay(scene: &mut Scene) {
    scene.needs_to_observe("connect");
    let send = |port: u16| {
        let socket = "socket.socket(type=socket.SOCK_DGRAM)";
        explained_python(
            scene,
            &format!("{socket}.sendto(b'!', ('127.0.0.1', {port}))"),
        )
    };
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(send(tcp.local_addr().unwrap().port()), [""; 0]);
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    assert_eq!(send(udp.local_addr().unwrap().port()).len(), 1);
    assert_eq!(scene.suggested_flags(), ["--net"]);
}

#[apply(case)]
fn a_folder_that_leads_to_a_protected_path_is_explained(scene: &mut Scene) {
    needs_enforced("protect");
    scene.git_folder("vendor/lib/.git");
    scene.probe(EXPLAIN, "rename vendor moved").exits(1);
    assert_eq!(
        scene.denials(),
        [format!("write {}", scene.shown("vendor"))]
    );
    scene
        .probe(scene.suggested_flags(), "rename vendor moved")
        .ok();
}

#[apply(case)]
fn the_flags_for_removing_a_nested_repository_remove_it(scene: &mut Scene) {
    needs_enforced("protect");
    scene.git_folder(".git");
    scene.git_folder("dep/.git");
    scene.run(EXPLAIN, ["rm", "-rf", "dep"]).exits(1);
    scene
        .run(scene.suggested_flags(), ["rm", "-rf", "dep"])
        .ok();
    assert!(!scene.path("dep").exists());
}

#[apply(case)]
fn a_tools_new_folder_in_home_is_offered_by_itself(scene: &mut Scene) {
    scene.needs_to_observe("write");
    scene
        .probe(EXPLAIN, "mkdir ../home/.tool")
        .exits(1)
        .mentions(&["make it outside"]);
}

#[apply(case)]
fn a_host_that_is_allowed_already_is_not_offered_again(scene: &mut Scene) {
    scene.needs_to_observe("connect");
    let server = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = server.local_addr().unwrap();
    let flags = format!("{EXPLAIN} --allow-host {address}");
    scene.probe(&*flags, format!("call tcp:{address}")).exits(1);
    assert_eq!(scene.suggested_flags(), ["--net"]);
}

#[apply(case)]
fn another_runs_stand_in_is_named_as_the_cause(scene: &mut Scene) {
    needs_enforced("protect");
    let other = scene.enter("--protect out.txt");
    scene
        .probe(EXPLAIN, "write out.txt")
        .exits(1)
        .mentions(&["another run"]);
    other.leave();
}

#[apply(case)]
fn no_root_is_offered_that_the_backend_would_refuse(scene: &mut Scene) {
    scene.mkdir("../home/.config");
    let answer = scene.cli("why write ../home/.config/new");
    let is_offered = answer.exits(1).stdout.contains("--write");
    let run = scene.probe("--write ../home/.config", "exit 0");
    assert_eq!(is_offered, run.status.success(), "{answer}{run}");
}
