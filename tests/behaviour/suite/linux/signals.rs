//! Signals reach the command as they would without penfold, and no further.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, pidfd_send_signal};

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

const PASSED_ON: [Signal; 6] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
];

/// As a shell would report it.
fn status_of(done: &Done) -> Option<i32> {
    done.status
        .code()
        .or(done.status.signal().map(|number| 128 + number))
}

/// A second copy would have arrived while the probe sleeps.
fn count_of(number: i32) -> String {
    format!("trap {number} + say ready + await {number} + sleep 200 + caught {number} + exit 7")
}

#[apply(case)]
fn a_signal_to_penfold_reaches_the_command_once(scene: &mut Scene) {
    for signal in PASSED_ON {
        let mut run = scene.start("", count_of(signal.as_raw()));
        run.expect("ready");
        run.signal(signal);
        run.finish().exits(7).prints(&["caught 1 times"]);
    }
}

#[apply(case)]
fn a_signal_to_the_whole_group_reaches_the_command_once(scene: &mut Scene) {
    let mut run = Running::start(scene.probe_command("", count_of(15)).process_group(0));
    run.expect("ready");
    kill_process_group(Pid::from_child(&run.child), Signal::TERM).unwrap();
    run.finish().exits(7).prints(&["caught 1 times"]);
}

/// The first process of a PID namespace would ignore these.
#[apply(case)]
fn a_command_without_a_handler_dies_of_the_signal(scene: &mut Scene) {
    for signal in [Signal::TERM, Signal::HUP, Signal::USR1] {
        let mut run = scene.start("", "hold lock");
        run.expect("holding");
        run.signal(signal);
        assert_eq!(status_of(&run.finish()), Some(128 + signal.as_raw()));
        assert_eq!(scene.names("."), ["file", "lock"]);
    }
}

#[apply(case)]
fn death_by_signal_n_is_128_plus_n(scene: &mut Scene) {
    scene.wrap_in_shell("ulimit -c 0");
    for number in [6, 9, 11, 13, 15, 40] {
        let (done, report) = scene.reported("", format!("raise {number}"));
        done.exits(128 + number);
        assert_eq!(report["exit_code"], 128 + number);
    }
}

#[apply(case)]
fn sigterm_at_any_moment_of_the_start_ends_the_run_cleanly(scene: &mut Scene) {
    for round in 0..40 {
        let mut run = scene.start("", "read-line");
        std::thread::sleep(std::time::Duration::from_micros(round * round * 15));
        run.signal(Signal::TERM);
        run.status();
        let done = run.finish();
        assert_eq!(status_of(&done), Some(143), "{done}");
    }
    eventually("no placeholder is left", || scene.names(".") == ["file"]);
}

#[apply(case)]
fn a_signal_to_the_group_at_any_moment_of_the_start_is_not_lost(scene: &mut Scene) {
    for round in 0..150 {
        let mut run = Running::start(scene.probe_command("", "sleep 5000").process_group(0));
        std::thread::sleep(std::time::Duration::from_micros(round * 40));
        kill_process_group(Pid::from_child(&run.child), Signal::TERM).unwrap();
        let done = run.finish();
        assert_eq!(status_of(&done), Some(143), "{done}");
    }
}

#[apply(case)]
fn the_callers_ignored_and_blocked_signals_are_the_commands(scene: &mut Scene) {
    let show = "grep -E ^Sig(Blk|Ign) /proc/self/status";
    // The C library keeps the signals after 31 for itself.
    let standard = |shown: String| -> Vec<u64> {
        let masks = shown
            .texts()
            .into_iter()
            .filter_map(|word| u64::from_str_radix(&word, 16).ok());
        masks.map(|mask| mask & 0x7fff_ffff).collect()
    };
    for changes in [
        "env",
        "env --ignore-signal=HUP,INT,CHLD --block-signal=USR1",
    ] {
        scene.needs_tool((changes, "true"));
        scene.wrap(changes);
        assert_eq!(
            standard(scene.run("", show).ok()),
            standard(scene.host((changes, show)))
        );
        scene.probe("", "exit 9").exits(9);
    }
}

#[apply(case)]
fn a_pipeline_ends_quietly_when_its_reader_does(scene: &mut Scene) {
    let done = scene.sh("", "yes | head -n 1");
    assert!(done.ok() == "y" && !done.stderr.contains("yes:"), "{done}");
}

#[apply(case)]
fn a_timeout_ends_a_command_that_ignores_signals_or_is_stopped(scene: &mut Scene) {
    for steps in ["trap 15 + trap 1 + trap 2 + hold lock", "raise 19"] {
        scene.probe("--timeout 0.5", steps).exits(124);
    }
}

#[apply(case)]
fn processes_in_the_tree_signal_each_other(scene: &mut Scene) {
    let script = "sleep 600 & kill $!; wait $! || echo $?; timeout 0.1 sleep 600 || echo $?";
    assert_eq!(scene.sh("", script).ok(), "143\n124");
}

#[apply(case)]
fn a_process_of_the_host_cannot_be_signalled(scene: &mut Scene) {
    scene.needs_scoped_signals();
    let mut target = scene.outside();
    target.does("trap 10");
    let step = format!("signal {} 10", target.process.child.id());
    scene.enter("").cannot(&step);
    assert_eq!(target.does("caught 10"), "caught 0 times");
    scene.outside().does(&step);
    target.does("await 10");
}

#[apply(case)]
fn kill_0_does_not_reach_the_callers_group(scene: &mut Scene) {
    scene.needs_scoped_signals();
    let mut leader = Session::with(Running::start(
        scene.command((probe_path(), "serve")).process_group(0),
    ));
    leader.does("trap 10");
    let group = leader.process.child.id().cast_signed();
    let steps = "trap 10 + signal group 10 + await 10";
    Done::of(scene.probe_command("", steps).process_group(group)).ok();
    assert_eq!(leader.does("caught 10"), "caught 0 times");
    Done::of(scene.command((probe_path(), steps)).process_group(group)).ok();
    leader.does("await 10");
}

/// Unconfined, none of these calls is ever interrupted.
#[apply(case)]
fn file_calls_are_not_interrupted_under_explain_in_a_storm(scene: &mut Scene) {
    let steps = "storm + churn folder 500";
    scene.host((probe_path(), steps));
    scene.probe("--explain", steps).ok();
}

#[apply(case)]
fn a_shell_with_many_children_is_not_interrupted_under_explain(scene: &mut Scene) {
    let script = "i=0; while [ $i -lt 300 ]; do : & : > a$i; : >> b; : > /dev/null; i=$((i + 1)); done; wait";
    scene.sh("--explain", script).ok();
    assert_eq!(scene.names(".").len(), 302);
}

#[apply(case)]
fn a_command_that_kills_its_parent_does_not_outlive_the_run(scene: &mut Scene) {
    scene.needs_scoped_signals();
    scene.set("probe", probe_path());
    let script = "$probe daemon lock; kill -STOP $PPID || :; kill -KILL $PPID || :; exit 3";
    scene.sh("", script).exits(3);
    eventually("the daemon has ended", || !scene.is_held("lock"));
}

/// Agents and CI end a job in this way, which leaves no supervisor to tidy up.
#[apply(case)]
fn after_sigkill_to_the_whole_group_the_next_run_removes_the_placeholders(scene: &mut Scene) {
    scene.git_folder("nested/.git");
    let before = scene.snapshot();
    for tidier in ["run -- true", "forget ."] {
        let mut run = Running::start(
            scene
                .probe_command("--git-write", "say ready + read-line")
                .process_group(0),
        );
        run.expect("ready");
        kill_process_group(Pid::from_child(&run.child), Signal::KILL).unwrap();
        run.finish();
        eventually(&format!("`{tidier}` has tidied up"), || {
            scene.cli(tidier);
            scene.snapshot() == before
        });
    }
}

#[apply(case)]
fn forget_waits_for_a_supervisor_that_has_lost_its_launcher(scene: &mut Scene) {
    needs_namespaces();
    let before = scene.snapshot();
    let mut run = scene.start("", "say ready + read-line");
    run.expect("ready");
    let children = format!("/proc/{0}/task/{0}/children", run.child.id());
    let supervisor = Pid::from_raw(scene.text(children).trim().parse().unwrap()).unwrap();
    let supervisor = pidfd_open(supervisor, PidfdFlags::empty()).unwrap();
    pidfd_send_signal(&supervisor, Signal::STOP).unwrap();
    run.kill();
    let too_early = scene.cli("forget .");
    pidfd_send_signal(&supervisor, Signal::KILL).unwrap();
    too_early.fails_in_one_line(125, &["a run is using it"]);
    eventually("it is forgotten", || scene.cli("forget .").status.success());
    scene.is_unchanged_since(&before, "the run");
}

#[apply(case)]
fn sigkill_to_the_whole_group_ends_a_daemon_that_has_left_it(scene: &mut Scene) {
    needs_enforced("lifetime");
    let mut run = Running::start(
        scene
            .probe_command("", "daemon far + hold near")
            .process_group(0),
    );
    run.expect("holding");
    kill_process_group(Pid::from_child(&run.child), Signal::KILL).unwrap();
    eventually("the daemon has ended", || !scene.is_held("far"));
}

#[apply(case)]
fn a_group_that_is_stopped_and_continued_carries_on(scene: &mut Scene) {
    let mut inside = Session::with(Running::start(
        scene.probe_command("", "serve").process_group(0),
    ));
    for round in 0..20 {
        for signal in [Signal::STOP, Signal::CONT] {
            kill_process_group(Pid::from_child(&inside.process.child), signal).unwrap();
            std::thread::sleep(std::time::Duration::from_micros(round * 100));
        }
        inside.does("churn folder 1");
    }
    inside.leave();
}

#[apply(case)]
fn a_group_that_stays_stopped_does_not_keep_the_timeout_from_ending_the_run(scene: &mut Scene) {
    let mut command = scene.penfold([
        "run",
        "--timeout",
        "3",
        "-c",
        "sleep 0.2; echo ready; exec sleep 600",
    ]);
    let mut run = Running::start(command.process_group(0));
    run.expect("ready");
    kill_process_group(Pid::from_child(&run.child), Signal::STOP).unwrap();
    run.signal(Signal::CONT);
    run.signal(Signal::WINCH);
    run.finish().exits(124);
}

#[apply(case)]
fn a_stop_at_any_moment_of_the_start_does_not_hang_it(scene: &mut Scene) {
    for round in 0..40 {
        let mut run = Running::start(scene.probe_command("", "say ran").process_group(0));
        for signal in [Signal::STOP, Signal::CONT] {
            std::thread::sleep(std::time::Duration::from_micros(round * round * 5));
            kill_process_group(Pid::from_child(&run.child), signal).unwrap();
        }
        run.status();
        assert_eq!(run.finish().ok(), "ran");
    }
}
