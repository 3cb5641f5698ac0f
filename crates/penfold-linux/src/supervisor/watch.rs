//! The supervisor's loop while the command runs, and the end of the tree.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use penfold_policy::Exit;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{self, Pid, WaitOptions};
use rustix::termios;

use super::blueprint::Blueprint;
use super::guards::Guards;
use super::{Failure, Message, network};
use crate::sys::signal::{self, SignalQueue, SignalSet};

/// How long a command has between `SIGTERM` and `SIGKILL` when its time is up.
const TIMEOUT_GRACE: Duration = Duration::from_secs(1);
/// The least time between two looks at the guards. A shorter command is never watched.
const LOOK_PAUSE: Duration = Duration::from_millis(3);
/// The most, for a change that no notification reports.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long a name that the host removed stays free before a stand-in takes it.
const STAND_IN_DELAY: Duration = Duration::from_millis(50);

const KILLED: Exit = Exit::Signal(9);

pub struct Watch<'a> {
    blueprint: &'a Blueprint,
    command: Pid,
    signals: SignalQueue,
    deadline: Option<Instant>,
    has_timed_out: bool,
    next_look: Instant,
    earliest_look: Instant,
    stand_ins_due: Option<Instant>,
}

impl<'a> Watch<'a> {
    pub fn new(blueprint: &'a Blueprint, command: Pid) -> io::Result<Self> {
        let now = Instant::now();
        Ok(Self {
            blueprint,
            command,
            signals: SignalQueue::new(&SignalSet::of(&[libc::SIGCHLD, libc::SIGIO]))?,
            deadline: blueprint.timeout.and_then(|limit| now.checked_add(limit)),
            has_timed_out: false,
            next_look: now + LOOK_PAUSE,
            earliest_look: now + LOOK_PAUSE,
            stand_ins_due: None,
        })
    }

    /// Returns when the command has ended, or must.
    pub fn until_the_end(mut self, mut guards: Option<&mut Guards<'_>>) -> Result<Exit, Failure> {
        let blueprint = self.blueprint;
        let mut requests = blueprint
            .network
            .as_ref()
            .and_then(|network| network.socket_requests.as_ref());
        loop {
            let wake = self
                .deadline
                .into_iter()
                .chain(guards.as_ref().map(|_| self.next_look))
                .min();
            let timeout = wake.and_then(|wake| {
                Timespec::try_from(wake.saturating_duration_since(Instant::now())).ok()
            });
            let sources = [
                self.signals.as_fd(),
                blueprint.channel.as_fd(),
                blueprint.launcher.as_fd(),
                requests.unwrap_or(&blueprint.channel).as_fd(),
            ];
            let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            let _interrupted = poll(&mut sources, timeout.as_ref());
            let [has_signal, has_message, is_orphaned, has_request] =
                sources.map(|source| !source.revents().is_empty());

            if let Some(exit) = has_signal.then(|| self.take_signals()).flatten() {
                return Ok(if self.has_timed_out {
                    Exit::TimedOut
                } else {
                    exit
                });
            }
            if is_orphaned || (has_message && !self.obey()) {
                return Ok(KILLED);
            }
            requests = requests.filter(|requests| !has_request || network::serve(requests));
            let now = Instant::now();
            if self.deadline.is_some_and(|deadline| deadline <= now) {
                if self.has_timed_out {
                    return Ok(Exit::TimedOut);
                }
                (self.has_timed_out, self.deadline) = (true, Some(now + TIMEOUT_GRACE));
                for number in [libc::SIGTERM, libc::SIGCONT] {
                    signal_descendants(blueprint.mounts.is_some(), number);
                }
            }
            if let Some(guards) = guards.as_mut().filter(|_| self.next_look <= now) {
                self.look(guards, now)?;
            }
        }
    }

    fn look(&mut self, guards: &mut Guards<'_>, now: Instant) -> Result<(), Failure> {
        guards.listen_for_changes();
        let makes_stand_ins = self.stand_ins_due.take_if(|due| *due <= now).is_some();
        if guards.renew(makes_stand_ins)? {
            self.stand_ins_due.get_or_insert(now + STAND_IN_DELAY);
        }
        // However busy a folder is, looking takes a small share of one processor.
        self.earliest_look = now + (now.elapsed() * 10).clamp(LOOK_PAUSE, LOOK_INTERVAL);
        self.next_look = self.stand_ins_due.unwrap_or(now + LOOK_INTERVAL);
        Ok(())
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
                continue;
            } else if let Some(code) = status.exit_status() {
                return Some(Exit::Code(code.cast_unsigned()));
            } else if let Some(number) = status.terminating_signal() {
                return Some(Exit::Signal(number.cast_unsigned()));
            } else if self.blueprint.reports_stops {
                let news = status
                    .stopping_signal()
                    .map_or(Message::Continued, Message::Stopped);
                self.blueprint.channel.send(news);
            }
        }
        None
    }

    /// Does what the launcher asks. Returns whether the run goes on.
    fn obey(&self) -> bool {
        let command = self.command.as_raw_pid();
        let terminal = self.blueprint.terminal.as_ref();
        // A shell addresses a job's whole group, which holds only the launcher.
        let job = if terminal.is_some() {
            -command
        } else {
            command
        };
        let _ended = match self.blueprint.channel.receive() {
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
