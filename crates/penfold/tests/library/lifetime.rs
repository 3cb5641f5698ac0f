//! Every way in which a tree ends.

use std::io::Write;
use std::thread;
use std::time::Duration;

use penfold::{Command, Exit};

use crate::fixture::{rest, start};
use crate::runner::{apply, isolated};

/// A descendant that has left the session, ignores signals, and says so if it is left alive.
const STRAGGLER: &str =
    r#"setsid sh -c 'trap "" HUP INT TERM; echo ready; sleep 60; echo survived' &"#;

fn with_a_straggler(script: &str) -> Command {
    Command::shell(format!("{STRAGGLER} {script}"))
}

#[apply(isolated)]
fn the_timeout_ends_the_tree_while_nobody_waits() {
    let mut command = with_a_straggler("wait");
    let (mut child, output) = start(command.timeout(Duration::from_secs(3)));
    assert_eq!(rest(output), "");
    assert_eq!(child.wait().unwrap().exit, Exit::TimedOut);
}

#[apply(isolated)]
fn a_command_that_ended_in_time_has_not_timed_out_however_late_the_wait() {
    let limit = Duration::from_secs(3);
    let (mut child, _) = start(Command::shell("echo ready").timeout(limit));
    thread::sleep(limit + Duration::from_millis(100));
    assert_eq!(child.wait().unwrap().exit, Exit::Code(0));
}

#[apply(isolated)]
fn the_longest_timeout_is_no_timeout() {
    let outcome = Command::shell("sleep 0.1").timeout(Duration::MAX).status();
    assert_eq!(outcome.unwrap().exit, Exit::Code(0));
}

#[apply(isolated)]
fn kill_ends_the_tree_and_can_be_repeated() {
    let (mut child, output) = start(&mut with_a_straggler("wait"));
    child.kill().unwrap();
    assert_eq!(rest(output), "");
    for _ in 0..2 {
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().exit, Exit::Signal(9));
    }
}

#[apply(isolated)]
fn dropping_a_child_ends_the_tree() {
    let (child, output) = start(&mut with_a_straggler("wait"));
    drop(child);
    assert_eq!(rest(output), "");
}

#[apply(isolated)]
fn the_commands_own_end_ends_the_tree() {
    let (mut child, output) = start(&mut with_a_straggler("cat"));
    assert_eq!(child.wait().unwrap().exit, Exit::Code(0));
    assert_eq!(rest(output), "");
}

#[apply(isolated)]
fn try_wait_gives_nothing_and_then_the_outcome_for_good() {
    let (mut child, _) = start(&mut Command::shell("echo ready; read code; exit $code"));
    assert!(child.try_wait().unwrap().is_none());
    writeln!(child.stdin.as_ref().unwrap(), "7").unwrap();
    while child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(child.try_wait().unwrap().unwrap().exit, Exit::Code(7));
    assert_eq!(child.wait().unwrap().exit, Exit::Code(7));
}
