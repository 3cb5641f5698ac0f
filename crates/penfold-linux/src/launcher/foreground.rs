//! A launcher that acts for the command: signals, stops and the terminal.
//!
//! The command normally stays in the caller's process group, so a terminal or a pipeline treats it
//! as it would without penfold. That group has no number inside the PID namespace, though, and a
//! shell needs one to give the terminal back. So where the launcher is a whole foreground job by
//! itself, the command becomes the foreground job in its place.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::Signal::{
    self, SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
    SIGUSR1, SIGUSR2, SIGWINCH,
};
use nix::sys::signal::{SigSet, kill};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::{self, getpgrp, getpid};
use rustix::{stdio, termios};

use super::supervisor::Supervisor;
use crate::protocol::Request;
use crate::sys::signal::continue_on_input;
use crate::{Error, signals};

const FORWARDED: [Signal; 12] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN,
    SIGTTOU, SIGCONT,
];

pub struct Foreground {
    signals: SignalFd,
    /// The controlling terminal, if a standard stream is that.
    terminal: Option<BorrowedFd<'static>>,
    hands_over_terminal: bool,
}

impl Foreground {
    pub fn take_over() -> Result<Self, Error> {
        let set = SigSet::from_iter(FORWARDED);
        let signals = set.thread_block().and_then(|()| signals::queue(&set));
        let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
        let groups = streams.map(|stream| termios::tcgetpgrp(stream).ok());
        Ok(Self {
            signals: signals.map_err(Error::system("take over signals"))?,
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
    pub fn release_streams() {
        let Ok(null) = std::fs::File::options()
            .read(true)
            .write(true)
            .open("/dev/null")
        else {
            return;
        };
        // A stream that stays open here only closes a little later.
        if !termios::isatty(stdio::stdin()) {
            let _ = stdio::dup2_stdin(&null);
        }
        if !termios::isatty(stdio::stdout()) {
            let _ = stdio::dup2_stdout(&null);
        }
    }

    pub fn signals(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// Returns whether the launcher has been continued.
    pub fn forward_signals(&self, supervisor: &Supervisor) -> bool {
        let mut is_continued = false;
        while let Ok(Some(received)) = self.signals.read_signal() {
            let number = received.ssi_signo.cast_signed();
            is_continued |= number == libc::SIGCONT;
            match number {
                // The kernel woke the launcher for news from the run; see `si_code` in sigaction(2).
                libc::SIGCONT if received.ssi_code > 0 => {}
                libc::SIGCONT => self.resume(supervisor),
                number => supervisor.channel.send(&Request::Forward(number)),
            }
        }
        is_continued
    }

    /// Stops as the command did, until the caller continues this process or the run has news.
    pub fn stop_like_the_command(&self, number: i32, supervisor: &Supervisor) {
        let cause = Signal::try_from(number).unwrap_or(SIGSTOP);
        let stop = if cause == SIGSTOP { SIGTSTP } else { cause };
        self.forward_signals(supervisor);
        let stop_until_news = || -> std::io::Result<()> {
            continue_on_input(supervisor.channel.as_fd(), true)?;
            // News that arrives from here on cancels the pending stop.
            kill(Pid::this(), stop)?;
            if supervisor.has_news() {
                signals::take_pending(stop);
            }
            SigSet::from(stop).thread_unblock()?;
            SigSet::from(stop).thread_block()?;
            Ok(continue_on_input(supervisor.channel.as_fd(), false)?)
        };
        // The kernel ignores a terminal's stop in an orphaned group, and would have for the command.
        if stop_until_news().is_ok()
            && !self.forward_signals(supervisor)
            && cause != SIGSTOP
            && self.hands_over_terminal
        {
            supervisor.channel.send(&Request::Resume {
                takes_terminal: false,
            });
        }
    }

    fn resume(&self, supervisor: &Supervisor) {
        let takes_terminal = self
            .terminal_for_a_job()
            .is_some_and(|terminal| termios::tcgetpgrp(terminal) == Ok(getpgrp()));
        supervisor.channel.send(&Request::Resume { takes_terminal });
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
            // This fails if the terminal has hung up.
            let _ = termios::tcsetpgrp(terminal, getpgrp());
        }
    }
}
