//! A launcher that stands in for the command: signals, stops and the terminal.
//!
//! The command normally stays in the caller's process group, so a terminal or a pipeline treats it
//! as it would without penfold. That group has no number inside the PID namespace, though, and a
//! shell needs one to give the terminal back. So where the launcher is a whole foreground job by
//! itself, the command becomes the foreground job in its place.

use std::os::fd::{AsFd, BorrowedFd};

use libc::{
    SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
    SIGUSR1, SIGUSR2, SIGWINCH,
};
use rustix::io::Errno;
use rustix::process::{self, getpgrp, getpid};
use rustix::{stdio, termios};

use super::child::Supervisor;
use crate::Error;
use crate::supervisor::Message;
use crate::sys::signal::{self, SignalQueue, SignalSet};

const PASSED_ON: [i32; 12] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN,
    SIGTTOU, SIGCONT,
];

pub struct Foreground {
    pub callers_mask: SignalSet,
    signals: SignalQueue,
    /// The controlling terminal, if a standard stream is that.
    terminal: Option<BorrowedFd<'static>>,
    hands_over_terminal: bool,
}

impl Foreground {
    pub fn take_over() -> Result<Self, Error> {
        let set = SignalSet::of(&PASSED_ON);
        let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
        let groups = streams.map(|stream| termios::tcgetpgrp(stream).ok());
        Ok(Self {
            callers_mask: set.block(),
            signals: SignalQueue::new(set).map_err(Error::system("take over signals"))?,
            terminal: groups
                .iter()
                .position(Option::is_some)
                .map(|index| streams[index]),
            hands_over_terminal: groups[..2] == [Some(getpid()); 2],
        })
    }

    /// The terminal, if the command is to be a foreground job of its own.
    pub fn terminal_for_a_job(&self) -> Option<BorrowedFd<'static>> {
        self.terminal.filter(|_| self.hands_over_terminal)
    }

    /// Lets go of the command's input and output, so that their other ends see when it closes them.
    pub fn release_streams(&self) {
        let Ok(null) = std::fs::File::options()
            .read(true)
            .write(true)
            .open("/dev/null")
        else {
            return;
        };
        if !termios::isatty(stdio::stdin()) {
            let _kept = stdio::dup2_stdin(&null);
        }
        if !termios::isatty(stdio::stdout()) {
            let _kept = stdio::dup2_stdout(&null);
        }
    }

    pub fn signals(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// Returns whether the launcher has been continued.
    pub fn pass_signals_on(&self, supervisor: &Supervisor) -> bool {
        let mut is_continued = false;
        while let Some(received) = self.signals.next() {
            is_continued |= received.number == SIGCONT;
            match received.number {
                // News from the run woke the launcher.
                SIGCONT if received.sender.is_none() => {}
                SIGCONT => self.resume(supervisor),
                number => supervisor.send(Message::Signal(number)),
            }
        }
        is_continued
    }

    /// Stops as the command did, until the caller continues this process or the run has news.
    pub fn stop_like_the_command(&self, number: i32, supervisor: &Supervisor) {
        let stop = if number == SIGSTOP { SIGTSTP } else { number };
        let set = SignalSet::of(&[stop]);
        self.pass_signals_on(supervisor);
        if signal::continue_on_input(supervisor.channel(), true).is_err() {
            return;
        }
        // News that arrives from here on cancels the pending stop.
        let _sent = signal::send(getpid().as_raw_pid(), stop);
        if supervisor.has_news() {
            set.take_pending();
        }
        set.unblock();
        set.block();
        let _off = signal::continue_on_input(supervisor.channel(), false);
        // The kernel ignores a terminal's stop in an orphaned group, and would have for the command.
        if !self.pass_signals_on(supervisor) && number != SIGSTOP && self.hands_over_terminal {
            supervisor.send(Message::Resume {
                takes_terminal: false,
            });
        }
    }

    fn resume(&self, supervisor: &Supervisor) {
        let takes_terminal = self
            .terminal_for_a_job()
            .is_some_and(|terminal| termios::tcgetpgrp(terminal) == Ok(getpgrp()));
        supervisor.send(Message::Resume { takes_terminal });
    }
}

/// Takes the terminal back from a group that has ended with the run.
impl Drop for Foreground {
    fn drop(&mut self) {
        let is_left_dead = |terminal: &BorrowedFd<'_>| {
            termios::tcgetpgrp(terminal)
                .is_ok_and(|group| process::test_kill_process_group(group) == Err(Errno::SRCH))
        };
        if let Some(terminal) = self.terminal.filter(is_left_dead) {
            let _hung_up = termios::tcsetpgrp(terminal, getpgrp());
        }
    }
}
