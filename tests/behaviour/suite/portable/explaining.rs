//! `--report` and `--explain`.

use crate::harness::*;

#[apply(case)]
fn the_report_holds_the_outcome(scene: &mut Scene) {
    for (flags, steps, code) in [
        ("", "exit 0", 0),
        ("", "exit 9", 9),
        ("--timeout 0.1", "hold x", 124),
    ] {
        let (done, report) = scene.reported(flags, steps);
        done.exits(code);
        assert_eq!(
            (&report["exit_code"], &report["backend"]),
            (&code.into(), &backend().into())
        );
        assert_eq!(report["denials"], serde_json::json!([]));
    }
}

#[apply(case)]
fn a_report_that_cannot_be_written_stops_the_run_before_it_starts(scene: &mut Scene) {
    scene.refuses("--report ../absent/report.json", &["report.json"]);
    scene.refuses("--report ../out", &["out"]);
}

#[apply(case)]
fn a_report_of_an_earlier_run_is_never_left_standing(scene: &mut Scene) {
    scene.put(
        "../report.json",
        format!("{{\"exit_code\": 0{}}}", " ".repeat(100_000)),
    );
    scene
        .run("--report ../report.json", "no-such-program")
        .exits(127);
    let left = std::fs::read_to_string(scene.path("../report.json")).unwrap_or_default();
    assert!(!left.contains("\"exit_code\": 0"), "{left:.100}");
}

#[apply(case)]
fn the_command_cannot_forge_a_report_in_the_workspace(scene: &mut Scene) {
    let mut inside = scene.enter("--report report.json");
    let _ = inside.tries("remove report.json");
    let _ = inside.tries(["write", "report.json", &"forged".repeat(10_000)]);
    inside.leave();
    let report: serde_json::Value = serde_json::from_str(&scene.text("report.json")).unwrap();
    assert_eq!(report["exit_code"], 0);
}

#[apply(case)]
fn words_in_the_output_and_ordinary_failures_are_no_denials(scene: &mut Scene) {
    let mut inside = scene.enter(EXPLAIN);
    inside.does([
        "complain",
        "sandbox: ../out/x: Permission denied (Read-only file system)",
    ]);
    for step in [
        "read ../out/absent",
        "append absent",
        "mkdir file",
        "mkdir ../out",
        "remove ../out/absent",
    ] {
        inside.cannot(step);
    }
    inside.does("churn folder 3");
    inside.leave();
    assert_eq!(scene.denials(), [""; 0]);
}

#[apply(case)]
fn each_denied_change_is_listed_once(scene: &mut Scene) {
    scene.needs_to_observe("write");
    let mut inside = scene.enter(EXPLAIN);
    for step in [
        "write ../out/new",
        "child write ../out/./new",
        "mkdir ../out/folder",
        "append ../out/keep",
    ] {
        inside.cannot(step);
    }
    inside.cannot(("remove", scene.path("../out/keep")));
    inside
        .leave()
        .mentions(&["penfold: ", "--write", &scene.shown("../out")]);
    let expected = ["folder", "keep", "new"]
        .map(|name| format!("write {}", scene.path("../out").join(name).display()));
    assert_eq!(scene.denials(), expected);
}

#[apply(case)]
fn the_suggested_flags_allow_the_action(scene: &mut Scene) {
    scene.needs_to_observe("write");
    scene.git_folder(".git");
    scene.put(".vscode/settings.json", "{}");
    scene.put("../out/with space/it's", "old");
    let mut actions = vec![
        ("", "append ../out/keep".texts()),
        ("", "write ../out/a/b/new".texts()),
        (
            "",
            [
                "rename",
                "../out/with space/it's",
                "../out/with space/moved",
            ]
            .texts(),
        ),
        ("", "remove ../out/keep".texts()),
        ("--mode read-only", "append file".texts()),
    ];
    if is_enforced("protect") {
        let steps = ["write .git/index", "write .vscode/new", "write .codex/new"];
        actions.extend(steps.map(|step| ("", step.texts())));
    }
    for (flags, step) in actions {
        scene.probe((EXPLAIN, flags), &step).exits(1);
        let suggested = scene.suggested_flags();
        scene.allows((flags, suggested), &[step]);
    }
}

#[apply(case)]
fn the_suggestion_is_the_narrowest(scene: &mut Scene) {
    scene.needs_to_observe("write");
    scene.probe(EXPLAIN, "append ../out/keep").exits(1);
    assert_eq!(
        scene.suggested_flags(),
        ["--write", &scene.shown("../out/keep")]
    );
    needs("protect");
    scene.git_folder(".git");
    scene.probe(EXPLAIN, "write .git/index.lock").exits(1);
    assert_eq!(scene.suggested_flags(), ["--git-write"]);
}

#[apply(case)]
fn a_denied_read_is_listed_or_said_to_be_unobserved(scene: &mut Scene) {
    needs_hidden_files();
    scene.needs_to_observe("read");
    scene.put("../home/.ssh/id", SECRET);
    scene.probe(EXPLAIN, "read ../home/.ssh/id");
    assert_eq!(
        scene.denials(),
        [format!("read {}", scene.shown("../home/.ssh/id"))]
    );
    assert_eq!(
        scene
            .probe(scene.suggested_flags(), "read ../home/.ssh/id")
            .ok(),
        SECRET
    );
}

#[apply(case)]
fn a_denied_connection_is_listed_with_a_flag_that_opens_it(scene: &mut Scene) {
    scene.needs_to_observe("connect");
    let server = Server::tcp(scene);
    scene.probe(EXPLAIN, server.call()).exits(1);
    assert_eq!(scene.denials(), [format!("connect {}", server.address())]);
    let flags = scene.suggested_flags();
    assert_eq!(
        scene.probe((EXPLAIN, flags), server.call()).ok(),
        "served 1"
    );
    assert_eq!(scene.denials(), [""; 0]);
}

#[apply(case)]
fn a_refusal_by_the_proxy_is_listed_with_a_flag_that_opens_it(scene: &mut Scene) {
    let (listed, other) = (Server::tcp(scene), Server::tcp(scene));
    let (flags, step) = (
        ("--allow-host", listed.address()),
        ("proxy connect", &other.endpoint),
    );
    scene.needs_flags(&flags);
    scene.probe((EXPLAIN, &flags), step).exits(1);
    assert_eq!(scene.denials(), [format!("connect {}", other.address())]);
    assert_eq!(
        scene.probe((&flags, scene.suggested_flags()), step).ok(),
        "served 1"
    );
}

#[apply(case)]
fn the_summary_of_many_denials_is_short(scene: &mut Scene) {
    scene.needs_to_observe("write");
    let mut inside = scene.enter(EXPLAIN);
    (0..1500).for_each(|n| drop(inside.cannot(format!("write ../out/{n}"))));
    let done = inside.leave();
    assert!(
        done.mentions(&["--write"]).stderr.lines().count() < 20,
        "{done}"
    );
    assert!(scene.denials().len() >= 100);
}

#[apply(case)]
fn denials_survive_a_killed_command(scene: &mut Scene) {
    scene.needs_to_observe("write");
    let mut inside = scene.enter(EXPLAIN);
    inside.cannot("write ../out/new");
    inside.process.send("[\"exit\", \"137\"]\n");
    inside.process.finish().exits(137);
    assert_eq!(scene.denials().len(), 1);
}
