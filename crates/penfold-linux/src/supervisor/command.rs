//! The command's process, from its birth to `exec`.

use std::convert::Infallible;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use rustix::fs::{self, Access, Mode, OFlags, SeekFrom};
use rustix::io::Errno;
use rustix::process::{self, PTracer, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use rustix::{stdio, termios};

use super::blueprint::{Basis, Program};
use super::proc::Proc;
use super::{Channel, Failure, Message, Namespace, Step, network};
use crate::sys;

/// What the command's process shares with the supervisor.
pub struct Birth<'a> {
    pub basis: &'a Basis,
    pub namespace: Option<&'a Namespace>,
    pub proc: Option<&'a Proc>,
    pub gate: &'a Channel,
    /// Set before the gate opens.
    pub program: &'a OnceLock<&'a Program>,
    /// Whether the caller ignores `SIGCHLD`.
    pub ignores_children: bool,
}

pub fn run(birth: &Birth<'_>) -> i32 {
    let Err(failure) = confine_and_exec(birth);
    birth.gate.send(Message::Failed(failure));
    1
}

fn confine_and_exec(birth: &Birth<'_>) -> Result<Infallible, Failure> {
    let Birth {
        basis,
        gate,
        ignores_children,
        ..
    } = *birth;
    if basis.shape.has_own_network {
        network::create()?;
    }
    // The filter is slow to install, so it comes before the work that the supervisor can share.
    // One that reports calls would report those that follow.
    if basis.restarts.is_none() {
        install_filter(basis)?;
    }
    if let Some((namespace, proc)) = birth.namespace.zip(birth.proc) {
        proc.cover_the_systems_entries(namespace.view.as_fd())
            .map_err(Step::Proc.failed())?;
        namespace.enter_inner(&basis.identity)?;
    }
    if let Some(supervisor) = process::getppid().filter(|_| basis.restarts.is_some()) {
        let _without_yama = process::set_ptracer(PTracer::ProcessID(supervisor));
    }
    // The supervisor needs no more than this, so the gate is usually open when it is reached.
    gate.send(Message::Started);

    sys::signal::drop_handlers();
    // Rust's runtime ignores it, and programs expect it.
    sys::signal::set_ignored(libc::SIGPIPE, false);
    sys::signal::set_ignored(libc::SIGCHLD, ignores_children);
    take_streams(basis).map_err(Step::Process.failed())?;
    empty_bounding_set();
    // Without a PID namespace, this is all that ties the command to a killed supervisor.
    process::set_parent_process_death_signal(Some(Signal::KILL)).map_err(Step::Process.failed())?;
    if basis.restarts.is_some() {
        install_filter(basis)?;
    }

    let program = gate
        .receive()
        .and_then(|_| birth.program.get())
        .ok_or(Step::Process.failed()(Errno::SRCH))?;

    if let Some(processors) = &basis.processors {
        processors.restore().map_err(Step::Process.failed())?;
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    thread::set_capabilities(None, sets).map_err(Step::Privileges.failed())?;
    process::chdir(program.cwd.as_c_str()).map_err(Step::Directory.failed())?;
    reopen_streams(program).map_err(Step::Streams.failed())?;
    if let Some(ruleset) = &basis.ruleset {
        sys::landlock::restrict_self(ruleset.descriptor).map_err(Step::Landlock.failed())?;
    }
    if let Some(terminal) = &basis.terminal {
        let take = process::setpgid(None, None)
            .and_then(|()| termios::tcsetpgrp(terminal, process::getpid()));
        take.map_err(Step::Terminal.failed())?;
    }
    basis.signal_mask.set_as_mask();
    Err(exec(program))
}

fn install_filter(basis: &Basis) -> Result<(), Failure> {
    thread::set_no_new_privs(true).map_err(Step::Privileges.failed())?;
    let listener = sys::notify::install_filter(&basis.filter, basis.restarts.is_some());
    let send = |it: OwnedFd| basis.channel.send_with(Message::Observer, Some(it.as_fd()));
    listener
        .and_then(|listener| listener.map_or(Ok(()), send))
        .map_err(Step::Seccomp.failed())
}

/// Stops at the last capability that this kernel knows. A process that may not drop any has none.
fn empty_bounding_set() {
    let all = (0..u64::BITS).map(|number| CapabilitySet::from_bits_retain(1 << number));
    let _past_the_last = all
        .into_iter()
        .try_for_each(thread::remove_capability_from_bounding_set);
}

fn take_streams(basis: &Basis) -> rustix::io::Result<()> {
    let [input, output, errors] = &basis.streams;
    input.as_ref().map(stdio::dup2_stdin).transpose()?;
    output.as_ref().map(stdio::dup2_stdout).transpose()?;
    errors
        .as_ref()
        .map(stdio::dup2_stderr)
        .transpose()
        .map(drop)
}

/// Through a descriptor on the host's mount, `/dev/stdin` would open a protected file for writing.
fn reopen_streams(program: &Program) -> rustix::io::Result<()> {
    let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    let replace = [stdio::dup2_stdin, stdio::dup2_stdout, stdio::dup2_stderr];
    for ((path, stream), replace) in program.reopened.iter().zip(streams).zip(replace) {
        if let Some(path) = path {
            let flags = OFlags::RDONLY | OFlags::CLOEXEC;
            let file = fs::open(path.as_c_str(), flags, Mode::empty())?;
            fs::seek(&file, SeekFrom::Start(fs::tell(stream)?))?;
            replace(file)?;
        }
    }
    Ok(())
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
