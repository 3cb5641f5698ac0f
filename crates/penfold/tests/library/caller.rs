//! The calling process stays as it was, and may be an unusual one.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, process};

use penfold::{Backend, Command, Policy};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, WaitId, WaitIdOptions};

use crate::fixture::{printed, rest, start};
use crate::runner::{apply, isolated};
use crate::sys;

const STATUS: [&str; 9] = [
    "Umask",
    "Uid",
    "Gid",
    "SigBlk",
    "SigIgn",
    "SigCgt",
    "Cap",
    "NoNewPrivs",
    "Seccomp",
];

fn links_in(folder: &str) -> BTreeMap<PathBuf, PathBuf> {
    let names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let with_target = |name: PathBuf| Some((name.clone(), name.read_link().ok()?));
    names.into_iter().filter_map(with_target).collect()
}

fn state() -> Vec<String> {
    let read = |name| fs::read_to_string(format!("/proc/thread-self/{name}")).unwrap();
    let status = read("status");
    let is_wanted = |line: &&str| STATUS.iter().any(|name| line.starts_with(name));
    let others = [
        read("limits"),
        read("comm"),
        format!("{:?}", links_in("/proc/thread-self/ns")),
        format!("{:?}", (env::current_dir(), env::vars_os())),
        format!("{:?}", rustix::process::getpgrp()),
        format!("{:?}", rustix::process::dumpable_behavior()),
        format!("{:?}", rustix::process::child_subreaper()),
    ];
    status
        .lines()
        .filter(is_wanted)
        .map(str::to_owned)
        .chain(others)
        .collect()
}

/// Ends runs in every way, on both backends, and calls `meanwhile` while one is running.
fn run_in_every_way(meanwhile: impl Fn()) {
    let mut policies = [Policy::new(), Policy::new()];
    policies[0].allow_host("127.0.0.1:1").host_port(2);
    policies[1].backend(Backend::LinuxLandlock);
    for policy in &policies {
        let mut command = Command::shell("echo ready; cat");
        command.policy(policy).explain(true);
        let (mut child, _) = start(&mut command);
        meanwhile();
        child.wait().unwrap();

        let (mut child, _) = start(&mut command);
        child.kill().unwrap();
        child.wait().unwrap();
        drop(start(&mut command));
        drop(command.prepare().unwrap());
        policy.plan().unwrap();

        let mut slow = Command::shell("sleep 60");
        slow.policy(policy).timeout(Duration::from_millis(10));
        slow.status().unwrap();
        Command::new("no-such-program")
            .policy(policy)
            .spawn()
            .unwrap_err();
    }
}

#[apply(isolated)]
fn signals_namespaces_limits_and_the_folder_stay_as_they_were() {
    let before = state();
    run_in_every_way(|| assert_eq!(state(), before));
    assert_eq!(state(), before);
    fs::write("../outside/file", "the caller is not confined").unwrap();
}

#[apply(isolated)]
fn no_descriptor_is_left_open_or_inherited_by_the_callers_other_children() {
    let inherited = || {
        process::Command::new("ls")
            .arg("/proc/self/fd")
            .output()
            .unwrap()
    };
    let before = (links_in("/proc/self/fd"), inherited());
    run_in_every_way(|| assert_eq!(inherited(), before.1));
    assert_eq!(links_in("/proc/self/fd"), before.0);
}

#[apply(isolated)]
fn the_caller_keeps_no_zombie() {
    let look_for_a_child = || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        rustix::process::waitid(WaitId::All, options).map(drop)
    };
    run_in_every_way(|| assert_eq!(look_for_a_child(), Ok(())));
    assert_eq!(look_for_a_child(), Err(Errno::CHILD));
}

#[apply(isolated)]
fn a_caller_that_reaps_every_child_still_gets_the_outcome() {
    let (mut child, output) = start(&mut Command::shell("echo ready; exit 7"));
    rest(output);
    while rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED).is_ok() {}
    assert_eq!(child.wait().unwrap().exit, penfold::Exit::Code(7));
}

#[apply(isolated)]
fn the_command_cannot_read_the_supervisors_memory() {
    let can_open = |process| {
        let script =
            format!("for f in environ mem; do true < /proc/{process}/$f && echo $f; done; true");
        printed(&mut Command::shell(script))
    };
    assert_eq!(can_open("$$"), "environ\nmem\n");
    assert_eq!(can_open("$PPID"), "");
    assert_eq!(can_open("1"), "");
}

#[apply(isolated)]
fn a_caller_that_is_not_dumpable_runs_commands_and_stays_so() {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
    run_in_every_way(|| ());
    let mut command = Command::shell("touch made ../outside/file");
    assert_eq!(
        command
            .explain(true)
            .output()
            .unwrap()
            .outcome
            .denials
            .len(),
        1
    );
    assert!(Path::new("made").exists() && !Path::new("../outside/file").exists());
    assert_eq!(
        rustix::process::dumpable_behavior(),
        Ok(DumpableBehavior::NotDumpable)
    );
}

#[apply(isolated)]
fn pipes_work_for_a_caller_whose_stdin_is_closed() {
    sys::close(0);
    let (mut child, output) = start(&mut Command::shell("echo ready; cat"));
    write!(child.stdin.as_ref().unwrap(), "echoed").unwrap();
    assert!(child.wait().unwrap().exit.success());
    assert_eq!(rest(output), "echoed");
}

#[apply(isolated)]
fn a_closed_stream_stays_closed_in_the_command() {
    let script =
        "for n in 0 1 2; do test -e /proc/$$/fd/$n && n=open; all=$all$n; done; echo $all > found";
    let stdout = rustix::io::dup(io::stdout()).unwrap();
    sys::close(0);
    sys::close(1);
    let outcome = Command::shell(script).status();
    rustix::stdio::dup2_stdout(stdout).unwrap();

    assert!(outcome.unwrap().exit.success());
    assert_eq!(fs::read_to_string("found").unwrap(), "01open\n");
}

#[apply(isolated)]
fn a_caller_that_takes_over_signals_keeps_its_streams() {
    let streams = || [0, 1].map(|number| fs::read_link(format!("/proc/self/fd/{number}")).unwrap());
    rustix::stdio::dup2_stdin(io::pipe().unwrap().0).unwrap();
    let before = streams();
    printed(Command::new("true").take_over_signals(true));
    assert_eq!(streams(), before);
}
