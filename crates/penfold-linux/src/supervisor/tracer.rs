//! Keeps `--explain` from changing what a command sees.
//!
//! A signal interrupts a call that waits for seccomp's listener, so `mkdir` could fail with `EINTR`,
//! which it otherwise never does; see seccomp_unotify(2). This process traces the command's tree to
//! restart those calls. The launcher ends it as soon as anything in the tree wants to trace, as a
//! debugger does.

use std::os::fd::{AsFd, OwnedFd};
use std::{fs, io};

use nix::sched::CloneFlags;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::protocol::{Channel, Event, MayWait};
use crate::seccomp::Notified;
use crate::sys::process::fork_isolated;
use crate::sys::trace;

/// The kernel's own results: restart under `SA_RESTART`, always, and unless a handler runs.
const ERESTARTSYS: i64 = -512;
const ERESTARTNOINTR: i64 = -513;
const ERESTARTNOHAND: i64 = -514;

/// Starts tracing the command, and tells the launcher. Where tracing is forbidden, this fails.
pub fn start(command: Pid, notified: &[Notified], launcher: &Channel) -> io::Result<()> {
    let ((channel, theirs), may_wait) = (Channel::pair()?, MayWait::new()?);
    let tracer = fork_isolated(CloneFlags::empty(), theirs.into(), main)?;
    channel.send_with(&(command.as_raw_pid(), notified), &[may_wait.as_fd()])?;
    channel.receive::<()>().ok_or(Errno::PERM)?;
    launcher.send_with(&Event::Tracer, &[tracer.pidfd.as_fd(), may_wait.as_fd()])
}

fn main(supervisor: OwnedFd) {
    let supervisor = Channel::from(supervisor);
    let seize = || {
        process::set_parent_process_death_signal(Some(Signal::KILL)).ok()?;
        let mut job = supervisor.receive::<(i32, Vec<Notified>)>()?;
        trace::seize(Pid::from_raw(job.message.0)?).ok()?;
        Some((job.message.1, MayWait::from(job.descriptors.next()?)))
    };
    let Some((notified, may_wait)) = seize() else {
        return;
    };
    supervisor.send(&());
    let every_thread = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
    while let Ok(Some((thread, status))) = process::wait(every_thread) {
        let Some(signal) = status.stopping_signal() else {
            continue;
        };
        // Each of these fails only if the thread has been killed meanwhile.
        let _ = match status.as_raw() >> 16 {
            0 => {
                let result = result_without_watching(thread, signal, &notified, &may_wait);
                (result.map_or(Ok(()), |result| trace::set_result(thread, result)))
                    .and_then(|()| trace::resume(thread, signal))
            }
            // A traced process cannot be reaped until its tracer has seen it end, though its pidfd
            // is ready before that. So none ends while it is traced.
            libc::PTRACE_EVENT_EXIT => trace::detach(thread),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => trace::leave_stopped(thread),
            _ => trace::resume(thread, 0),
        };
    }
}

/// How a call must end that a signal would not have interrupted without the listener or the tracer.
fn result_without_watching(
    thread: Pid,
    signal: i32,
    notified: &[Notified],
    may_wait: &MayWait,
) -> Option<i64> {
    let call = trace::stopped_call(thread)?;
    let is_notified = || {
        notified
            .iter()
            .any(|it| it.applies_to(call.number, &call.arguments))
    };
    if call.result == ERESTARTSYS {
        (is_notified() && !may_wait.contains(call.number, &call.arguments))
            .then_some(ERESTARTNOINTR)
    } else {
        // A traced thread is woken even for a signal that it ignores; see the BUGS of ptrace(2).
        (call.result == -i64::from(libc::EINTR) && is_ignored(thread, signal))
            .then_some(ERESTARTNOHAND)
    }
}

fn is_ignored(thread: Pid, signal: i32) -> bool {
    // Under `linux` the current directory is the view, whose `/proc` has these ids.
    let proc = if process::getppid().is_some_and(Pid::is_init) {
        "proc"
    } else {
        "/proc"
    };
    let status = fs::read_to_string(format!("{proc}/{thread}/status")).unwrap_or_default();
    let is_in = |set: &str| {
        let bits = status.lines().find_map(|line| line.strip_prefix(set))?;
        Some(u64::from_str_radix(bits.trim(), 16).ok()? >> (signal - 1) & 1 == 1)
    };
    let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
    is_in("SigIgn:") == Some(true) || (by_default && is_in("SigCgt:") == Some(false))
}
