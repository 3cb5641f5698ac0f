//! Signalling while another thread waits, awaiting, and running in another environment.

use std::time::Duration;
use std::{env, fs, thread};

use penfold::{BackendErrorKind, Command, Error, Exit, Policy, PolicyError, Signal};

use crate::fixture::{printed, rest, start};
use crate::runner::{apply, isolated};

#[apply(isolated)]
fn a_handle_signals_and_kills_while_another_thread_waits() {
    let script = "trap 'exit 7' TERM; trap 'exit 8' USR1; echo ready; sleep 60 & wait";
    for (signal, expected) in [
        (Signal::Terminate, Exit::Code(7)),
        (Signal::Number(libc::SIGUSR1), Exit::Code(8)),
        (Signal::Interrupt, Exit::Signal(2)),
        (Signal::Kill, Exit::Signal(9)),
    ] {
        let (mut child, output) = start(&mut Command::shell(script));
        let handle = child.handle();
        let waiter = thread::spawn(move || child.wait().unwrap().exit);
        handle.signal(signal).unwrap();
        assert_eq!(waiter.join().unwrap(), expected);
        assert_eq!(rest(output), "");
        handle.kill().unwrap();
    }
}

#[apply(isolated)]
fn a_handle_does_not_keep_a_dropped_child_alive() {
    let (child, output) = start(&mut Command::shell("echo ready; sleep 60; echo survived"));
    let handle = child.handle();
    drop(child);
    assert_eq!(rest(output), "");
    handle.signal(Signal::Terminate).unwrap();
}

#[apply(isolated)]
fn a_child_is_awaited_and_awaited_again_after_a_cancel() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    let (mut child, _output) = start(&mut Command::shell("echo ready; sleep 60"));
    let task = async move {
        let pause = Duration::from_millis(20);
        assert!(
            tokio::time::timeout(pause, child.wait_async())
                .await
                .is_err()
        );
        assert!(child.wait_timeout(pause).unwrap().is_none());
        child.signal(Signal::Terminate).unwrap();
        let first = child.wait_async().await.unwrap().exit;
        (first, child.wait_async().await.unwrap().exit)
    };
    let runtime = runtime.unwrap();
    let exits = runtime.block_on(runtime.spawn(task)).unwrap();
    assert_eq!(exits, (Exit::Signal(15), Exit::Signal(15)));
}

#[apply(isolated)]
fn a_policy_takes_another_environment_and_directory() {
    let outside = fs::canonicalize("../outside").unwrap();
    let (home, project) = (outside.join("home"), outside.join("project"));
    fs::create_dir_all(home.join(".ssh")).unwrap();
    fs::create_dir(&project).unwrap();
    fs::write(home.join(".ssh/id"), "made-up-key").unwrap();
    let mut policy = Policy::new();
    policy.base_dir(&project).environment([
        ("HOME", home.to_str().unwrap()),
        ("PATH", "/usr/bin:/bin"),
        ("API_TOKEN", "made-up-token"),
        ("GREETING", "hello"),
    ]);
    let script =
        "touch made; echo $GREETING $API_TOKEN $PENFOLD_TEST_ISOLATED; cat ~/.ssh/id; true";
    assert_eq!(printed(Command::shell(script).policy(&policy)), "hello\n");
    assert!(project.join("made").exists() && home.join(".local/state/penfold").exists());
    assert!(!env::home_dir().unwrap().join(".local").exists());

    let mut cleared = Command::shell("echo $GREETING $OLD $NEW");
    cleared
        .policy(&policy)
        .env("OLD", "old")
        .env_clear()
        .envs([("NEW", "new")]);
    assert_eq!(printed(&mut cleared), "new\n");
}

#[apply(isolated)]
fn errors_can_be_told_apart_by_their_types() {
    let missing = Command::new("no-such-program").spawn();
    assert!(matches!(missing, Err(Error::Backend(it)) if it.kind() == BackendErrorKind::NotFound));
    let refused = Policy::new().write("/").plan();
    assert!(matches!(
        refused,
        Err(Error::Policy(PolicyError::RefusedRoot { .. }))
    ));
}
