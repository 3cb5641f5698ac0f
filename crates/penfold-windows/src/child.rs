//! A running command, in either tier.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use penfold_core::{Exit, Outcome};
use penfold_policy::{Backend, Guarantees, Operation};
use penfold_proxy::Gateway;

use crate::Error;
use crate::guard::Guards;

/// A command and all its descendants. Dropping it ends them.
pub(crate) trait Tree: Send + Sync + 'static {
    /// The command's process ID.
    fn id(&self) -> u32;
    /// The command's exit code, or `None` if it still runs when the time is up.
    fn wait(&self, timeout: Option<Duration>) -> Result<Option<u32>, Error>;
    /// Ends every process, and returns once they are gone. It may be called again.
    fn kill(&self) -> Result<(), Error>;
    /// Adds the gaps that have opened while the processes ran.
    fn correct(&self, _guarantees: &mut Guarantees) {}
    /// What the user should know, once the processes are gone.
    fn notices(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What lasts as long as a tree, and what its outcome will say.
pub(crate) struct Supervision {
    pub backend: Backend,
    pub guarantees: Guarantees,
    pub unobserved: Vec<Operation>,
    pub timeout: Option<Duration>,
    pub guards: Guards,
    pub gateway: Option<Gateway>,
}

/// A command that runs in the sandbox. Dropping it ends the command and all its descendants.
pub struct Child {
    tree: Arc<dyn Tree>,
    supervisor: Option<JoinHandle<Result<Outcome, Error>>>,
}

impl Child {
    /// A thread of its own keeps the timeout, whether or not anyone waits.
    pub(crate) fn supervise(tree: impl Tree, supervision: Supervision) -> Result<Self, Error> {
        let tree: Arc<dyn Tree> = Arc::new(tree);
        let watched = Arc::clone(&tree);
        let thread = thread::Builder::new().spawn(move || supervision.run(&*watched));
        let supervisor = Some(thread.map_err(Error::system("supervise the command"))?);
        Ok(Self { tree, supervisor })
    }

    /// The command's process ID.
    pub fn id(&self) -> u32 {
        self.tree.id()
    }

    /// The outcome, if the run has ended.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>, Error> {
        let is_running = self
            .supervisor
            .as_ref()
            .is_some_and(|thread| !thread.is_finished());
        (!is_running).then(|| self.wait()).transpose()
    }

    /// Waits for the command, and ends what it has left running.
    pub fn wait(&mut self) -> Result<Outcome, Error> {
        let result = self.supervisor.take().and_then(|thread| thread.join().ok());
        result.unwrap_or_else(|| {
            Err(Error::system("wait for the command")(io::Error::other(
                "its outcome is gone",
            )))
        })
    }

    /// Ends the command and all its descendants.
    pub fn kill(&mut self) -> Result<(), Error> {
        self.tree.kill()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.supervisor.is_some() && self.kill().is_ok() {
            let _unwanted = self.wait();
        }
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("id", &self.id()).finish()
    }
}

impl Supervision {
    fn run(mut self, tree: &dyn Tree) -> Result<Outcome, Error> {
        let exit = self.wait(tree);
        // No guard goes while a process is left.
        let killed = tree.kill();
        let mut notices = self.guards.lower();
        let findings = self.gateway.map(Gateway::finish).unwrap_or_default();
        notices.extend(findings.notices);
        tree.correct(&mut self.guarantees);
        notices.extend(tree.notices());
        Ok(Outcome {
            exit: exit.and_then(|exit| killed.map(|()| exit))?,
            backend: self.backend,
            guarantees: self.guarantees,
            denials: findings.denials,
            unobserved: self.unobserved,
            appeared: Vec::new(),
            notices,
        })
    }

    fn wait(&self, tree: &dyn Tree) -> Result<Exit, Error> {
        let start = Instant::now();
        loop {
            let left = self
                .timeout
                .map(|limit| limit.saturating_sub(start.elapsed()));
            match tree.wait(left)? {
                Some(code) => return Ok(Exit::Code(code)),
                None if left == Some(Duration::ZERO) => return Ok(Exit::TimedOut),
                None => {}
            }
        }
    }
}
