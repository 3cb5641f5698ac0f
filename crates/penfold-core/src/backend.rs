//! What a system must offer to run commands under a policy.
//!
//! A run calls these in order: [`Backend::inspect`], [`Backend::plan`], [`Backend::open`],
//! [`Session::spawn`], [`Process::wait`] and [`Session::close`].

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use penfold_policy::{Denial, Guarantees, Host, Operation, Policy, Question, Verdict};
use serde::Serialize;

use crate::{Exit, Launch, SetupOptions, StatusItem};

/// The result of a backend's step.
pub type Result<T> = std::result::Result<T, BackendError>;

/// One operating system's way to enforce a policy.
pub trait Backend {
    /// What a plan needs to know of the machine.
    type Facts;
    /// What a session will do, as plain data.
    type Plan: Plan;

    /// Makes every read of the machine that planning needs, and changes nothing. With a launch, that
    /// includes the place of its program and what its streams are.
    fn inspect(policy: &Policy, launch: Option<&Launch>) -> Result<Self::Facts>;

    /// Decides, with no further look at the machine. A session carries this plan out or fails.
    fn plan(policy: &Policy, facts: Self::Facts) -> Result<Self::Plan>;

    /// Finds out whether a session could be opened, for a caller that will not open one.
    fn probe(_plan: &Self::Plan) -> Result<()> {
        Ok(())
    }

    /// Builds the sandbox. The workspace's state must be [leased](crate::state::Lease) until the
    /// session has closed.
    fn open(policy: &Policy, plan: Self::Plan) -> Result<Box<dyn Session>>;

    /// The program and arguments that run a script in the system's shell.
    fn shell(script: &OsStr) -> (OsString, Vec<OsString>);

    /// Lists or changes what the backend keeps on this machine.
    fn maintain(host: &Host, task: Maintenance<'_>) -> Result<Vec<StatusItem>>;
}

/// All that a backend will do for one policy on one machine.
pub trait Plan: fmt::Debug + Serialize + Send + Sync {
    /// The backend's name, never `auto`.
    fn backend(&self) -> penfold_policy::Backend;

    /// What it enforces.
    fn guarantees(&self) -> &Guarantees;

    /// One line for each step, in order.
    fn steps(&self) -> Vec<String>;

    /// What the user should know, one line each.
    fn notices(&self) -> &[String];

    /// The user's caches that the command can write in place.
    fn overlaid_caches(&self) -> Vec<&Path> {
        Vec::new()
    }

    /// The policy's answer, corrected to what the backend does. A path must be absolute.
    fn why(&self, policy: &Policy, question: &Question) -> Result<Verdict>;
}

/// An open sandbox. Dropping it ends its processes.
pub trait Session: Send + Sync {
    /// Starts a command. An error means that nothing ran.
    fn spawn(&mut self, launch: Launch) -> Result<Box<dyn Process>>;

    /// Ends what is still running, and takes the sandbox down.
    fn close(self: Box<Self>) -> Findings;
}

/// A command and its descendants. One thread can signal it while another waits.
pub trait Process: Send + Sync {
    /// The id of the process at the top of the tree.
    fn id(&self) -> u32;

    /// Sends a signal. That the command has already ended is no error.
    fn signal(&self, signal: Signal) -> Result<()>;

    /// Waits until the command and its descendants have ended, or returns `None` when the time is
    /// up first. It gives the same exit every time, and to every thread.
    fn wait(&self, timeout: Option<Duration>) -> Result<Option<Exit>>;
}

/// A request to a running command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// What Ctrl-C sends: `SIGINT` on Unix. Windows refuses it.
    Interrupt,
    /// Asks the command to end: `SIGTERM` on Unix. On Windows it ends the tree, as `Kill` does.
    Terminate,
    /// Ends the command and all its descendants at once.
    Kill,
    /// The Unix signal of this number, to the command alone. Windows refuses it.
    Number(i32),
}

/// What a session learnt while it was open.
#[derive(Debug, Default)]
pub struct Findings {
    /// One entry for each operation and target that was seen to be denied.
    pub denials: Vec<Denial>,
    /// The kinds of denial that could have happened without being recorded.
    pub unobserved: Vec<Operation>,
    /// Things that went wrong around the command, one line each.
    pub notices: Vec<String>,
    /// Lower guarantees than the plan's, where another run opened a gap meanwhile.
    pub guarantees: Option<Guarantees>,
    /// What git wrote where only some writes may land, for [`Audit::after`](crate::git::Audit::after).
    pub staged: crate::git::Staged,
}

/// A task on what a backend keeps.
pub enum Maintenance<'a> {
    /// Do what the backend needs once, after announcing each change.
    Setup(&'a SetupOptions, &'a mut dyn FnMut(&str)),
    /// List it, and change nothing.
    Status,
    /// Mend what `Status` finds wrong.
    Repair,
    /// Undo every change made for one workspace.
    Forget(&'a Path),
    /// Remove all of it.
    Uninstall,
}

/// A backend's refusal or failure. Its message names the step, the object and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct BackendError {
    kind: BackendErrorKind,
    cause: Box<dyn Error + Send + Sync>,
}

/// What a caller can tell apart in a [`BackendError`], on every system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendErrorKind {
    /// The program was not found.
    NotFound,
    /// The program could not be executed.
    NotExecutable,
    /// The machine lacks what the backend needs, or has not been set up.
    Unavailable,
    /// The backend cannot honour a part of the policy or the request.
    Unsupported,
    /// A path changed between planning and the start. Trying again may work.
    Changed,
    /// Any other step failed.
    Failed,
}

impl BackendError {
    /// Wraps a backend's own error.
    pub fn new(kind: BackendErrorKind, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            kind,
            cause: cause.into(),
        }
    }

    /// What kind of error it is.
    pub fn kind(&self) -> BackendErrorKind {
        self.kind
    }

    /// 127 when the program was not found, 126 when it could not be executed, and otherwise 125.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            BackendErrorKind::NotFound => 127,
            BackendErrorKind::NotExecutable => 126,
            _ => 125,
        }
    }
}
