//! Keeps `--explain` from changing what a command sees.
//!
//! A signal interrupts a call that waits for seccomp's listener, so `mkdir` could fail with `EINTR`,
//! which it otherwise never does. This process traces the command's tree for one purpose: to restart
//! those calls. It is ended as soon as anything in the tree wants to trace, as a debugger does.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::{Channel, Message};
use crate::seccomp::Observed;
use crate::sys::trace;

/// What the launcher's observer and the restarter share.
#[derive(Default)]
pub struct Restarts {
    pub observed: Vec<Observed>,
    /// Fingerprints of the latest calls that were let through and may really wait, such as opening
    /// a FIFO. A signal is meant to interrupt those.
    may_wait: [AtomicU64; 16],
    next: AtomicUsize,
}

impl Restarts {
    pub fn new(observed: Vec<Observed>) -> Self {
        Self {
            observed,
            ..Self::default()
        }
    }

    pub fn note_that_call_may_wait(&self, number: i64, arguments: &[u64]) {
        let slot = self.next.fetch_add(1, Ordering::Relaxed) % self.may_wait.len();
        self.may_wait[slot].store(fingerprint(number, arguments), Ordering::Release);
    }

    fn was_waiting_for_the_listener(&self, number: i64, arguments: &[u64]) -> bool {
        let is_this_call =
            |noted: &AtomicU64| noted.load(Ordering::Acquire) == fingerprint(number, arguments);
        self.observed
            .iter()
            .any(|call| call.number == number && call.applies_to(arguments))
            && !self.may_wait.iter().any(is_this_call)
    }
}

fn fingerprint(number: i64, arguments: &[u64]) -> u64 {
    arguments
        .iter()
        .take(3)
        .fold(number.cast_unsigned(), |sum, argument| {
            sum.rotate_left(17) ^ argument
        })
}

/// The restarter's whole life. Where tracing is forbidden, the run goes on without it.
pub fn run(restarts: &Restarts, command: Pid, supervisor: &Channel) -> i32 {
    let _orphaned = process::set_parent_process_death_signal(Some(Signal::KILL));
    let seized = trace::seize(command);
    if seized.is_err() {
        return 1;
    }
    supervisor.send(Message::Started);
    let every_thread = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
    while let Ok(Some((thread, status))) = process::wait(every_thread) {
        let Some(signal) = status.stopping_signal() else {
            continue;
        };
        let _killed = match status.as_raw() >> 16 {
            0 => {
                if trace::interrupted_call(thread).is_some_and(|(number, arguments)| {
                    restarts.was_waiting_for_the_listener(number, &arguments)
                }) {
                    let _killed = trace::restart_call(thread);
                }
                trace::resume(thread, signal)
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => trace::leave_stopped(thread),
            _ => trace::resume(thread, 0),
        };
    }
    0
}
