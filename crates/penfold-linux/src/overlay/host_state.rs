//! What the user has at a path, closely enough to tell when that changes.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Stat};
use rustix::io::{Errno, Result};
use serde::{Deserialize, Serialize};

use super::folder::open_plain;

/// Seconds and nanoseconds.
pub type Time = (i64, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostState {
    /// Not even the folder that would hold it.
    NoParent,
    Absent,
    /// No tool can set the change time; see inode(7).
    Present {
        inode: u64,
        changed: Time,
    },
    /// A link, a file or a closed folder lies on the way.
    Unreachable,
}

/// Looks at the user's files. It is quickest when those of one folder come in a row.
#[derive(Default)]
pub struct HostFiles {
    parent: Option<(PathBuf, Result<OwnedFd>)>,
}

impl HostFiles {
    pub fn state(&mut self, path: &Path) -> HostState {
        match self.stat(path) {
            Ok(found) => HostState::Present {
                inode: found.st_ino,
                changed: change_time(&found),
            },
            Err(state) => state,
        }
    }

    pub fn stat(&mut self, path: &Path) -> std::result::Result<Stat, HostState> {
        let (parent, name) = (path.parent().zip(path.file_name())).ok_or(HostState::Unreachable)?;
        (self.parent).take_if(|(known, _)| known.as_os_str() != parent.as_os_str());
        let open = || (parent.to_owned(), open_plain(parent));
        match &self.parent.get_or_insert_with(open).1 {
            Ok(folder) => match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(found) => Ok(found),
                Err(Errno::NOENT) => Err(HostState::Absent),
                Err(_) => Err(HostState::Unreachable),
            },
            Err(Errno::NOENT) => Err(HostState::NoParent),
            Err(_) => Err(HostState::Unreachable),
        }
    }
}

pub fn change_time(found: &Stat) -> Time {
    (found.st_ctime, found.st_ctime_nsec)
}
