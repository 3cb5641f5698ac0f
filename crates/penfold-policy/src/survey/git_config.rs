//! The few values of git's config that decide which files git runs or trusts.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use gix_config::File;
use gix_config::file::Metadata;

use crate::locate::read_untrusted;
use crate::os;

const LIMIT_MIB: u64 = 16;

/// Paths named by one config file, as it spells them.
#[derive(Default)]
pub(super) struct GitConfig {
    pub hooks: Vec<PathBuf>,
    /// Conditional ones too, since the condition may hold tomorrow.
    pub includes: Vec<PathBuf>,
    pub worktree: Option<PathBuf>,
    pub submodules: Vec<PathBuf>,
}

impl GitConfig {
    /// A file that is absent or out of reach names nothing, to git as well.
    pub fn read(path: &Path) -> io::Result<Self> {
        use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        let bytes = match read_untrusted(path, LIMIT_MIB) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
                Vec::new()
            }
            other => other?,
        };
        let file = File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default())
            .map_err(|_| io::Error::other("it is not valid git config"))?;
        let values = |section: &str, key: &str| -> Vec<PathBuf> {
            let sections = file.sections_by_name(section).into_iter().flatten();
            sections
                .flat_map(|section| section.values(key))
                .filter(|value| !value.is_empty())
                .map(|value| {
                    os::path_from_bytes(value.strip_prefix(b":(optional)").unwrap_or(&value))
                })
                .collect()
        };
        Ok(Self {
            hooks: values("core", "hooksPath"),
            includes: [values("include", "path"), values("includeIf", "path")].concat(),
            worktree: values("core", "worktree").pop(),
            submodules: values("submodule", "path"),
        })
    }
}

/// The path in a one-line file such as `.git`, `commondir` or `gitdir`, from that file's folder.
pub(super) fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read_untrusted(file, 1).ok()?;
    let mut text = bytes.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    (!text.is_empty()).then(|| file.with_file_name("").join(os::path_from_bytes(text)))
}
