//! `--timeout`.

use std::time::{Duration, Instant};

use crate::harness::*;

#[apply(case)]
fn running_out_of_time_is_124_and_says_so(scene: &mut Scene) {
    let start = Instant::now();
    let done = scene.probe("--timeout 1", "hold lock");
    done.exits(124).mentions(&["penfold: "]);
    assert!(start.elapsed() >= Duration::from_secs(1), "ended early");
}

#[apply(case)]
fn a_command_that_ends_in_time_keeps_its_code(scene: &mut Scene) {
    scene.probe("--timeout 3600", "exit 3").exits(3);
}

#[apply(case)]
fn a_fraction_of_a_second_is_a_timeout_too(scene: &mut Scene) {
    scene.probe("--timeout 0.2", "hold lock").exits(124);
}

#[apply(case)]
fn the_whole_tree_ends_and_earlier_output_is_kept(scene: &mut Scene) {
    needs("lifetime");
    // A loaded machine may need longer to get as far as the daemon.
    let got_far_enough = ["0.5", "3", "20"].into_iter().any(|seconds| {
        let done = scene.probe(("--timeout", seconds), "daemon far + hold near");
        done.exits(124).stdout == "holding\n"
    });
    assert!(got_far_enough);
    eventually("the tree has ended", || {
        !scene.is_held("near") && !scene.is_held("far")
    });
}

#[apply(case)]
fn a_command_that_is_blocked_on_its_output_still_ends(scene: &mut Scene) {
    let (_unread, writer) = std::io::pipe().unwrap();
    let mut command = scene.probe_command("--timeout 0.5", "flood 99999999999999");
    Done::of(command.stdout(writer)).exits(124);
}

#[apply(case)]
fn a_timeout_that_is_no_length_of_time_is_refused(scene: &mut Scene) {
    for value in ["soon", "-1", "NaN", "1e999", ""] {
        let done = scene.probe(format!("--timeout={value}"), "say ran");
        assert_eq!(done.exits(125).mentions(&["--timeout"]).stdout, "");
    }
}

#[apply(case)]
fn an_enormous_timeout_works_or_is_refused(scene: &mut Scene) {
    for value in ["4294968", "9223372036854775807", "18446744073709551615"] {
        let done = scene.probe(("--timeout", value), "sleep 50 + exit 3");
        assert!(matches!(done.status.code(), Some(3 | 125)), "{done}");
    }
}
