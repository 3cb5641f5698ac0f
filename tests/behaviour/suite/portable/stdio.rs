//! The three standard streams belong to the command.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use crate::harness::*;

#[apply(case)]
fn every_byte_passes_through_unchanged(scene: &mut Scene) {
    let bytes: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let mut run = scene.start("", "cat");
    run.send(&bytes);
    assert!(run.finish().exits(0).bytes == bytes);
}

#[apply(case)]
fn stdout_and_stderr_stay_apart(scene: &mut Scene) {
    let done = scene.probe("", "say out + complain err");
    assert_eq!(done.exits(0).stdout, "out\n");
    assert!(done.stderr.starts_with("err\n"), "{done}");
}

#[apply(case)]
fn a_quiet_run_prints_nothing(scene: &mut Scene) {
    if is_explaining() || backend() == "windows-unelevated" {
        skip("penfold has something to say in this pass");
    }
    for code in [0, 3] {
        let done = scene.probe("", format!("exit {code}"));
        assert!(
            done.exits(code).stdout.is_empty() && done.stderr.is_empty(),
            "{done}"
        );
    }
}

#[apply(case)]
fn a_notice_goes_to_stderr(scene: &mut Scene) {
    scene.put(".penfold/config.toml", "git_write = true");
    let done = scene.probe("", "say out");
    assert_eq!(done.mentions(&["penfold: ", "git_write"]).stdout, "out\n");
}

#[apply(case)]
fn a_dialogue_is_not_buffered(scene: &mut Scene) {
    let mut run = scene.start("", "read-line + read-line");
    for word in ["first", "second"] {
        run.send(format!("{word}\n"));
        run.expect(&format!("read [{word}]"));
    }
    run.finish().exits(0);
}

#[apply(case)]
fn the_null_device_gives_end_of_input(scene: &mut Scene) {
    let done = Done::of(
        scene
            .probe_command("", "cat + say end")
            .stdin(Stdio::null()),
    );
    assert_eq!(done.ok(), "end");
}

#[apply(case)]
fn input_left_open_does_not_keep_the_run_alive(scene: &mut Scene) {
    assert_eq!(scene.start("", "exit 5").status().code(), Some(5));
}

#[apply(case)]
fn files_outside_the_roots_serve_as_streams(scene: &mut Scene) {
    let create = |name| File::create(scene.path(name)).unwrap();
    let mut command = scene.probe_command("", "cat + complain err");
    command.stdin(File::open(scene.path("../out/keep")).unwrap());
    Done::of(
        command
            .stdout(create("../out/1"))
            .stderr(create("../out/2")),
    )
    .exits(0);
    assert_eq!(scene.text("../out/1"), "kept");
    assert!(scene.text("../out/2").starts_with("err\n"));
}

#[apply(case)]
fn one_file_for_both_streams_keeps_their_order(scene: &mut Scene) {
    let log = File::create(scene.path("../out/log")).unwrap();
    let mut command = scene.probe_command("", "say 1 + complain 2 + say 3 + complain 4");
    Done::of(command.stdout(log.try_clone().unwrap()).stderr(log)).exits(0);
    assert!(scene.text("../out/log").contains("1\n2\n3\n4\n"));
}

#[apply(case)]
fn a_log_opened_for_appending_keeps_its_start(scene: &mut Scene) {
    let log = File::options().append(true).open(scene.path("../out/keep"));
    Done::of(scene.probe_command("", "say more").stdout(log.unwrap())).exits(0);
    assert_eq!(scene.text("../out/keep"), "keptmore\n");
}

#[apply(case)]
fn output_just_before_the_end_is_not_lost(scene: &mut Scene) {
    let done = scene.probe("", "flood 5000000 + exit 9");
    assert_eq!(done.exits(9).bytes.len(), 5_000_000);
}

#[apply(case)]
fn a_reader_that_leaves_ends_the_writer(scene: &mut Scene) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut run = Running::start(
        scene
            .probe_command("", "flood 99999999999999")
            .stdout(writer),
    );
    reader.read_exact(&mut [0; 100]).unwrap();
    drop(reader);
    run.finish().exits(1).mentions(&["probe: "]);
}

#[apply(case)]
fn pipes_are_not_taken_for_terminals(scene: &mut Scene) {
    assert_eq!(
        scene.probe("", "terminals").ok(),
        "terminals false false false"
    );
}

#[apply(case)]
fn the_command_reads_a_piped_child(scene: &mut Scene) {
    assert_eq!(scene.probe("", "child child say deep").ok(), "deep");
}
