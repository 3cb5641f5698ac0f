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
        ("os.mkdir('../out/folder')", 0),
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
fn another_runs_placeholder_is_named_as_the_cause(scene: &mut Scene) {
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
    scene.put("../out/chosen.toml", "");
    let answer = scene.cli("why --config ../out/chosen.toml write ../out/new");
    let is_offered = answer.exits(1).stdout.contains("--write");
    let run = scene.probe("--config ../out/chosen.toml --write ../out", "exit 0");
    assert_eq!(is_offered, run.status.success(), "{answer}{run}");
}

#[apply(case)]
fn making_a_reserved_name_is_a_denial(scene: &mut Scene) {
    needs_enforced("protect");
    let found = explained_python(scene, "os.mkdir('.codex')");
    assert_eq!(found, [format!("write {}", scene.shown(".codex"))]);
    scene.run(scene.suggested_flags(), "mkdir .codex").ok();
}

#[apply(case)]
fn the_flag_for_touching_a_link_lets_it_be_touched(scene: &mut Scene) {
    needs_enforced("write");
    scene.link("keep", "../out/link");
    scene.run(EXPLAIN, "touch -h ../out/link").exits(1);
    scene
        .run(scene.suggested_flags(), "touch -h ../out/link")
        .ok();
}

#[apply(case)]
fn a_rename_to_outside_says_that_the_flag_is_not_enough(scene: &mut Scene) {
    needs_enforced("write");
    let rename = |names: &str| scene.probe(EXPLAIN, ("rename", names));
    rename("file ../out/new").mentions(&["as mv does"]);
    assert!(
        !rename("../out/keep ../out/new")
            .exits(1)
            .stderr
            .contains("mv does")
    );
    scene
        .probe(scene.suggested_flags(), "rename ../out/keep ../out/new")
        .ok();
}

#[apply(case)]
fn root_is_offered_no_flag_for_another_users_file(scene: &mut Scene) {
    scene.needs_to_observe("write");
    scene.needs_tool("chown 65533:65533 file");
    let done = scene.probe(EXPLAIN, "append file");
    done.exits(1)
        .mentions(&["no capabilities", "no further flag"]);
}

#[apply(case)]
fn a_port_that_is_served_only_at_another_address_is_no_denial(scene: &mut Scene) {
    scene.needs_to_observe("connect");
    let server = TcpListener::bind("127.0.0.2:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for (host, denials) in [("127.0.0.1", 0), ("127.0.0.2", 1)] {
        scene
            .probe(EXPLAIN, format!("call tcp:{host}:{port}"))
            .exits(1);
        assert_eq!(scene.denials().len(), denials, "{host}");
    }
}

#[apply(case)]
fn a_flood_of_one_cause_leaves_room_for_the_next(scene: &mut Scene) {
    needs_enforced("protect");
    scene.git_folder(".git");
    let script = "for i in $(seq 1100); do true >../out/$i; done 2>&-; true >.git/index";
    let done = scene.run(EXPLAIN, ["sh", "-c", &format!("set +e; {script}")]);
    done.mentions(&["more than 1000 denials", "--git-write"]);
    assert_eq!(scene.denials().len(), 1000);
}

#[apply(case)]
fn the_summary_has_one_line_for_a_tree_and_one_for_each_other_cause(scene: &mut Scene) {
    needs_enforced("protect");
    scene.git_folder(".git");
    for number in 0..15 {
        scene.put(format!("../out/tree/{number}"), "");
        scene.put(format!("../out/loose{number}"), "");
    }
    let summary = |script: &str| scene.run(EXPLAIN, ["sh", "-c", script]).stderr;
    let of_a_tree = summary("chmod -R g+w ../out/tree 2>&-");
    assert_eq!(of_a_tree.lines().count(), 1, "{of_a_tree}");
    scene.put("../out/tree/.git/index", "");
    let with_git = summary("touch ../out/tree/new ../out/tree/.git/new 2>&-");
    assert_eq!(with_git.lines().count(), 2, "{with_git}");
    let of_many = summary("chmod g+w ../out/loose* 2>&-; touch .git/index 2>&-");
    assert!(
        of_many.contains("--git-write") && of_many.contains("6 more"),
        "{of_many}"
    );
}

/// An event loop reaps a child as soon as its pidfd is ready, and takes any other answer for a fault.
#[apply(case)]
fn a_child_can_be_reaped_as_soon_as_its_pidfd_is_ready(scene: &mut Scene) {
    let script = "import select, signal, sys, threading, time
def end(how):
    if how > 1:
        threading.Thread(target=time.sleep, args=[60]).start()
    os._exit(0) if how % 2 else time.sleep(60)
for round in range(120):
    pid = os.fork() or end(round % 4)
    pidfd = os.pidfd_open(pid)
    if round % 2 == 0:
        time.sleep(0.002)
        os.kill(pid, signal.SIGKILL)
    select.select([pidfd], [], [])
    assert os.waitpid(pid, os.WNOHANG)[0], round
    os.close(pidfd)";
    scene.needs_tool("python3 --version");
    let script = format!("import os\n{script}");
    scene.run(EXPLAIN, ["python3", "-Bc", &script]).ok();
}

#[apply(case)]
fn an_ignored_signal_interrupts_no_wait(scene: &mut Scene) {
    scene.needs_tool("python3 --version");
    let script = "import ctypes, os, time
libc = ctypes.CDLL(None)
os.fork() or (time.sleep(0.1), os._exit(0))
print(libc.epoll_wait(libc.epoll_create1(0), ctypes.create_string_buffer(16), 1, 400))";
    assert_eq!(scene.host(["python3", "-Bc", script]), "0");
    assert_eq!(scene.run(EXPLAIN, ["python3", "-Bc", script]).ok(), "0");
}

#[apply(case)]
fn a_command_that_goes_on_to_make_its_own_in_tmp_was_denied_nothing(scene: &mut Scene) {
    crate::harness::linux::needs_namespaces();
    let hosts = tempfile::tempdir_in("/tmp").unwrap();
    let _server = std::os::unix::net::UnixListener::bind(hosts.path().join("socket")).unwrap();
    let attempts = format!(
        "import contextlib, shutil
top = {:?}
with contextlib.suppress(OSError): open(top + '/log', 'w')
with contextlib.suppress(OSError): socket.socket(socket.AF_UNIX).connect(top + '/socket')",
        hosts.path()
    );
    assert_eq!(explained_python(scene, &attempts).len(), 2);
    let recovery = "os.mkdir(top); open(top + '/log', 'w'); shutil.rmtree(top)";
    let found = explained_python(scene, &format!("{attempts}\n{recovery}"));
    assert_eq!(found, [""; 0]);
}
