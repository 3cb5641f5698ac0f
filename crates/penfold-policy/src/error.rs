//! Why a policy could not be made.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// A refusal. Each message is one line that names the step, the object and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each variant holds")]
pub enum Error {
    #[error("cannot find your home folder; set HOME (USERPROFILE on Windows) to an absolute path")]
    NoHome,
    #[error("the current directory no longer exists; change to one that does")]
    NoCurrentDirectory,
    #[error("a path in the policy is empty; write `.` for the folder itself")]
    EmptyPath,
    #[error("cannot {step} {path}: {source}")]
    Io {
        step: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error(
        "cannot read the config file {path}: {source}; mend it or the folder that holds it, or name another with --config"
    )]
    UnreadableConfig { path: PathBuf, source: io::Error },
    #[error("{file}:{line}: {problem}")]
    BadConfig {
        file: PathBuf,
        line: usize,
        problem: String,
    },
    #[error("cannot use {path} as {role}: {problem}")]
    BadPath {
        role: &'static str,
        path: PathBuf,
        problem: &'static str,
    },
    #[error("cannot make {path} writable: it is {what}; name a project's folder instead")]
    RefusedRoot { path: PathBuf, what: &'static str },
    #[error(
        "refusing {path}: it is reached through the link {link}, which a sandboxed command could \
         have made; if you mean {target}, name that"
    )]
    UntrustedLink {
        path: PathBuf,
        link: PathBuf,
        target: PathBuf,
    },
    #[error("the policy names {count} paths and the limit is {limit}; name their folders instead")]
    TooManyPaths { count: usize, limit: usize },
    #[error("{text:?} is not a valid host: {remedy}")]
    BadHost { text: String, remedy: &'static str },
    #[error("there is no host set @{name}; the sets are @{known}")]
    UnknownHostSet { name: String, known: String },
    #[error("cannot use port {port}: {problem}")]
    BadPort { port: u16, problem: &'static str },
    #[error("cannot set the variable {0:?}; write NAME or NAME=VALUE, with no NUL character")]
    BadVariable(OsString),
    #[error(
        "cannot prepare penfold's state in {path}: {source}; free some space, as `penfold forget` \
         does, or mend its permissions, or set XDG_STATE_HOME (LOCALAPPDATA on Windows)"
    )]
    State { path: PathBuf, source: io::Error },
    #[error(
        "cannot copy what your tools need into {path}: {source}; free some space, or run \
         `penfold forget` on the workspace"
    )]
    Seed { path: PathBuf, source: io::Error },
    #[error("{path} was written by a newer penfold (format {version}); upgrade this one")]
    NewerState { path: PathBuf, version: u32 },
    #[error("cannot forget {0}: a run is using it; try again when that has ended")]
    InUse(PathBuf),
}

impl Error {
    pub(crate) fn io(step: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            step,
            path: path.to_owned(),
            source,
        }
    }
}
