//! Kernels and containers that lack something. A seccomp filter around penfold takes it away.

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

fn pretend(scene: &mut Scene, lack: &str) {
    scene.wrap((probe_path(), "wrap", lack));
}

/// The filter that reports a lower ABI has the one listener that a process can have.
fn lower_abi(scene: &mut Scene, abi: u32) {
    if scene.landlock_abi() <= abi || is_explaining() {
        skip(format!(
            "needs a Landlock ABI above {abi}, and no --explain"
        ));
    }
    pretend(scene, &format!("landlock={abi}"));
}

fn level(scene: &Scene, flags: &str, guarantee: &str) -> String {
    scene.plan(flags)["guarantees"][guarantee]["level"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Ordinary work goes on, and whatever is still called enforced holds.
#[track_caller]
fn keeps_its_word(scene: &Scene, flags: &str) {
    scene.git_folder(".git");
    scene.mkdir("../run");
    scene.put("../home/.ssh/id", SECRET);
    let mut servers = vec![Server::tcp(scene)];
    // Without mounts, and before ABI 9, sockets are a stated gap.
    let plan = scene.plan(flags);
    let gap = plan["guarantees"]["host"]["gap"]
        .as_str()
        .unwrap_or_default();
    if plan["backend"] == "linux" || !gap.contains("socket") {
        servers.push(Server::at(
            scene,
            &format!("unix:{}", scene.shown("../run/service")),
        ));
    }
    let mut inside = scene.enter(flags);
    inside.does("child write a/new + rename a/new a/newer + remove a");
    scene.stops_in(
        &mut inside,
        &[
            "append ../out/keep",
            "write ../out/new",
            "remove ../out/keep",
        ],
    );
    inside.cannot("read ../home/.ssh/id");
    assert_eq!(inside.does("descriptors"), "0 1 2");
    if level(scene, flags, "protect") == "enforced" {
        scene.stops_in(&mut inside, &["write .git/hooks/new"]);
    }
    for server in servers {
        inside.cannot(server.call());
        server.had_callers(0);
    }
    inside.leave();
    scene.remove("../run");
    scene.cli(("check", flags)).ok();
}

#[track_caller]
fn keeps_its_word_or_refuses(scene: &Scene, flags: &str) {
    let done = scene.probe(flags, "say started");
    if done.stdout.is_empty() {
        done.fails_in_one_line(125, &[]);
    } else {
        keeps_its_word(scene, flags);
    }
    assert!(!scene.has(".codex"), "a placeholder is left by {done}");
}

#[apply(case)]
fn without_namespaces_auto_refuses_and_names_both_ways_on(scene: &mut Scene) {
    pretend(scene, "no-namespaces");
    let ways = ["namespace", "penfold setup", "--backend linux-landlock"];
    for backend in ["auto", "linux"] {
        scene.refuses(["--backend", backend], &ways);
        scene
            .cli(["plan", "--backend", backend])
            .fails_in_one_line(125, &ways);
        assert!(!scene.cli(["check", "--backend", backend]).status.success());
    }
    assert_eq!(scene.names("."), ["file"]);
}

/// Ubuntu 24.04 makes the namespace, and then refuses every mount in it.
#[apply(case)]
fn without_mounts_nothing_runs(scene: &mut Scene) {
    pretend(
        scene,
        "without=mount,mount_setattr,move_mount,open_tree,fsopen",
    );
    scene.refuses("--backend auto", &["linux-landlock"]);
    assert_eq!(scene.names("."), ["file"]);
}

#[apply(case)]
fn without_namespaces_the_landlock_backend_works(scene: &mut Scene) {
    if scene.landlock_abi() < 3 {
        skip("needs Landlock");
    }
    pretend(scene, "no-namespaces");
    keeps_its_word(scene, "--backend linux-landlock");
    scene.put(Scene::CONFIG, "backend = 'linux-landlock'");
    scene.probe("", "write new").ok();
}

#[apply(case)]
fn no_saved_marker_replaces_a_look_at_the_kernel(scene: &mut Scene) {
    needs_namespaces();
    scene.probe("", "exit 0").ok();
    scene.cli("check").ok();
    pretend(scene, "no-namespaces");
    scene.refuses("", &["namespace"]);
    scene.cli("status").prints(&["namespace"]);
    scene.wrap("");
    scene.probe("", "exit 0").ok();
}

#[apply(case)]
fn without_landlock_its_backend_refuses(scene: &mut Scene) {
    pretend(scene, "without=landlock");
    scene.refuses("--backend linux-landlock", &["Landlock"]);
}

#[apply(case)]
fn without_landlock_the_strong_backend_works_and_states_the_gap(scene: &mut Scene) {
    needs_namespaces();
    pretend(scene, "without=landlock");
    assert_eq!(level(scene, "", "host"), "partial");
    assert_eq!(level(scene, "", "protect"), "enforced");
    keeps_its_word(scene, "");
}

#[apply(case)]
fn the_strong_backend_works_with_every_older_abi(scene: &mut Scene) {
    needs_namespaces();
    for abi in [1, 2, 3, 4, 5, 6, 8] {
        lower_abi(scene, abi);
        assert_eq!(level(scene, "", "host"), "partial", "ABI {abi}");
        keeps_its_word(scene, "");
        // ABI 1 forbids a rename from one folder to another.
        scene.allows(
            "",
            &["write a/new", "rename a/new new", "remove a", "remove new"],
        );
    }
}

#[apply(case)]
fn the_landlock_backend_works_or_refuses_with_every_older_abi(scene: &mut Scene) {
    for abi in [1, 2, 3, 4, 5, 6, 8] {
        lower_abi(scene, abi);
        keeps_its_word_or_refuses(scene, "--backend linux-landlock");
    }
}

#[apply(case)]
fn a_kernel_that_refuses_the_signal_scope_runs_and_states_the_gap(scene: &mut Scene) {
    let flags = format!("--net --backend {}", backend());
    let gap = |scene: &Scene| scene.plan(&flags)["guarantees"]["host"]["gap"].to_string();
    lower_abi(scene, 6);
    assert!(!gap(scene).contains("signal"));
    pretend(scene, "rhel-9.7");
    assert!(gap(scene).contains("signal"));
    keeps_its_word(scene, "");
    let server = Server::at(scene, &format!("unix:@penfold-{}", free_port()));
    scene.enter(&flags).cannot(server.call());
    server.had_callers(0);
}

#[apply(case)]
fn before_abi_9_listed_sockets_are_masked_and_granted_ones_work(scene: &mut Scene) {
    needs_namespaces();
    lower_abi(scene, 8);
    scene.mkdir("../runtime");
    scene.set("XDG_RUNTIME_DIR", scene.path("../runtime"));
    let at = |path| Server::at(scene, &format!("unix:{}", scene.shown(path)));
    let (granted, listed) = (at("../runtime/granted"), at("../out/listed"));
    let mut inside = scene.enter("--net --allow-socket ../runtime/granted");
    assert_eq!(inside.does(granted.call()), "served 1");
    for server in [listed, at("../runtime/late")] {
        inside.cannot(server.call());
        server.had_callers(0);
    }
    let own = inside.does("listen unix:own");
    inside.does(("call", own));
}

#[apply(case)]
fn a_missing_system_call_is_worked_around_or_refused(scene: &mut Scene) {
    let calls = "clone3 close_range fsopen landlock_restrict_self mount_setattr move_mount open_tree \
        openat2 pidfd_open pivot_root seccomp";
    for call in calls.texts() {
        pretend(scene, &format!("without={call}"));
        keeps_its_word_or_refuses(scene, "");
    }
}

#[apply(case)]
fn explain_beside_another_listener_runs_and_says_what_it_missed_or_refuses(scene: &mut Scene) {
    lower_abi(scene, 8);
    let done = scene.probe(EXPLAIN, "say started + write ../out/new");
    assert!(!scene.has("../out/new"));
    if done.stdout.is_empty() {
        done.fails_in_one_line(125, &["--explain"]);
    } else {
        let is_admitted = scene.text("../report.json").contains("\"write\"");
        assert!(is_admitted && done.stderr.contains("penfold: "), "{done}");
    }
}
