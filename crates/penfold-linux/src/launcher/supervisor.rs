//! The supervisor, as its launcher holds it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::sched::CloneFlags;
use penfold_policy::Backend;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::{failure, libraries};
use crate::Error;
use crate::machine::Machine;
use crate::poll::readable;
use crate::protocol::{Channel, Event, Exec, Isolation, OsPath, Received, Setup, Shape};
use crate::supervisor::entry;
use crate::sys::process::is_single_threaded;

/// Dropping it ends the run, and waits until the supervisor has cleared up.
pub struct Supervisor {
    pub id: u32,
    pub channel: Channel,
    pidfd: OwnedFd,
}

/// A sandbox that has been built.
pub struct Ready {
    /// For each of [`Setup::listeners`], unless it could not be made.
    pub listeners: Vec<Option<OwnedFd>>,
    /// The paths at which the disk had no room for a placeholder.
    pub unplaced: Vec<OsPath>,
}

impl Supervisor {
    /// Starts it, and returns the channel for [`WantSocket`](crate::protocol::WantSocket) too. With
    /// `may_fork`, it has a copy of this process's memory.
    pub fn start(
        shape: Shape,
        pins_folders: bool,
        may_fork: bool,
    ) -> Result<(Self, Channel), Error> {
        let supervisor = Self::make_process(shape.is_namespaced, may_fork)?;
        let launcher = process::pidfd_open(process::getpid(), PidfdFlags::empty());
        let launcher = launcher.map_err(Error::system(
            "open a pidfd (penfold needs Linux 5.12 or later)",
        ))?;
        let (socket_requests, theirs) =
            Channel::pair().map_err(Error::system("make a socket pair"))?;
        let ids = (process::geteuid().as_raw(), process::getegid().as_raw());
        (supervisor.channel)
            .send_with(
                &Isolation {
                    shape,
                    ids,
                    pins_folders,
                },
                &[launcher.as_fd(), theirs.as_fd()],
            )
            .map_err(Error::Descriptors)?;
        Ok((supervisor, socket_requests))
    }

    fn make_process(is_namespaced: bool, may_fork: bool) -> Result<Self, Error> {
        let (channel, theirs) = Channel::pair().map_err(Error::system("make a socket pair"))?;
        if may_fork && is_single_threaded() {
            let forked = entry::fork(is_namespaced, CloneFlags::empty(), theirs);
            let forked = forked.map_err(entry::first_step(is_namespaced).failed());
            let forked = forked.map_err(failure::explain)?;
            return Ok(Self {
                id: forked.pid.as_raw_pid().cast_unsigned(),
                channel,
                pidfd: forked.pidfd,
            });
        }
        let mut copy = entry::reexecution(is_namespaced, theirs);
        libraries::pass_to(&mut copy).map_err(Error::Reexecution)?;
        let refusal = |cause: &str| Error::Reexecution(io::Error::other(cause));
        let started = { copy }.spawn().map_err(|error| {
            refusal(&format!(
                "{error}; /proc must be mounted, and the program executable"
            ))
        });
        // A caller that ignores `SIGCHLD`, or reaps every child, leaves no status to get.
        let _ = started?.wait();
        let answer = channel.is_readable().then(|| channel.receive()).flatten();
        match answer.map(|mut it| (it.message, it.descriptors.next())) {
            Some((Event::Forked(id), Some(pidfd))) => Ok(Self { id, channel, pidfd }),
            Some((Event::Failed(failure), _)) if failure.errno() == Errno::DEADLK => Err(refusal(
                "one of its libraries starts a thread before `main`; load that library later, or run the `penfold` executable instead",
            )),
            Some((Event::Failed(failure), _)) => Err(failure::explain(failure)),
            _ => {
                libraries::refuse_if_privileged().map_err(Error::Reexecution)?;
                Err(refusal(
                    "it ended before it answered; check that its libraries are still in place",
                ))
            }
        }
    }

    /// Has the sandbox built. The supervisor holds `locks` until it ends.
    pub fn set_up(&self, setup: &Setup, locks: &[BorrowedFd<'_>]) -> Result<(), Error> {
        (self.channel.send_with(setup, locks)).map_err(Error::Descriptors)
    }

    pub fn wait_until_ready(&self, limit: Option<Duration>) -> Result<Ready, Error> {
        let mut listeners = Vec::new();
        loop {
            if readable(self.sources(), limit) == Ok([false; 2]) {
                // It has started nothing yet, and the next run removes any placeholder.
                let _ = process::pidfd_send_signal(&self.pidfd, Signal::KILL);
                return Err(Error::Hung);
            }
            let mut received = self.receive().ok_or(Error::SupervisorKilled)?;
            match received.message {
                Event::Failed(failure) => return Err(failure::explain(failure)),
                Event::Ready(unplaced) => {
                    return Ok(Ready {
                        listeners,
                        unplaced,
                    });
                }
                _ => listeners.push(received.descriptors.next()),
            }
        }
    }

    /// One of these is readable when [`Self::receive`] would not wait.
    pub fn sources(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [Some(self.channel.as_fd()), Some(self.pidfd.as_fd())]
    }

    pub fn has_news(&self) -> bool {
        readable(self.sources(), Some(Duration::ZERO)).is_ok_and(|ready| ready.contains(&true))
    }

    /// Waits for the next event. `None` means that the supervisor has gone.
    pub fn receive(&self) -> Option<Received<Event>> {
        self.channel.receive_from(&self.pidfd)
    }

    /// Ends the command's tree, without waiting.
    pub fn end_the_run(&self) {
        self.channel.stop_sending();
    }

    /// Ends the run, and waits until the supervisor has cleared up.
    pub fn finish(&self) {
        self.end_the_run();
        let child = || WaitId::PidFd(self.pidfd.as_fd());
        // This fails only once the supervisor has been reaped, here or by the caller.
        let _ = retry_on_intr(|| process::waitid(child(), WaitIdOptions::EXITED));
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Builds an empty sandbox, to find out whether this machine allows the namespaces.
pub fn try_namespaces() -> Result<(), Error> {
    let shape = Shape::of(Backend::Linux, true, &Machine::default())?;
    let (supervisor, _) = Supervisor::start(shape, false, false)?;
    supervisor.set_up(&Setup::default(), &[])?;
    supervisor.wait_until_ready(None)?;
    supervisor.channel.send(&None::<Exec>);
    match supervisor.receive().ok_or(Error::SupervisorKilled)?.message {
        Event::Failed(failure) => Err(failure::explain(failure)),
        _ => Ok(()),
    }
}
