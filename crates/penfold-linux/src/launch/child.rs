//! A running tree, as the launcher holds it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use penfold_core::{Exit, Outcome};
use penfold_policy::{Backend, Guarantees, Operation, WorkspaceStore};
use penfold_proxy::Gateway;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::failure;
use super::foreground::Foreground;
use crate::explain::Observer;
use crate::layers::Layers;
use crate::supervisor::{Channel, Message, Step};
use crate::sys::process::Process;
use crate::sys::signal::SignalSet;
use crate::{Error, maintenance};

const NOW: Option<&Timespec> = Some(&Timespec {
    tv_sec: 0,
    tv_nsec: 0,
});

/// The supervisor's process. Dropping it ends the run and waits for that.
pub struct Supervisor {
    process: Process,
    channel: Channel,
}

impl Supervisor {
    pub fn start(
        namespaces: UnshareFlags,
        channel: Channel,
        life: impl FnMut() -> i32 + Send + 'static,
    ) -> Result<Self, Error> {
        // The caller's handlers must never run in the new process.
        let mask = SignalSet::ALL.block();
        let started = Process::start(namespaces, life);
        mask.set_as_mask();
        let step = if namespaces.is_empty() {
            Step::Process
        } else {
            Step::UserNamespace
        };
        let process = started.map_err(|errno| failure::without_context(step.failed()(errno)))?;
        Ok(Self { process, channel })
    }

    pub fn pid(&self) -> Pid {
        self.process.pid
    }

    pub fn channel(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }

    pub fn send(&self, message: Message) {
        self.channel.send(message);
    }

    /// Says that the blueprint is there, and shares the lock on the caches' layers.
    pub fn send_blueprint(&self, layers_lock: Option<BorrowedFd<'_>>) -> Result<(), Error> {
        self.channel
            .send_with(Message::Started, layers_lock)
            .map_err(Error::system(
                "pass a descriptor to the supervisor (raise the limit on open files)",
            ))
    }

    pub fn has_news(&self) -> bool {
        self.wait_for_news(None, NOW)
    }

    /// Waits for the next message. `None` means that the supervisor has gone.
    pub fn receive(&self) -> Option<(Message, Option<OwnedFd>)> {
        while !self.wait_for_news(None, None) {}
        // Another fork of the caller may keep the other end open, so a read could wait for good.
        let mut source = [PollFd::new(&self.channel, PollFlags::IN)];
        (retry_on_intr(|| poll(&mut source, NOW)) == Ok(1)).then(|| self.channel.receive())?
    }

    /// Waits for a message, the supervisor's end or `other`, and returns whether it was not `other`.
    fn wait_for_news(&self, other: Option<BorrowedFd<'_>>, timeout: Option<&Timespec>) -> bool {
        let sources = [
            self.channel(),
            self.process.as_fd(),
            other.unwrap_or(self.channel()),
        ];
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        let _interrupted = poll(&mut sources, timeout);
        sources[..2]
            .iter()
            .any(|source| !source.revents().is_empty())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.send(Message::Kill);
    }
}

/// A running command and its descendants. Dropping it ends them.
pub struct Child {
    // Declared first, so that the tree ends before the rest is let go.
    pub(super) supervisor: Supervisor,
    pub(super) foreground: Option<Foreground>,
    pub(super) gateway: Option<Gateway>,
    pub(super) observer: Option<Observer>,
    pub(super) layers: Option<Layers>,
    pub(super) store: WorkspaceStore,
    pub(super) backend: Backend,
    pub(super) guarantees: Guarantees,
    pub(super) unobserved: Vec<Operation>,
    pub(super) notices: Vec<String>,
}

impl Child {
    /// The supervisor's process id.
    pub fn id(&self) -> u32 {
        self.supervisor.pid().as_raw_pid().cast_unsigned()
    }

    /// Ends the tree.
    pub fn kill(&mut self) -> Result<(), Error> {
        self.supervisor.send(Message::Kill);
        Ok(())
    }

    /// The outcome, if the run has ended.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>, Error> {
        Ok(self.advance(NOW))
    }

    /// Waits for the run to end.
    pub fn wait(&mut self) -> Result<Outcome, Error> {
        loop {
            if let Some(outcome) = self.advance(None) {
                return Ok(outcome);
            }
        }
    }

    fn advance(&mut self, timeout: Option<&Timespec>) -> Option<Outcome> {
        let (supervisor, foreground) = (&self.supervisor, self.foreground.as_ref());
        if !supervisor.wait_for_news(foreground.map(Foreground::signals), timeout) {
            foreground?.pass_signals_on(supervisor);
            return None;
        }
        let exit = match supervisor.receive().map(|(message, _)| message) {
            Some(Message::Exited(exit)) => exit,
            Some(Message::Stopped(number)) => {
                foreground?.stop_like_the_command(number, supervisor);
                return None;
            }
            Some(Message::Failed(failure)) => {
                let cause = std::io::Error::from(failure.errno);
                self.notices.push(format!(
                    "the run was ended, because its guards could not be renewed: {cause}"
                ));
                Exit::Signal(9)
            }
            Some(_) => return None,
            None => {
                self.supervisor.process.reap();
                maintenance::remove_abandoned_placeholders(&self.store);
                Exit::Signal(9)
            }
        };
        Some(self.finish(exit))
    }

    fn finish(&mut self, exit: Exit) -> Outcome {
        // The tree has ended, and the supervisor is clearing up meanwhile.
        let is_full = !exit.success() && self.layers.as_ref().is_some_and(Layers::have_no_room);
        let kept = self.layers.take().map(|mut layers| layers.keep());
        self.supervisor.process.reap();
        self.foreground = None;
        let mut denials = self
            .observer
            .take()
            .map(Observer::finish)
            .unwrap_or_default();
        if let Some(findings) = self.gateway.take().map(Gateway::finish) {
            denials.extend(findings.denials);
            self.notices.extend(findings.notices);
        }
        if let Some(Err(error)) = kept {
            self.notices.push(format!("cannot keep what this run added to the caches: {error}; `penfold forget` on the workspace frees their space"));
        } else if is_full {
            self.notices.push(format!(
                "the disk of {}, which takes what runs add to your caches, is full; `penfold forget` on a workspace frees its share",
                self.store.folder().display()
            ));
        }
        Outcome {
            exit,
            backend: self.backend,
            guarantees: self.guarantees.clone(),
            denials,
            unobserved: self.unobserved.clone(),
            appeared: Vec::new(),
            notices: std::mem::take(&mut self.notices),
        }
    }
}
