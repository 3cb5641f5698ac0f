//! The supervisor is a new copy of the calling program, and does all that the command line's does.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::{env, fs};

use penfold::{Command, Exit, Policy};
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{fetch, printed, rest, serve, start};
use crate::runner::{apply, isolated};

#[apply(isolated)]
fn it_has_none_of_the_callers_memory_or_variables() {
    let marker = format!("made-up-{}", fastrand::u64(..));
    let (child, _output) = start(&mut Command::shell("echo ready; read _"));
    let holds_the_marker = |id: u32| {
        let maps = fs::read_to_string(format!("/proc/{id}/maps")).ok()?;
        let memory = fs::File::open(format!("/proc/{id}/mem")).ok()?;
        Some(
            maps.lines()
                .filter(|line| line.contains(" rw"))
                .any(|line| {
                    let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
                    let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
                    let mut bytes = vec![0; usize::try_from(end - start).unwrap()];
                    memory.read_exact_at(&mut bytes, start).is_ok()
                        && String::from_utf8_lossy(&bytes).contains(&marker)
                }),
        )
    };
    assert_eq!(holds_the_marker(std::process::id()), Some(true));
    // Only root can read it at all.
    let expected = rustix::process::geteuid().is_root().then_some(false);
    assert_eq!(holds_the_marker(child.id()), expected);
    assert_eq!(
        printed(Command::new("cat").arg("/proc/1/cmdline")),
        "penfold-init\0"
    );
}

#[apply(isolated)]
fn its_variable_alone_does_not_take_a_program_over() {
    let mut version = std::process::Command::new(env::current_exe().unwrap());
    let listed = version
        .arg("--list")
        .env("PENFOLD_SUPERVISOR", "plain")
        .output();
    assert!(!listed.unwrap().stdout.is_empty());
}

#[apply(isolated)]
fn it_serves_explain_the_proxy_and_ports() {
    let (relayed, proxied) = (serve(), serve());
    let published = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut policy = Policy::new();
    policy.host_port(relayed).publish(published.port());
    policy.allow_host(format!("127.0.0.1:{proxied}"));
    let script = format!(
        "echo ready; read _; {}; curl -s 127.0.0.1:{relayed}; touch ../outside/file 2>&-",
        fetch(proxied)
    );

    let (mut child, output) = start(Command::shell(script).policy(&policy).explain(true));
    // Nothing listens inside, so the relay asks the supervisor for a socket and then resets.
    let answer = TcpStream::connect(published).and_then(|mut relay| relay.read(&mut [0]));
    assert_eq!(answer.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(child.wait().unwrap().denials.len(), 1);
    assert_eq!(rest(output), "hellohello");
}

#[apply(isolated)]
fn it_mounts_caches_hidden_paths_and_a_long_path() {
    let home = env::home_dir().unwrap();
    for folder in [".ssh", ".cargo/registry", ".npm/_cacache"] {
        fs::create_dir_all(home.join(folder)).unwrap();
    }
    let long = ["../outside", &"d".repeat(250), &"e".repeat(250)].join("/");
    fs::create_dir_all(&long).unwrap();
    let mut policy = Policy::new();
    policy.write(&long).hide("README");
    for _ in 0..2 {
        let mut command = Command::shell("touch file ~/.cargo/registry/file");
        printed(command.policy(&policy).current_dir(&long));
    }
    assert!(!home.join(".cargo/registry/file").exists());
}

#[apply(isolated)]
fn it_guards_a_file_that_the_host_replaced() {
    fs::write(".mcp.json", "old").unwrap();
    let script = "echo ready; read _; while test -w .mcp.json; do sleep 0.01; done; cat .mcp.json";
    let (child, output) = start(&mut Command::shell(script));
    fs::write("next", "new").unwrap();
    fs::rename("next", ".mcp.json").unwrap();
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    assert_eq!(rest(output), "new");
}

#[apply(isolated)]
fn killing_it_ends_the_tree() {
    let (mut child, output) = start(&mut Command::shell("echo ready; sleep 60; echo survived"));
    kill_process(
        Pid::from_raw(child.id().cast_signed()).unwrap(),
        Signal::KILL,
    )
    .unwrap();
    assert_eq!(child.wait().unwrap().exit, Exit::Signal(9));
    assert_eq!(rest(output), "");
}
