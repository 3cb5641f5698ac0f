//! The supervisor's loop while the command runs.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use rustix::process::{self, Pid, WaitOptions};
use rustix::termios;

use super::command::{self, Confinement, Inherited};
use super::guards::Guards;
use super::streams::Streams;
use super::witness::Witness;
use super::{KILLED, Launcher, descendants, network, tracer};
use crate::poll::readable;
use crate::protocol::{Channel, Ending, Event, Exec, Failure, Group, Request, Step};
use crate::signals::{self, take_pending, take_pending_number};
use crate::sys::{self, signal};

/// How long a command has between `SIGTERM` and `SIGKILL` when its time is up.
const TIMEOUT_GRACE: Duration = Duration::from_secs(1);
/// The least time between two looks at the guards.
const LOOK_PAUSE: Duration = Duration::from_millis(3);
/// The most, for a change that no notification reports.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long a name that the host removed stays free before a placeholder takes it.
const PLACEHOLDER_DELAY: Duration = Duration::from_millis(50);

/// A command and what it takes to watch it.
pub struct Job<'a> {
    exec: &'a Exec,
    launcher: &'a Launcher,
    command: Pid,
    streams: Streams,
    /// Open until the program has been executed.
    gate: Option<Channel>,
    witness: Option<Witness>,
    signals: SignalFd,
    serves_sockets: bool,
    deadline: Option<Instant>,
    has_timed_out: bool,
    next_look: Instant,
    earliest_look: Instant,
    placeholders_due: Option<Instant>,
}

impl<'a> Job<'a> {
    pub fn start(
        exec: &'a Exec,
        mut streams: Streams,
        confinement: Confinement<'_>,
        inherited: &Inherited,
        launcher: &'a Launcher,
    ) -> Result<Self, Failure> {
        let signals = signals::queue(&(Signal::SIGCHLD | Signal::SIGIO));
        let signals = signals.map_err(Step::Process.failed())?;
        let (gate, commands_gate) = Channel::pair().map_err(Step::Process.failed())?;
        let main = || command::run(exec, &streams, confinement, inherited, &commands_gate);
        let forked = sys::process::fork(CloneFlags::empty(), main);
        let command = forked.map_err(Step::Process.failed())?.pid;
        drop(commands_gate);
        streams.release();
        // The command has no copy of the group's signals so far, so the launcher's must be forwarded.
        let mut earlier = SigSet::all();
        [Signal::SIGCHLD, Signal::SIGIO]
            .into_iter()
            .for_each(|own| earlier.remove(own));
        take_pending(earlier);
        let witness = (exec.group == Group::Forwarding).then(Witness::start);
        leave_group(exec.group);
        let now = Instant::now();
        Ok(Self {
            exec,
            launcher,
            command,
            streams,
            gate: Some(gate),
            // Without it, a signal to the group arrives twice, which is no reason to end the command.
            witness: witness.and_then(Result::ok),
            signals,
            serves_sockets: true,
            deadline: exec.timeout.and_then(|limit| now.checked_add(limit)),
            has_timed_out: false,
            next_look: now + LOOK_INTERVAL,
            earliest_look: now,
            placeholders_due: None,
        })
    }

    /// Returns when the command has ended, or must. An error means that the program never ran.
    pub fn watch(mut self, mut guards: Option<&mut Guards<'_>>) -> Result<Ending, Failure> {
        loop {
            if let Some(guards) = guards.as_mut().filter(|_| self.next_look <= Instant::now())
                && let Err(ending) = self.look(guards)
            {
                return Ok(ending);
            }
            if let Some(ending) = self.turn(guards.as_ref().map(|_| self.next_look))? {
                return Ok(if self.has_timed_out {
                    Ending::TimedOut
                } else {
                    ending
                });
            }
        }
    }

    /// Waits for one round of events, at most until `wake`, and deals with them.
    fn turn(&mut self, wake: Option<Instant>) -> Result<Option<Ending>, Failure> {
        let launcher = self.launcher;
        let sources = [
            self.gate.as_ref().map(AsFd::as_fd),
            Some(self.signals.as_fd()),
            Some(launcher.channel.as_fd()),
            Some(launcher.pidfd.as_fd()),
            self.serves_sockets
                .then(|| launcher.socket_requests.as_fd()),
        ];
        let wake = self.deadline.into_iter().chain(wake).min();
        let timeout = wake.map(|wake| wake.saturating_duration_since(Instant::now()));
        // The command can lower this process's descriptor limit until `poll` fails.
        let Ok([at_gate, has_signal, has_request, is_orphaned, wants_socket]) =
            readable(sources, timeout)
        else {
            return Ok(Some(KILLED));
        };
        if at_gate {
            self.hear_from_the_command()?;
        }
        if has_signal && let Some(ending) = self.take_signals()? {
            return Ok(Some(ending));
        } else if is_orphaned || (has_request && !self.obey()) {
            return Ok(Some(KILLED));
        }
        if wants_socket {
            self.serves_sockets = network::answer(&launcher.socket_requests);
        }
        if self
            .deadline
            .is_some_and(|deadline| deadline <= Instant::now())
        {
            if self.has_timed_out {
                return Ok(Some(KILLED));
            }
            (self.has_timed_out, self.deadline) = (true, Some(Instant::now() + TIMEOUT_GRACE));
            for number in [libc::SIGTERM, libc::SIGCONT] {
                descendants::signal_all(number);
            }
        }
        Ok(None)
    }

    fn hear_from_the_command(&mut self) -> Result<(), Failure> {
        let (Some(gate), launcher) = (&self.gate, &self.launcher.channel) else {
            return Ok(());
        };
        let Some(received) = gate.receive() else {
            self.gate = None;
            launcher.send(&Event::Started);
            return Ok(());
        };
        if let Event::Failed(failure) = received.message {
            return Err(failure);
        }
        for listener in received.descriptors {
            let sent = launcher.send_with(&Event::Listener, &[listener.as_fd()]);
            sent.map_err(Step::Seccomp.failed())?;
        }
        if self.exec.is_traced {
            // Where tracing is forbidden, the run goes on without it.
            let _ = tracer::start(self.command, &self.exec.notified, launcher);
        }
        gate.send(&());
        Ok(())
    }

    fn look(&mut self, guards: &mut Guards<'_>) -> Result<(), Ending> {
        let start = Instant::now();
        let makes_placeholders = self.placeholders_due.take_if(|due| *due <= start).is_some();
        if guards.renew(makes_placeholders)? {
            self.placeholders_due
                .get_or_insert(start + PLACEHOLDER_DELAY);
        }
        // However busy a folder is, looking takes a small share of one processor.
        self.earliest_look = start + (start.elapsed() * 10).clamp(LOOK_PAUSE, LOOK_INTERVAL);
        self.next_look = self.placeholders_due.unwrap_or(start + LOOK_INTERVAL);
        Ok(())
    }

    /// Reaps every child that has ended, and returns the command's status if it is among them.
    fn take_signals(&mut self) -> Result<Option<Ending>, Failure> {
        for received in &mut self.signals {
            if received.ssi_signo == Signal::SIGIO as u32 {
                self.next_look = self.next_look.min(self.earliest_look);
            }
        }
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while let Ok(Some((pid, status))) = process::wait(options) {
            if pid != self.command {
                continue;
            }
            // The launcher must hear of the start, or why there was none, before any other news.
            while self.gate.as_ref().is_some_and(Channel::is_readable) {
                self.hear_from_the_command()?;
            }
            if let Some(code) = status.exit_status() {
                return Ok(Some(Ending::Code(code.cast_unsigned())));
            } else if let Some(number) = status.terminating_signal() {
                return Ok(Some(Ending::Signal(number.cast_unsigned())));
            } else if self.exec.group != Group::Callers {
                let news = status
                    .stopping_signal()
                    .map_or(Event::Continued, Event::Stopped);
                self.launcher.channel.send(&news);
            }
        }
        Ok(None)
    }

    /// Does what the launcher asks. Returns whether the run goes on.
    fn obey(&self) -> bool {
        let (command, terminal) = (self.command.as_raw_pid(), self.streams.terminal());
        // A shell addresses a job's whole group, which holds only the launcher.
        let job = if terminal.is_some() {
            -command
        } else {
            command
        };
        let request = self.launcher.channel.receive().map(|it| it.message);
        // Sending fails only if the command has just ended, and so does handing the terminal over.
        let _ = match request {
            Some(Request::Forward(number)) if self.has_reached_the_command(number) => Ok(()),
            Some(Request::Forward(number @ (libc::SIGHUP | libc::SIGTSTP))) => {
                signal::send(job, number)
            }
            Some(Request::Forward(number) | Request::Signal(number)) => {
                signal::send(command, number)
            }
            Some(Request::Resume { takes_terminal }) => {
                if let Some(terminal) = terminal.filter(|_| takes_terminal) {
                    let _ = termios::tcsetpgrp(terminal, self.command);
                }
                signal::send(job, libc::SIGCONT)
            }
            None => return false,
        };
        true
    }

    fn has_reached_the_command(&self, number: i32) -> bool {
        // The supervisor has a copy of what came just before it left the group.
        let was_for_the_group = take_pending_number(number)
            | (self.witness.as_ref()).is_some_and(|witness| witness.has_copy(number));
        let has_its_own_group = process::test_kill_process_group(self.command).is_ok();
        was_for_the_group && self.exec.group == Group::Forwarding && !has_its_own_group
    }
}

/// Out of the caller's process group, this process outlives a killpg(3) and can clean up. In the
/// caller's session it would keep that group from being orphaned, so it stays there only to hand
/// over the terminal.
fn leave_group(group: Group) {
    // Both fail only for a process that leads a group or a session, which a fork does not.
    let _ = match group {
        Group::Foreground => process::setpgid(None, None),
        _ => process::setsid().map(drop),
    };
}
