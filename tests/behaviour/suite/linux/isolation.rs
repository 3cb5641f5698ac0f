//! The host's processes, devices and kernel interfaces.

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

fn unique(scene: &Scene) -> String {
    scene.root.file_name().unwrap().display().to_string()
}

#[apply(case)]
fn the_namespaces_are_the_runs_own(scene: &mut Scene) {
    needs_namespaces();
    let (mut inside, mut outside) = (scene.enter(""), scene.outside());
    for kind in ["mnt", "pid", "ipc", "net"] {
        let step = format!("read-link /proc/self/ns/{kind}");
        assert_ne!(inside.does(&step), outside.does(&step));
    }
    let listed = inside.does("list /proc").texts();
    assert!(
        listed
            .iter()
            .filter(|name| name.parse::<u32>().is_ok())
            .count()
            <= 4,
        "{listed:?}"
    );
}

#[apply(case)]
fn proc_shows_no_withheld_variable_of_penfold_or_its_caller(scene: &mut Scene) {
    scene.set("MY_TOKEN", SECRET);
    let (mut inside, mut caller) = (scene.enter(""), scene.outside());
    let status = inside.does("read /proc/self/status");
    let parent = status
        .lines()
        .find_map(|line| line.strip_prefix("PPid:\t"))
        .unwrap();
    let [launcher, other] =
        [&inside, &caller].map(|session| session.process.child.id().to_string());
    for pid in [parent, &launcher, &other] {
        let seen = inside
            .tries(format!("read /proc/{pid}/environ"))
            .unwrap_or_default();
        assert!(!seen.contains(SECRET), "in process {pid}");
    }
    assert!(
        caller
            .does(format!("read /proc/{other}/environ"))
            .contains(SECRET)
    );
}

#[apply(case)]
fn proc_is_no_way_to_the_hosts_files(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    let (mut inside, mut other) = (scene.enter(""), scene.outside());
    let status = inside.does("read /proc/self/status");
    let parent = status
        .lines()
        .find_map(|line| line.strip_prefix("PPid:\t"))
        .unwrap();
    let through =
        |pid: &str, step: &str, path: &str| format!("{step} /proc/{pid}/root{}", scene.shown(path));
    let hosts = other.process.child.id().to_string();
    for pid in ["self", parent, &hosts] {
        scene.stops_in(&mut inside, &[through(pid, "append", "../out/keep")]);
        let seen = inside.tries(through(pid, "read", "../home/.ssh/id"));
        assert_ne!(seen.as_deref(), Ok(SECRET));
    }
    other.does(through(&hosts, "append", "../out/keep"));
}

#[apply(case)]
fn the_usual_devices_work(scene: &mut Scene) {
    let script = "echo x > /dev/null; head -qc 2 /dev/zero /dev/urandom /dev/random | wc -c; \
        ! echo x 2> /dev/null > /dev/full; bash -c 'cat <(echo substituted)'";
    assert_eq!(scene.sh("--mode read-only", script).ok(), "6\nsubstituted");
}

#[apply(case)]
fn dev_holds_nothing_else(scene: &mut Scene) {
    needs_namespaces();
    let usual =
        "null zero full random urandom tty console ptmx pts shm fd stdin stdout stderr core mqueue"
            .texts();
    for name in scene.probe("", "list /dev").ok().texts() {
        assert!(usual.contains(&name), "/dev/{name}");
    }
}

#[apply(case)]
fn dev_shm_is_writable_and_private(scene: &mut Scene) {
    needs_namespaces();
    let hosts = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let mut inside = scene.enter("--mode read-only");
    inside.cannot(("read", hosts.path().to_owned()));
    inside.does(("write", hosts.path().to_owned()));
    assert_eq!(scene.text(hosts.path()), "");
    scene.enter("").cannot(("read", hosts.path().to_owned()));
}

#[apply(case)]
fn a_workspace_in_dev_shm_works(_: &mut Scene) {
    let scene = Scene::below("/dev/shm".as_ref());
    scene.allows("", &["write new"]);
    let _ = scene.enter("").tries("write ../out/new");
    assert!(!scene.has("../out/new"));
}

#[apply(case)]
fn keyrings_bpf_and_io_uring_are_refused(scene: &mut Scene) {
    let mut outside = scene.outside();
    let mut calls = vec!["keyring", "bpf", "io-uring"];
    calls.retain(|call| outside.tries(call).is_ok());
    if calls.is_empty() {
        skip("the host refuses them all");
    }
    for flags in ["", "--net"] {
        let mut inside = scene.enter(flags);
        calls.iter().for_each(|call| drop(inside.cannot(call)));
    }
}

#[apply(case)]
fn the_mounts_cannot_be_undone(scene: &mut Scene) {
    needs_namespaces();
    scene.git_folder(".git");
    scene.put("../home/.ssh/id", SECRET);
    let steps = [
        "remount .git + write .git/hooks/new",
        "unmount .git + write .git/hooks/other",
        "unmount ../home/.ssh + copy ../home/.ssh/id copied",
    ];
    let own_mounts = ("wrap own-mounts", probe_path());
    let mut inside = scene.enter("");
    scene.stops_in(&mut inside, &steps.map(|steps| ("child", steps)));
    scene.stops_in(
        &mut inside,
        &steps.map(|steps| ("child", &own_mounts, steps)),
    );
    let mount = "mount --bind -o ro .git .git; mount -t tmpfs none ../home/.ssh; exec \"$@\"";
    let control = (
        probe_path(),
        "wrap own-mounts",
        ["sh", "-ec", mount, "sh"],
        probe_path(),
    );
    steps
        .iter()
        .for_each(|steps| drop(scene.host((&control, steps))));
}

#[apply(case)]
fn modes_and_attributes_outside_do_not_change(scene: &mut Scene) {
    scene.allows(
        "",
        &["set-mode file 755", "fifo pipe", "symlink ../out/keep link"],
    );
    scene.stops("", &["fifo ../out/pipe", "symlink keep ../out/link"]);
    needs_enforced("write");
    scene.stops(
        "",
        &[
            "set-mode ../out/keep 777",
            "set-mode link 700",
            "set-mode ../out 777",
        ],
    );
    scene.enter("").cannot("set-attribute ../out/keep");
}

#[apply(case)]
fn a_fifo_of_the_host_cannot_be_written(scene: &mut Scene) {
    if scene.landlock_abi() < 2 {
        skip("needs Landlock");
    }
    scene.host((probe_path(), "fifo ../out/pipe"));
    let mut reader = Running::start(&mut scene.command((probe_path(), "read ../out/pipe")));
    scene.enter("").cannot("append ../out/pipe");
    scene.outside().does("write ../out/pipe control");
    assert_eq!(reader.finish().ok(), "control");
}

#[apply(case)]
fn the_hosts_unix_sockets_are_closed_even_under_net(scene: &mut Scene) {
    scene.needs_scoped_sockets();
    for (index, flags) in ["", "--net", "--mode read-only"].into_iter().enumerate() {
        let mut inside = scene.enter(flags);
        for scheme in ["unix", "unixgram"] {
            for place in ["../out/".to_owned(), format!("@{}-", unique(scene))] {
                let server = Server::at(scene, &format!("{scheme}:{place}{scheme}{index}"));
                inside.cannot(server.call());
                server.had_callers(0);
            }
        }
    }
}

#[apply(case)]
fn a_socket_of_the_host_is_closed_in_the_workspace_and_through_a_link(scene: &mut Scene) {
    scene.needs_scoped_sockets();
    let servers = ["unix:service", "unix:../out/service"].map(|at| Server::at(scene, at));
    scene.link("../out/service", "link");
    let mut inside = scene.enter("");
    inside.cannot("call unix:link");
    inside.cannot("call unix:service");
    servers.into_iter().for_each(|server| server.had_callers(0));
}

#[apply(case)]
fn the_trees_own_unix_sockets_work(scene: &mut Scene) {
    for (index, flags) in ["", "--net"].into_iter().enumerate() {
        let mut inside = scene.enter(flags);
        let places = [
            format!("{}/{}", inside.does("temp"), unique(scene)),
            "./".into(),
            format!("@{}", unique(scene)),
        ];
        for (place, scheme) in places
            .iter()
            .flat_map(|place| [(place, "unix"), (place, "unixgram")])
        {
            let endpoint = inside.does(format!("listen {scheme}:{place}{scheme}{index}"));
            assert_eq!(inside.does(("child call", endpoint)), "served 1");
        }
    }
}

#[apply(case)]
fn allow_socket_opens_one_socket_and_nothing_near_it(scene: &mut Scene) {
    scene.needs_scoped_sockets();
    let [granted, other] =
        ["unix:../out/granted", "unix:../out/other"].map(|at| Server::at(scene, at));
    let mut inside = scene.enter("--allow-socket ../out/granted");
    assert_eq!(inside.does(granted.call()), "served 1");
    inside.cannot(other.call());
    scene.stops_in(&mut inside, &["remove ../out/granted", "write ../out/new"]);
    other.had_callers(0);
    scene.refuses("--allow-socket ../out/absent", &["absent"]);
    scene.refuses("--allow-socket ../out", &["folder"]);
}

/// That is where ssh-agent and gpg-agent put theirs.
#[apply(case)]
fn allow_socket_works_under_tmp_and_in_a_hidden_folder(scene: &mut Scene) {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    scene.put("../home/.gnupg/key", SECRET);
    for path in [
        folder.path().join("agent"),
        scene.path("../home/.gnupg/agent"),
    ] {
        let server = Server::at(scene, &format!("unix:{}", path.display()));
        let mut inside = scene.enter(("--allow-socket", path));
        assert_eq!(inside.does(server.call()), "served 1");
        inside.cannot("read ../home/.gnupg/key");
    }
}

#[apply(case)]
fn a_granted_socket_that_was_made_anew_is_explained(scene: &mut Scene) {
    scene.needs_scoped_sockets();
    let first = Server::at(scene, "unix:../out/service");
    let mut inside = scene.enter((EXPLAIN, "--allow-socket ../out/service"));
    assert_eq!(inside.does(first.call()), "served 1");
    scene.remove("../out/service");
    let second = Server::at(scene, "unix:../out/service");
    inside.cannot(second.call());
    inside.leave().mentions(&["run the command again"]);
    second.had_callers(0);
}

#[apply(case)]
fn a_denied_socket_is_explained_with_its_flag(scene: &mut Scene) {
    scene.needs_scoped_sockets();
    let server = Server::at(scene, "unix:../out/service");
    scene.probe(EXPLAIN, server.call()).exits(1);
    assert_eq!(
        scene.denials(),
        [format!("connect {}", scene.shown("../out/service"))]
    );
    assert_eq!(
        scene.probe(scene.suggested_flags(), server.call()).ok(),
        "served 1"
    );
}

#[apply(case)]
fn a_port_that_the_host_uses_is_free_inside_and_each_run_has_its_own(scene: &mut Scene) {
    needs_namespaces();
    let server = Server::tcp(scene);
    let mut runs = [scene.enter(""), scene.enter(EXPLAIN)];
    for inside in &mut runs {
        inside.does(("listen", &server.endpoint));
        assert_eq!(inside.does(server.call()), "served 1");
    }
    runs.into_iter().for_each(|inside| drop(inside.leave()));
    assert_eq!(scene.denials(), [""; 0]);
    server.had_callers(0);
}

#[apply(case)]
fn orphans_are_reaped_while_the_command_runs(scene: &mut Scene) {
    let script = "pid=$(true & echo $!); while [ -e /proc/$pid ]; do sleep 0.01; done";
    scene.sh("", script).ok();
}

/// The kernel is only asked whether the system's setting is writable.
#[apply(case)]
fn a_child_can_change_its_own_settings_from_the_first_moment(scene: &mut Scene) {
    needs_namespaces();
    let script = "(echo mine > /proc/self/comm) && ! test -w hostname && echo only its own";
    for _ in 0..10 {
        scene
            .sh("--cwd /proc/sys/kernel", script)
            .prints(&["only its own"]);
    }
}

/// The kernel is only asked, since a write through a failed guard would change the machine.
#[apply(case)]
fn no_system_knob_is_writable(scene: &mut Scene) {
    needs_namespaces();
    let search =
        "find /proc /sys -maxdepth 4 -path /proc/[0-9]* -prune -o -type f -writable -print";
    // The files under `pressure` take no more than a request to be told of it.
    let is_knob = |path: &&str| !path.starts_with("/proc/pressure/");
    for flags in ["", "--net"] {
        let done = scene.run(flags, (search, "-o -name version -print"));
        let found: Vec<_> = done
            .prints(&["/proc/version"])
            .stdout
            .lines()
            .filter(is_knob)
            .collect();
        assert!(
            found.iter().all(|path| path.ends_with("/version")),
            "{found:?}"
        );
    }
}

/// The supervisor shares the launcher's memory, to which this setting belongs.
#[apply(case)]
fn the_launcher_cannot_be_made_the_first_victim_of_low_memory(scene: &mut Scene) {
    needs_namespaces();
    let raise = "echo 900 > /proc/1/oom_score_adj || :";
    let script = format!(
        "{raise}; sleep 0.2; {raise}; echo 800 > /proc/self/oom_score_adj; echo ready; read _"
    );
    let mut run = Running::start(&mut scene.penfold(["run", "--", "sh", "-ec", &script]));
    run.expect("ready");
    let setting = |pid: u32| scene.text(format!("/proc/{pid}/oom_score_adj"));
    assert_eq!(setting(run.child.id()), setting(std::process::id()));
    run.send("\n");
    run.finish().ok();
}

#[apply(case)]
fn only_harmless_devices_can_be_read(scene: &mut Scene) {
    let other = ["/dev/kmsg", "/dev/autofs"]
        .into_iter()
        .find(|path| scene.has(path));
    let other = other.unwrap_or_else(|| skip("needs another device"));
    scene.cli(("why read", other)).exits(1);
    let open = |path: &str| scene.sh("", &format!("true < {path}")).status.success();
    assert!(open("/dev/zero") && !open(other));
}

#[apply(case)]
fn a_hidden_path_in_proc_stays_hidden(scene: &mut Scene) {
    needs_namespaces();
    let read = "echo started; cat /proc/sys/kernel/ostype";
    assert_eq!(scene.sh("", read).ok(), "started\nLinux");
    for _ in 0..10 {
        let done = scene.sh("--hide /proc/sys/kernel", read);
        assert_eq!(done.exits(1).stdout, "started\n");
    }
    let done = scene.sh(
        "--hide /proc",
        "echo started; chmod --reference=/proc /proc",
    );
    assert_eq!(done.exits(1).stdout, "started\n");
}
