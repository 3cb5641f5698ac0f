//! Callers with many threads, and with an async runtime.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, hint, thread};

use penfold::{Child, Command, Error, Exit, Policy, Prepared, Stdio};
use tokio::runtime::Builder;
use tokio::task::{self, JoinSet};

use crate::fixture::{fetch, printed, rest, serve, start, text};
use crate::runner::{apply, isolated};

const _: () = {
    const fn crosses_threads<T: Send + 'static>() {}
    crosses_threads::<(Child, Command, Policy, Prepared)>();
    const fn is_shared<T: Sync>() {}
    is_shared::<(Error, Policy)>();
};

/// Keeps the allocator's locks held as often as it can, with blocks of all sizes.
fn churn(is_done: &AtomicBool) {
    let mut blocks = vec![Vec::new(); 64];
    while !is_done.load(Ordering::Relaxed) {
        let block = vec![1u8; 1 << fastrand::u32(4..19)];
        *fastrand::choice(&mut blocks).unwrap() = hint::black_box(block);
    }
}

#[apply(isolated)]
fn many_threads_spawn_at_once_while_others_allocate() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let churners = [(); 2].map(|()| thread::spawn(|| churn(&IS_DONE)));
    let spawn_a_few = |worker| {
        for round in 0..6 {
            let name = format!("{worker}-{round}");
            let script = format!("touch {name} ../outside/{name} .git/{name}; echo {name}");
            let answer = printed(Command::shell(script).explain(round % 2 == 0));
            assert_eq!(answer.trim(), name);
        }
    };
    thread::scope(|scope| {
        for worker in 0..16 {
            scope.spawn(move || spawn_a_few(worker));
        }
    });
    IS_DONE.store(true, Ordering::Relaxed);
    churners
        .into_iter()
        .for_each(|churner| churner.join().unwrap());

    assert_eq!(fs::read_dir(".").unwrap().count(), 1 + 16 * 6);
    assert_eq!(fs::read_dir("../outside").unwrap().count(), 0);
}

#[apply(isolated)]
fn a_later_run_does_not_hold_an_earlier_ones_pipe_open() {
    let (mut first, output) = start(&mut Command::shell("echo ready; cat"));
    let _prepared = Command::new("true").prepare().unwrap();
    let _second = start(&mut Command::shell("echo ready; cat"));
    first.stdin = None;
    assert_eq!(rest(output), "");
}

#[apply(isolated)]
fn a_child_outlives_the_thread_that_spawned_it() {
    let port = serve();
    let script = format!("echo ready; read _; touch ../outside/file; {}", fetch(port));
    let mut command = Command::shell(script);
    command.policy(Policy::new().host_port(port));
    command.explain(true).stderr(Stdio::null());
    let (mut child, output) = thread::spawn(move || start(&mut command)).join().unwrap();

    // A new thread takes over the stack and the thread-local storage of the one that has gone.
    thread::spawn(|| hint::black_box([0xffu8; 1 << 18]).len())
        .join()
        .unwrap();
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    assert_eq!(rest(output), "hello");
    let outcome = child.wait().unwrap();
    assert_eq!((outcome.exit, outcome.denials.len()), (Exit::Code(0), 1));
}

#[apply(isolated)]
fn one_thread_prepares_and_another_spawns() {
    let prepare = || Command::shell("exit 5").prepare().unwrap();
    let prepared = thread::spawn(prepare).join().unwrap();
    assert_eq!(
        prepared.spawn().unwrap().wait().unwrap().exit,
        Exit::Code(5)
    );
}

fn through_the_proxy(port: u16) -> Command {
    let mut command = Command::shell(fetch(port));
    command.policy(Policy::new().allow_host(format!("127.0.0.1:{port}")));
    command.stdout(Stdio::piped());
    command
}

async fn poll_to_the_end(mut command: Command) -> String {
    let mut child = command.spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    text(&child.wait_with_output().unwrap().stdout)
}

async fn use_the_proxy_in_every_way(port: u16) {
    let mut tasks = JoinSet::new();
    for _ in 0..3 {
        tasks.spawn(poll_to_the_end(through_the_proxy(port)));
        tasks.spawn_blocking(move || printed(&mut through_the_proxy(port)));
    }
    assert_eq!(tasks.join_all().await, ["hello"; 6]);

    let mut endless = Command::shell("echo ready; sleep 60; echo survived");
    let (child, output) = start(endless.policy(Policy::new().allow_host("127.0.0.1:1")));
    let holder = task::spawn(async move {
        let _child = child;
        std::future::pending::<()>().await;
    });
    holder.abort();
    assert!(holder.await.unwrap_err().is_cancelled());
    assert_eq!(rest(output), "");
}

#[apply(isolated)]
fn tokio_tasks_spawn_poll_and_cancel_with_the_proxy_running() {
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = builder.enable_all().build().unwrap();
        runtime.block_on(use_the_proxy_in_every_way(serve()));
    }
}
