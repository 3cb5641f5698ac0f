//! The supervisor's loop while the command runs, and the end of the tree.

use std::os::fd::AsFd;
use std::time::Duration;

use penfold_core::Exit;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{self, Pid, WaitOptions};
use rustix::termios;
use rustix::time::{ClockId, clock_gettime};

use super::blueprint::Basis;
use super::guards::Guards;
use super::{Channel, Failure, Message, network, witness};
use crate::sys::Inherited;
use crate::sys::signal::{self, SignalQueue, SignalSet};

/// How long a command has between `SIGTERM` and `SIGKILL` when its time is up.
const TIMEOUT_GRACE: Duration = Duration::from_secs(1);
/// The least time between two looks at the guards. A shorter command is never watched.
pub const LOOK_PAUSE: Duration = Duration::from_millis(3);
/// The most, for a change that no notification reports.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long a name that the host removed stays free before a placeholder takes it.
const PLACEHOLDER_DELAY: Duration = Duration::from_millis(50);

const KILLED: Exit = Exit::Signal(9);

pub struct Watch<'a> {
    basis: &'a Basis,
    command: Pid,
    restarter: Option<Pid>,
    requests: Option<&'a Channel<Inherited>>,
    signals: SignalQueue,
    deadline: Option<Duration>,
    has_timed_out: bool,
    next_look: Duration,
    earliest_look: Duration,
    placeholders_due: Option<Duration>,
}

impl<'a> Watch<'a> {
    pub fn new(basis: &'a Basis, command: Pid, restarter: Option<Pid>) -> io::Result<Self> {
        let now = now();
        Ok(Self {
            basis,
            command,
            restarter,
            requests: Some(&basis.requests),
            signals: SignalQueue::new(SignalSet::of(&[libc::SIGCHLD, libc::SIGIO]))?,
            deadline: basis.timeout.and_then(|limit| now.checked_add(limit)),
            has_timed_out: false,
            next_look: now + LOOK_PAUSE,
            earliest_look: now,
            placeholders_due: None,
        })
    }

    /// Waits until the first look at the guards is due, unless the command ends before.
    pub fn briefly(&mut self) -> Option<Exit> {
        while now() < self.next_look {
            if let Some(exit) = self.turn(Some(self.next_look), None) {
                return Some(exit);
            }
        }
        None
    }

    /// Returns when the command has ended, or must.
    pub fn until_the_end(
        mut self,
        mut guards: Option<&mut Guards<'_>>,
        witness: Option<(Pid, &Channel)>,
    ) -> Result<Exit, Failure> {
        loop {
            if let Some(guards) = guards.as_mut().filter(|_| self.next_look <= now()) {
                self.look(guards)?;
            }
            if let Some(exit) = self.turn(guards.as_ref().map(|_| self.next_look), witness) {
                return Ok(exit);
            }
        }
    }

    /// Waits for one round of events, at most until `wake`, and deals with them.
    fn turn(&mut self, wake: Option<Duration>, witness: Option<(Pid, &Channel)>) -> Option<Exit> {
        let Basis {
            channel, launcher, ..
        } = self.basis;
        let wake = self.deadline.into_iter().chain(wake).min();
        let timeout = wake.and_then(|wake| Timespec::try_from(wake.saturating_sub(now())).ok());
        let sources = [
            self.signals.as_fd(),
            channel.as_fd(),
            launcher.as_fd(),
            self.requests.unwrap_or(channel).as_fd(),
        ];
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        // The command can lower this process's descriptor limit until `poll` fails.
        if poll(&mut sources, timeout.as_ref()).is_err_and(|errno| errno != Errno::INTR) {
            return Some(KILLED);
        }
        let [has_signal, has_message, is_orphaned, has_request] =
            sources.map(|source| !source.revents().is_empty());

        if let Some(exit) = has_signal.then(|| self.take_signals()).flatten() {
            return Some(if self.has_timed_out {
                Exit::TimedOut
            } else {
                exit
            });
        }
        if is_orphaned || (has_message && !self.obey(witness)) {
            return Some(KILLED);
        }
        if has_request {
            self.serve();
        }
        if self.deadline.is_some_and(|deadline| deadline <= now()) {
            if self.has_timed_out {
                return Some(Exit::TimedOut);
            }
            (self.has_timed_out, self.deadline) = (true, Some(now() + TIMEOUT_GRACE));
            for number in [libc::SIGTERM, libc::SIGCONT] {
                signal_descendants(self.basis.shape.is_namespaced, number);
            }
        }
        None
    }

    fn look(&mut self, guards: &mut Guards<'_>) -> Result<(), Failure> {
        let start = now();
        guards.listen_for_changes();
        let makes_placeholders = self.placeholders_due.take_if(|due| *due <= start).is_some();
        if guards.renew(makes_placeholders)? {
            self.placeholders_due
                .get_or_insert(start + PLACEHOLDER_DELAY);
        }
        // However busy a folder is, looking takes a small share of one processor.
        self.earliest_look =
            start + (now().saturating_sub(start) * 10).clamp(LOOK_PAUSE, LOOK_INTERVAL);
        self.next_look = self.placeholders_due.unwrap_or(start + LOOK_INTERVAL);
        Ok(())
    }

    fn serve(&mut self) {
        let Some(requests) = self.requests else {
            return;
        };
        match requests.receive() {
            Some((Message::WantSocket { is_ipv6 }, _)) => network::send_socket(requests, is_ipv6),
            Some((Message::StopTracing, _)) => {
                // A tracer's end releases all that it traced.
                if let Some(restarter) = self.restarter.take() {
                    let _ended = signal::send(restarter.as_raw_pid(), libc::SIGKILL);
                    let _reaped = process::waitpid(Some(restarter), WaitOptions::empty());
                }
                requests.send(Message::StopTracing);
            }
            _ => self.requests = None,
        }
    }

    /// Reaps every child that has ended, and returns the command's status if it is among them.
    fn take_signals(&mut self) -> Option<Exit> {
        while let Some(received) = self.signals.next() {
            if received.number == libc::SIGIO {
                self.next_look = self.next_look.min(self.earliest_look);
            }
        }
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while let Ok(Some((pid, status))) = process::wait(options) {
            if pid != self.command {
                self.restarter.take_if(|restarter| {
                    *restarter == pid && !status.stopped() && !status.continued()
                });
                continue;
            } else if let Some(code) = status.exit_status() {
                return Some(Exit::Code(code.cast_unsigned()));
            } else if let Some(number) = status.terminating_signal() {
                return Some(Exit::Signal(number.cast_unsigned()));
            } else if self.basis.is_foreground {
                let news = status
                    .stopping_signal()
                    .map_or(Message::Continued, Message::Stopped);
                self.basis.channel.send(news);
            }
        }
        None
    }

    /// Does what the launcher asks. Returns whether the run goes on.
    fn obey(&self, witness: Option<(Pid, &Channel)>) -> bool {
        let command = self.command.as_raw_pid();
        let terminal = self.basis.terminal.as_ref();
        // A shell addresses a job's whole group, which holds only the launcher.
        let job = if terminal.is_some() {
            -command
        } else {
            command
        };
        let has_reached_the_command = |number| {
            let was_for_the_group = witness::has_copy(number)
                | witness.is_some_and(|(pid, channel)| witness::ask(pid, channel, number));
            was_for_the_group && terminal.is_none() && !has_a_group_of_its_own(self.command)
        };
        let _ended = match self.basis.channel.receive() {
            Some((Message::Signal(number), _)) if has_reached_the_command(number) => Ok(()),
            Some((Message::Signal(number @ (libc::SIGHUP | libc::SIGTSTP)), _)) => {
                signal::send(job, number)
            }
            Some((Message::Signal(number), _)) => signal::send(command, number),
            Some((Message::Resume { takes_terminal }, _)) => {
                if let Some(terminal) = terminal.filter(|_| takes_terminal) {
                    let _hung_up = termios::tcsetpgrp(terminal, self.command);
                }
                signal::send(job, libc::SIGCONT)
            }
            _ => return false,
        };
        true
    }
}

pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic)
        .try_into()
        .unwrap_or_default()
}

fn has_a_group_of_its_own(process: Pid) -> bool {
    process::test_kill_process_group(process).is_ok()
}

pub fn end_every_descendant(has_pid_namespace: bool) {
    let any_child = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
    loop {
        match process::wait(any_child | WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) if signal_descendants(has_pid_namespace, libc::SIGKILL) => {
                let _reaped = process::wait(any_child);
            }
            _ => return,
        }
    }
}

/// Without a PID namespace this reaches the children only, but theirs become children as they die.
/// Returns whether there was any.
fn signal_descendants(has_pid_namespace: bool, number: i32) -> bool {
    if has_pid_namespace {
        return process::getpid().is_init() && signal::send(-1, number).is_ok();
    }
    let mut buffer = [0; 4096];
    let list = fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = list
        .and_then(|list| io::read(list, &mut buffer))
        .unwrap_or(0);
    // Each number ends in a space, so one that was cut short is left out.
    let numbers = buffer[..length].split_inclusive(|byte| *byte == b' ');
    let children =
        numbers.filter_map(|text| str::from_utf8(text.strip_suffix(b" ")?).ok()?.parse().ok());
    children
        .filter(|child| signal::send(*child, number).is_ok())
        .count()
        > 0
}
