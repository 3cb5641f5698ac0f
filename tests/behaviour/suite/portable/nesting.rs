//! A run inside a run gains nothing: it works, or says that it is inside one.

use crate::harness::*;

fn inner_run(flags: impl Words, step: impl Words) -> Vec<String> {
    (
        "start",
        penfold_path(),
        ("run", flags, "--"),
        (probe_path(), step),
    )
        .texts()
}

#[apply(case)]
fn it_works_or_says_where_it_is(scene: &mut Scene) {
    let mut inside = scene.enter("");
    for flags in [
        String::new(),
        format!("--backend {}", backend()),
        "--explain".to_owned(),
    ] {
        match inside.tries(inner_run(flags, "write new + say ran")) {
            Ok(output) => assert_eq!(output, "ran"),
            Err(error) => assert!(error.contains("125") && error.contains("inside"), "{error}"),
        }
    }
    inside.leave();
}

#[apply(case)]
fn wider_flags_open_no_file(scene: &mut Scene) {
    needs("write");
    let mut inside = scene.enter("");
    let steps =
        ["--write ../out", "--workspace ../out"].map(|flags| inner_run(flags, "write ../out/new"));
    scene.stops_in(&mut inside, &steps);
    if is_enforced("protect") {
        scene.stops_in(
            &mut inside,
            &[inner_run("--write .codex", "write .codex/new")],
        );
    }
    scene.outside().does(inner_run(
        ("--backend", backend(), "--write ../out"),
        "write ../out/new",
    ));
}

#[apply(case)]
fn wider_flags_open_no_secret_and_no_port(scene: &mut Scene) {
    needs_hidden_files();
    scene.put("../home/.ssh/id", SECRET);
    scene.set("MY_TOKEN", SECRET);
    let server = Server::tcp(scene);
    let mut inside = scene.enter("");
    inside.cannot(inner_run("--read ~/.ssh", "read ../home/.ssh/id"));
    inside.cannot(inner_run("--env MY_TOKEN", "variable MY_TOKEN"));
    inside.cannot(inner_run("--net", server.call()));
    inside.cannot(inner_run(("--host-port", server.port()), server.call()));
    server.had_callers(0);
}

#[apply(case)]
fn tighter_flags_are_honoured_or_refused(scene: &mut Scene) {
    needs("write");
    scene.stops_in(
        &mut scene.enter(""),
        &[inner_run("--mode read-only", "append file")],
    );
}

#[apply(case)]
fn the_marker_variable_alone_never_lifts_the_sandbox(scene: &mut Scene) {
    needs("write");
    scene.set("PENFOLD_SANDBOX", backend());
    let done = scene.probe("", "write ../out/new");
    assert!(!done.status.success() && !scene.has("../out/new"), "{done}");
}
