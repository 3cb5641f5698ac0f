//! The command's process, from its fork to `exec`.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::fd::AsFd;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::execve;
use rustix::fs::{self, Access, Mode};
use rustix::io::Errno;
use rustix::process::{self, PTracer, Resource, Rlimit};
use rustix::termios;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::mounts::Mounter;
use super::namespace::{Namespaces, make_dumpable};
use super::ruleset::Ruleset;
use super::streams::Streams;
use crate::protocol::{Channel, Event, Exec, Failure, Step};
use crate::seccomp::{self, Sockets};
use crate::sys::{self, signal::set_ignored};

/// What the supervisor inherited from the caller and changed, and the command gets back.
pub struct Inherited {
    mask: SigSet,
    ignores_children: bool,
    umask: Mode,
    descriptor_limit: Rlimit,
}

impl Inherited {
    pub fn take_over() -> Self {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        Self {
            mask: mask.unwrap_or(SigSet::empty()),
            // With this ignored, the kernel would reap the command unseen; see wait(2).
            ignores_children: set_ignored(Signal::SIGCHLD, false),
            umask: process::umask(Mode::empty()),
            descriptor_limit: crate::files::raise_descriptor_limit(),
        }
    }

    fn restore(&self) -> std::io::Result<()> {
        // Rust's runtime ignores it, and programs expect it.
        set_ignored(Signal::SIGPIPE, false);
        set_ignored(Signal::SIGCHLD, self.ignores_children);
        process::umask(self.umask);
        process::setrlimit(Resource::Nofile, self.descriptor_limit)?;
        Ok(self.mask.thread_set_mask()?)
    }
}

/// What the command's process applies to itself.
pub struct Confinement<'a> {
    pub namespaces: Option<(&'a Namespaces, &'a Mounter)>,
    pub ruleset: Option<Ruleset>,
    pub sockets: Sockets,
}

/// Returns only if the program could not be executed. The supervisor hears of that through `gate`,
/// which otherwise just closes.
pub fn run(
    exec: &Exec,
    streams: &Streams,
    confinement: Confinement<'_>,
    inherited: &Inherited,
    gate: &Channel,
) {
    let Err(failure) = confine_and_exec(exec, streams, confinement, inherited, gate);
    gate.send(&Event::Failed(failure));
}

fn confine_and_exec(
    exec: &Exec,
    streams: &Streams,
    confinement: Confinement<'_>,
    inherited: &Inherited,
    gate: &Channel,
) -> Result<Infallible, Failure> {
    match confinement.namespaces {
        Some((namespaces, mounter)) => namespaces.enter_inner(mounter.view())?,
        None => make_dumpable()?,
    }
    // Without a PID namespace, this is all that ties the command to a killed supervisor.
    process::set_parent_process_death_signal(Some(process::Signal::KILL))
        .map_err(Step::Process.failed())?;
    drop_privileges().map_err(Step::Privileges.failed())?;
    if let Some(ruleset) = confinement.ruleset {
        ruleset.enforce().map_err(Step::Landlock.failed())?;
    }
    install_filter(exec, confinement.sockets, gate).map_err(Step::Seccomp.failed())?;
    streams.install().map_err(Step::Process.failed())?;
    if let Some(terminal) = streams.terminal() {
        process::setpgid(None, None)
            .and_then(|()| termios::tcsetpgrp(terminal, process::getpid()))
            .map_err(Step::Terminal.failed())?;
    }
    // A signal must be able to end the next steps, which can hang on a dead mount.
    inherited.restore().map_err(Step::Process.failed())?;
    process::chdir(&*exec.cwd).map_err(Step::Directory.failed_at(&exec.cwd))?;
    Err(execute(exec))
}

fn drop_privileges() -> rustix::io::Result<()> {
    // This stops past the last capability that the kernel knows, or at once if this process has none.
    let mut all = (0..u64::BITS).map(|number| CapabilitySet::from_bits_retain(1 << number));
    let _ = all.try_for_each(thread::remove_capability_from_bounding_set);
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    thread::set_capabilities(None, sets)?;
    thread::set_no_new_privs(true)
}

/// Hands any listener to the supervisor, and waits until that has started the tracer.
fn install_filter(exec: &Exec, sockets: Sockets, gate: &Channel) -> std::io::Result<()> {
    let install_plain = || {
        Ok(sys::notify::install_filter(&seccomp::program(
            sockets,
            &[],
        )?)?)
    };
    if exec.notified.is_empty() {
        return install_plain();
    }
    let program = seccomp::program(sockets, &exec.notified)?;
    let listener = match sys::notify::install_filter_with_listener(&program) {
        // A container has the one listener that a process can have. The boundary needs none.
        Err(Errno::BUSY) => return install_plain(),
        other => other?,
    };
    if let Some(supervisor) = process::getppid().filter(|_| exec.is_traced) {
        // Only Yama needs this, and knows it; see prctl(2).
        let _ = process::set_ptracer(PTracer::ProcessID(supervisor));
    }
    gate.send_with(&Event::Listener, &[listener.as_fd()])?;
    gate.receive::<()>().map(drop).ok_or(Errno::SRCH.into())
}

fn execute(exec: &Exec) -> Failure {
    let mut failure = Step::Search.failed()(Errno::NOENT);
    for candidate in &exec.candidates {
        match fs::access(candidate, Access::EXISTS) {
            Ok(()) => {}
            // A `PATH` folder that is missing or closed holds nothing.
            Err(errno) if exec.is_searched || matches!(errno, Errno::NOENT | Errno::NOTDIR) => {
                continue;
            }
            Err(errno) => return Step::Exec.failed()(errno),
        }
        let Err(mut errno) = execve(candidate, &exec.arguments, &exec.variables);
        if errno == nix::Error::ENOEXEC {
            // A script with no `#!` line goes to the shell, as under execvp(3).
            let shell = [c"sh", c"-c", cr#"exec "$0" "$@""#].map(CString::from);
            let arguments = [&shell[..], &exec.arguments].concat();
            let Err(of_the_shell) = execve(c"/bin/sh", &arguments, &exec.variables);
            errno = of_the_shell;
        }
        failure = Step::Exec.failed()(errno);
        if errno != nix::Error::EACCES {
            break;
        }
    }
    failure
}
