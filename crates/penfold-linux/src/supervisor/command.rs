//! The command's process, from its birth to `exec`.

use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, Access};
use rustix::io::Errno;
use rustix::process::{self, PTracer, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use rustix::{stdio, termios};

use super::blueprint::{Blueprint, Identity, Program};
use super::{Channel, Failure, Message, Step, network, open_proc, write_maps, write_setting};
use crate::sys;

pub fn run(
    blueprint: &Blueprint,
    view: Option<BorrowedFd<'_>>,
    gate: &Channel,
    ignores_children: bool,
) -> i32 {
    let Err(failure) = confine_and_exec(blueprint, view, gate, ignores_children);
    gate.send(Message::Failed(failure));
    1
}

fn confine_and_exec(
    blueprint: &Blueprint,
    view: Option<BorrowedFd<'_>>,
    gate: &Channel,
    ignores_children: bool,
) -> Result<Infallible, Failure> {
    if let Some(view) = view {
        enter_view_and_namespaces(view, &blueprint.identity, blueprint.network.is_some())?;
    }
    sys::signal::drop_handlers();
    // Rust's runtime ignores it, and programs expect it.
    sys::signal::set_ignored(libc::SIGPIPE, false);
    sys::signal::set_ignored(libc::SIGCHLD, ignores_children);
    take_streams(blueprint).map_err(Step::Process.failed())?;
    empty_bounding_set();
    // Without a PID namespace, this is all that ties the command to a killed supervisor.
    process::set_parent_process_death_signal(Some(Signal::KILL)).map_err(Step::Process.failed())?;
    if let Some(supervisor) = process::getppid().filter(|_| blueprint.restarts.is_some()) {
        let _without_yama = process::set_ptracer(PTracer::ProcessID(supervisor));
    }
    thread::set_no_new_privs(true).map_err(Step::Privileges.failed())?;
    let listener = sys::notify::install_filter(&blueprint.filter, blueprint.restarts.is_some())
        .map_err(Step::Seccomp.failed())?;
    if let Some(listener) = listener {
        blueprint
            .channel
            .send_with(Message::Observer, Some(listener.as_fd()));
    }

    gate.send(Message::Started);
    gate.receive().ok_or(Step::Process.failed()(Errno::SRCH))?;

    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    thread::set_capabilities(None, sets).map_err(Step::Privileges.failed())?;
    process::chdir(blueprint.program.cwd.as_c_str()).map_err(Step::Directory.failed())?;
    if let Some(ruleset) = &blueprint.ruleset {
        sys::landlock::restrict_self(ruleset.descriptor).map_err(Step::Landlock.failed())?;
    }
    if let Some(terminal) = &blueprint.terminal {
        let take = process::setpgid(None, None)
            .and_then(|()| termios::tcsetpgrp(terminal, process::getpid()));
        take.map_err(Step::Terminal.failed())?;
    }
    blueprint.signal_mask.set_as_mask();
    Err(exec(&blueprint.program))
}

/// A mount guards its name only within its own namespace, so the command may not make another. The
/// limit that says so would also stop the supervisor's mounts, hence a second user namespace.
fn enter_view_and_namespaces(
    view: BorrowedFd<'_>,
    identity: &Identity,
    with_network: bool,
) -> Result<(), Failure> {
    let proc = open_proc()?;
    // Only a process whose root is the topmost mount on `/` may make a user namespace.
    process::fchdir(view)
        .and_then(|()| process::chroot(c"."))
        .map_err(Step::Tree.failed())?;
    sys::process::enter_inner_namespaces(with_network).map_err(Step::UserNamespace.failed())?;
    write_maps(proc.as_fd(), identity)?;
    write_setting(proc.as_fd(), c"sys/user/max_mnt_namespaces", "0")?;
    if with_network {
        network::raise_loopback().map_err(Step::Network.failed())?;
    }
    Ok(())
}

/// Stops at the last capability that this kernel knows. A process that may not drop any has none.
fn empty_bounding_set() {
    let all = (0..u64::BITS).map(|number| CapabilitySet::from_bits_retain(1 << number));
    let _past_the_last = all
        .into_iter()
        .try_for_each(thread::remove_capability_from_bounding_set);
}

fn take_streams(blueprint: &Blueprint) -> rustix::io::Result<()> {
    let [input, output, errors] = &blueprint.streams;
    input.as_ref().map(stdio::dup2_stdin).transpose()?;
    output.as_ref().map(stdio::dup2_stdout).transpose()?;
    errors
        .as_ref()
        .map(stdio::dup2_stderr)
        .transpose()
        .map(drop)
}

fn exec(program: &Program) -> Failure {
    let mut failure = Step::Search.failed()(Errno::NOENT);
    for candidate in &program.candidates {
        // A `PATH` folder that is missing or closed holds nothing.
        match fs::access(candidate.as_c_str(), Access::EXISTS) {
            Ok(()) => {}
            Err(errno) if program.is_searched || matches!(errno, Errno::NOENT | Errno::NOTDIR) => {
                continue;
            }
            Err(errno) => return Step::Exec.failed()(errno),
        }
        let errno = match sys::process::exec(candidate, &program.arguments, &program.variables) {
            Errno::NOEXEC => {
                sys::process::exec(c"/bin/sh", &program.shell_arguments, &program.variables)
            }
            other => other,
        };
        failure = Step::Exec.failed()(errno);
        if errno != Errno::ACCESS {
            break;
        }
    }
    failure
}
