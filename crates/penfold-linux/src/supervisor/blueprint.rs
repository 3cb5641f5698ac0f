//! All that the supervisor and the command's process need, made beforehand so that they never
//! allocate.

use std::ffi::CString;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use landlock::{AccessFs, BitFlags};
use penfold_policy::{FileId, Object, Placeholder};

use super::{Channel, GuardState, Node, Processors, Restarts};
use crate::plan::Shape;
use crate::sys::Inherited;
use crate::sys::handoff::Handoff;
use crate::sys::process::StringArray;
use crate::sys::signal::SignalSet;

/// What is known before the policy is, and lets the supervisor begin while that is being made.
pub struct Basis {
    pub shape: Shape,
    pub identity: Identity,
    /// What to give back after the start, if the launcher may have narrowed it.
    pub processors: Option<Processors>,
    /// The terminal on a standard stream, which shows as `/dev/console`.
    pub console: Option<CString>,
    pub ruleset: Option<Ruleset>,
    pub filter: Vec<libc::sock_filter>,
    /// Present under `--explain`.
    pub restarts: Option<Arc<Restarts>>,
    /// `None` leaves the launcher's stream in place.
    pub streams: [Option<Inherited>; 3],
    pub signal_mask: SignalSet,
    /// Whether the launcher stands in for the command, passing signals on and mirroring stops.
    pub is_foreground: bool,
    /// The terminal, if the command is to be a foreground job of its own.
    pub terminal: Option<Inherited>,
    pub timeout: Option<Duration>,
    pub channel: Channel<Inherited>,
    /// Where the launcher's threads ask for a socket of the run's network, or for tracing to end.
    pub requests: Channel<Inherited>,
    /// Whether the launcher's memory is closed to debuggers, so that this is a copy of it.
    pub hides_memory: bool,
    /// A pidfd. The channel alone could be kept open by a fork of the launcher.
    pub launcher: Inherited,
    /// Every descriptor that the supervisor keeps, in order.
    pub descriptors: Vec<RawFd>,
    /// Filled before `Message::Started` is sent to the supervisor.
    pub rest: Arc<Handoff<(Blueprint, GuardState)>>,
}

/// The rest.
pub struct Blueprint {
    /// `None` under `linux-landlock`.
    pub mounts: Option<Mounts>,
    pub network: Network,
    pub program: Program,
}

/// The lines that map the user's ids to themselves.
pub struct Identity {
    pub is_root: bool,
    pub uid_map: String,
    pub gid_map: String,
}

pub struct Network {
    /// TCP addresses to listen on inside, for the launcher to serve.
    pub listeners: Vec<SocketAddr>,
    /// The name server to stand in for, so that `--explain` learns which names were wanted.
    pub name_server: Option<Ipv4Addr>,
}

#[derive(Clone, Copy)]
pub struct Ruleset {
    pub descriptor: Inherited,
    /// What a writable folder is given.
    pub in_folders: BitFlags<AccessFs>,
    /// What a writable file is given.
    pub on_files: BitFlags<AccessFs>,
    pub on_devices: BitFlags<AccessFs>,
}

pub struct Program {
    /// The paths to try, in order.
    pub candidates: Vec<CString>,
    pub is_searched: bool,
    pub arguments: StringArray,
    /// For a script with no `#!` line, which `execvp` hands to the shell.
    pub shell_arguments: StringArray,
    pub variables: StringArray,
    pub cwd: CString,
    /// For each standard stream, the protected file that it must be opened from again, in the view.
    pub reopened: [Option<CString>; 3],
}

pub struct Mounts {
    /// What to make in the scratch file system, a folder before its contents.
    pub nodes: Vec<(CString, Node<CString>)>,
    /// Where in it to mount each overlay, and the options.
    pub overlays: Vec<(CString, CString)>,
    pub operations: Vec<Operation>,
    pub pinned: Vec<CString>,
    /// The folders that hold a guarded name.
    pub watched: Vec<CString>,
    /// A file name that no other run uses.
    pub draft_name: CString,
    pub lease_file: CString,
    /// Whether a hidden path has had time to appear since the survey.
    pub is_survey_old: bool,
}

pub struct Operation {
    /// Absolute, and the same on the host and in the view.
    pub path: CString,
    pub action: Action,
    /// What the survey found.
    pub object: Object,
    /// Whether the path is in a private folder, where nothing is there to mount on yet.
    pub needs_mount_point: bool,
    pub placeholder: Option<Placeholder>,
    /// Where this path's placeholder waits between runs.
    pub spare: Option<CString>,
    /// The index after the last operation below this path.
    pub end: usize,
}

pub enum Action {
    /// `/proc` and `/dev` are there before the policy is known.
    Done,
    /// Shows the host's object at this path, if it is still there.
    Show,
    Write {
        source: CString,
        id: Option<FileId>,
    },
    Protect {
        is_seen_by_git: bool,
    },
    /// `folder_mask` is in the scratch file system, and has a mount point for each exception.
    Hide {
        folder_mask: CString,
        file_mask: &'static std::ffi::CStr,
    },
}

impl Action {
    pub fn is_a_guard(&self) -> bool {
        matches!(self, Self::Protect { .. } | Self::Hide { .. })
    }
}
