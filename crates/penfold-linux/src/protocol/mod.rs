//! What the launcher and the supervisor tell each other.
//!
//! The launcher sends an [`Isolation`] and a [`Setup`], and gets [`Event::Ready`]. It sends an [`Exec`], or none for a mere
//! trial, and gets [`Event::Started`]. [`Request`]s and [`Event`]s follow, until [`Event::Exited`].

mod channel;
mod failure;
mod may_wait;
mod setup;

use std::ffi::{CString, OsString};
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use channel::{Channel, Received};
pub use failure::{Failure, Step};
pub use may_wait::MayWait;
use serde::{Deserialize, Serialize};
pub use setup::*;

use crate::seccomp::Notified;

/// A path that need not be UTF-8, which serde's own form of a path must be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OsPath(OsString);

impl OsPath {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into().into())
    }
}

impl Deref for OsPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.as_ref()
    }
}

/// A command to start. Its open standard streams come with it, and then the terminal, if any.
#[derive(Serialize, Deserialize)]
pub struct Exec {
    /// The paths to try, in order.
    pub candidates: Vec<CString>,
    /// Whether those come from `PATH`.
    pub is_searched: bool,
    pub arguments: Vec<CString>,
    pub variables: Vec<CString>,
    pub cwd: OsPath,
    pub streams: [StreamUse; 3],
    pub group: Group,
    pub timeout: Option<Duration>,
    /// The calls that seccomp is to show to the launcher.
    pub notified: Vec<Notified>,
    /// Whether to restart those calls when a signal interrupts them.
    pub is_traced: bool,
    /// The name server whose queries the launcher wants.
    pub name_server: Option<Ipv4Addr>,
}

/// What becomes of one standard stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StreamUse {
    Closed,
    Passed,
    /// The command gets this file opened again, on a read-only mount.
    Reopened(OsPath),
}

/// The command's process group.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    /// The caller's.
    Callers,
    /// The caller's, and the launcher forwards its own signals and stops when the command does.
    Forwarding,
    /// The same, but a group of its own, which becomes the terminal's foreground job.
    Foreground,
}

/// From the launcher, while the command runs. The end of its requests ends the run.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Send this to the command.
    Signal(i32),
    /// The launcher got this. Send it on, unless the command got it too.
    Forward(i32),
    Resume {
        takes_terminal: bool,
    },
}

/// From the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The supervisor is a new process with this id, whose pidfd comes with the message.
    Forked(u32),
    /// A socket for the launcher to serve comes with the message, unless it could not be made.
    Socket,
    /// The sandbox is built. The disk had no room for placeholders at these paths.
    Ready(Vec<OsPath>),
    /// The seccomp listener comes with the message.
    Listener,
    /// The tracer's pidfd comes with the message, and then its file of [`MayWait`].
    Tracer,
    Started,
    Stopped(i32),
    Continued,
    Exited(Ending),
    Failed(Failure),
}

/// Why the command's tree ended.
#[derive(Serialize, Deserialize)]
pub enum Ending {
    Code(u32),
    Signal(u32),
    TimedOut,
    /// One of [`View::tripwires`] appeared.
    Tripped(OsPath),
    /// A name that the host replaced could not be guarded again.
    Unguarded(Failure),
}

/// Asks for an unconnected TCP socket of the run's network, on a channel of its own.
#[derive(Serialize, Deserialize)]
pub struct WantSocket {
    pub is_ipv6: bool,
}
