//! A running command, as the launcher holds it.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use penfold_core::Exit;
use penfold_core::backend::{self, Signal};

use super::failure;
use super::foreground::Foreground;
use super::listener::Handed;
use super::supervisor::Supervisor;
use crate::Error;
use crate::poll::readable;
use crate::protocol::{Ending, Event, Received, Request};

const KILLED: Exit = Exit::Signal(9);

/// What a session and its process share.
pub struct Run {
    pub supervisor: Supervisor,
    /// Set when the tree has ended, to `None` if the supervisor was killed.
    ending: OnceLock<Option<Ending>>,
    /// Held by the thread that takes an event.
    receiving: Mutex<()>,
}

impl Run {
    pub fn new(supervisor: Supervisor) -> Self {
        Self {
            supervisor,
            ending: OnceLock::new(),
            receiving: Mutex::new(()),
        }
    }

    /// What the supervisor has said of the end.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()?.as_ref()
    }

    pub fn exit(&self) -> Exit {
        match self.ending() {
            Some(Ending::Code(code)) => Exit::Code(*code),
            Some(Ending::Signal(number)) => Exit::Signal(*number),
            Some(Ending::TimedOut) => Exit::TimedOut,
            Some(Ending::Tripped(_) | Ending::Unguarded(_)) | None => KILLED,
        }
    }

    fn end(&self, ending: Option<Ending>) {
        self.ending.get_or_init(|| ending);
        self.supervisor.channel.stop_receiving();
    }
}

pub struct Process {
    run: Arc<Run>,
    foreground: Option<Foreground>,
}

impl Process {
    pub fn new(run: Arc<Run>, foreground: Option<Foreground>) -> Self {
        Self { run, foreground }
    }

    /// Returns when the program has been executed, or a signal or the timeout has come first.
    pub fn wait_for_the_start(&self, program: &OsStr) -> Result<Handed, Error> {
        let mut handed = Handed::default();
        while self.run.ending.get().is_none() {
            let Some(mut received) = self.turn(None)? else {
                continue;
            };
            let mut next = || received.descriptors.next();
            match received.message {
                Event::Socket => handed.name_server = next(),
                Event::Listener => handed.listener = next(),
                Event::Tracer => handed.tracer = next().zip(next()),
                Event::Failed(failure) => return Err(failure::of_program(failure, program)),
                _ => return Ok(handed),
            }
        }
        self.run
            .ending()
            .map(|_| handed)
            .ok_or(Error::SupervisorKilled)
    }

    /// Waits for one event or signal. Deals with it, unless it belongs to the start.
    fn turn(&self, timeout: Option<Duration>) -> Result<Option<Received<Event>>, Error> {
        let (supervisor, foreground) = (&self.run.supervisor, self.foreground.as_ref());
        let [channel, pidfd] = supervisor.sources();
        readable(
            [channel, pidfd, foreground.map(Foreground::signals)],
            timeout,
        )
        .map_err(Error::system("wait for the command"))?;
        let _receiving = (self.run.receiving.lock()).unwrap_or_else(PoisonError::into_inner);
        if !supervisor.has_news() {
            foreground.map(|foreground| foreground.forward_signals(supervisor));
            return Ok(None);
        }
        let Some(received) = supervisor.receive() else {
            // Under `linux`, the tree has ended once its PID 1 has.
            supervisor.finish();
            self.run.end(None);
            return Ok(None);
        };
        match (received.message, foreground) {
            (Event::Exited(ending), _) => self.run.end(Some(ending)),
            (Event::Stopped(number), Some(foreground)) => {
                foreground.stop_like_the_command(number, supervisor);
            }
            (Event::Continued, _) => {}
            (message, _) => {
                return Ok(Some(Received {
                    message,
                    ..received
                }));
            }
        }
        Ok(None)
    }
}

impl backend::Process for Process {
    /// The supervisor's.
    fn id(&self) -> u32 {
        self.run.supervisor.id
    }

    fn signal(&self, signal: Signal) -> backend::Result<()> {
        let number = match signal {
            Signal::Interrupt => libc::SIGINT,
            Signal::Terminate => libc::SIGTERM,
            Signal::Number(number) if (1..=libc::SIGRTMAX()).contains(&number) => number,
            Signal::Kill => {
                self.run.supervisor.end_the_run();
                return Ok(());
            }
            other => return Err(Error::NoSuchSignal(other).into()),
        };
        self.run.supervisor.channel.send(&Request::Signal(number));
        Ok(())
    }

    fn wait(&self, timeout: Option<Duration>) -> backend::Result<Option<Exit>> {
        let start = Instant::now();
        while self.run.ending.get().is_none() {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            self.turn(left)?;
            if left == Some(Duration::ZERO) && !self.run.supervisor.has_news() {
                return Ok(None);
            }
        }
        Ok(Some(self.run.exit()))
    }
}
