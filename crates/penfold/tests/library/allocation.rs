//! The supervisor runs in its caller's memory and is none of its threads, so it must never use the
//! allocator. [`isolated`] checks that after every test. These take the supervisor's longer paths.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering;
use std::{env, fs};

use penfold::{Command, Exit, Policy};
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{fetch, isolated, printed, rest, serve, start};
use crate::sys;

#[test]
fn another_process_that_allocates_is_noticed() {
    isolated(|| {
        sys::allocate_in_a_fork();
        assert!(sys::foreign_allocator_calls().swap(0, Ordering::Relaxed) >= 2);
    });
}

#[test]
fn not_with_explain_the_proxy_and_ports() {
    isolated(|| {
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
    });
}

#[test]
fn not_with_caches_hidden_paths_and_a_long_path() {
    isolated(|| {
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
    });
}

#[test]
fn not_while_guarding_a_file_that_the_host_replaced() {
    isolated(|| {
        fs::write(".mcp.json", "old").unwrap();
        let script =
            "echo ready; read _; while test -w .mcp.json; do sleep 0.01; done; cat .mcp.json";
        let (child, output) = start(&mut Command::shell(script));
        fs::write("next", "new").unwrap();
        fs::rename("next", ".mcp.json").unwrap();
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        assert_eq!(rest(output), "new");
    });
}

#[test]
fn not_when_the_supervisor_is_killed() {
    isolated(|| {
        let (mut child, output) = start(&mut Command::shell("echo ready; sleep 60; echo survived"));
        kill_process(
            Pid::from_raw(child.id().cast_signed()).unwrap(),
            Signal::KILL,
        )
        .unwrap();
        assert_eq!(child.wait().unwrap().exit, Exit::Signal(9));
        assert_eq!(rest(output), "");
    });
}
