//! Empty folders and files that take the place of absent protected paths.
//!
//! A placeholder carries its own mark, so no crash can separate it from the record of whose it is.
//! Each run that relies on one holds a shared flock(2) on it, and whoever gets the exclusive lock
//! removes it.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::thread;
use std::time::Duration;

use penfold_core::placeholder::is_unfilled;
use rustix::fs::{
    self, AtFlags, Dir, FileType, FlockOperation, Mode, OFlags, Stat, Timespec, Timestamps,
};
use rustix::io::{self, Errno, Result};
use serde::{Deserialize, Serialize};

use crate::files::{identity, is_at, open_exactly, open_exactly_at};

/// The mark is a mode with the sticky bit, which mkdir(2) sets in the same step.
const FOLDER_MARK: Mode = Mode::from_raw_mode(0o1755);
const FILE_MARK: Mode = Mode::from_raw_mode(0o1644);
/// Where a file system or its ACLs give another mode, this modification time is the mark.
const MARK_TIME: Timespec = Timespec {
    tv_sec: 1_111_111_110,
    tv_nsec: 0,
};
const ATTEMPTS: u32 = 500;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File,
}

/// A placeholder that this process keeps from being removed.
pub struct Held {
    lock: OwnedFd,
}

pub fn is_marked(found: &Stat) -> bool {
    // A folder inherits this bit.
    let mode = Mode::from_raw_mode(found.st_mode) - Mode::SGID;
    match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => mode == FOLDER_MARK || found.st_mtime == MARK_TIME.tv_sec,
        FileType::RegularFile => mode == FILE_MARK || found.st_mtime == MARK_TIME.tv_sec,
        _ => false,
    }
}

/// Whether a placeholder is at a path.
pub fn is_at_path(path: &Path) -> bool {
    fs::lstat(path).is_ok_and(|found| is_marked(&found))
}

/// Makes a placeholder, unless something is there already.
pub fn make(path: &Path, kind: Kind) -> Result<()> {
    let (folder, name) = split(path)?;
    let made = match kind {
        Kind::Folder => fs::mkdirat(&folder, name, FOLDER_MARK),
        Kind::File => fs::mknodat(&folder, name, FileType::RegularFile, FILE_MARK, 0),
    };
    match made {
        Err(Errno::EXIST) => Ok(()),
        Ok(()) if !is_marked(&fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?) => {
            let times = Timestamps {
                last_access: MARK_TIME,
                last_modification: MARK_TIME,
            };
            fs::utimensat(&folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)
        }
        other => other,
    }
}

/// Holds the placeholder at a path, if that is what is there. With `kind`, makes one where nothing is.
pub fn hold(path: &Path, kind: Option<Kind>) -> Result<Option<Held>> {
    for _ in 0..ATTEMPTS {
        match (fs::lstat(path), kind) {
            (Ok(found), _) if is_marked(&found) => {}
            (Err(Errno::NOENT), Some(kind)) => match make(path, kind) {
                // Another run has adopted it and removed it already.
                Err(Errno::NOENT) if split(path).is_ok() => continue,
                other => other?,
            },
            _ => return Ok(None),
        }
        let lock = match open_exactly(path, OFlags::RDONLY | OFlags::NONBLOCK) {
            Err(Errno::NOENT) => continue,
            other => other?,
        };
        match fs::flock(&lock, FlockOperation::NonBlockingLockShared) {
            Err(Errno::WOULDBLOCK) => thread::sleep(RETRY_PAUSE),
            _ if is_at(lock.as_fd(), path) => return Ok(Some(Held { lock })),
            _ => {}
        }
    }
    Err(Errno::BUSY)
}

/// The placeholder at a path, if no run holds it.
pub fn abandoned(path: &Path) -> Option<Held> {
    hold(path, None).ok()?.filter(Held::is_last)
}

/// Returns whether it was removed.
pub fn remove_if_abandoned(path: &Path) -> bool {
    abandoned(path).is_some_and(|held| held.remove(path))
}

impl Held {
    /// Whether no other run holds it. Either way this one's shared lock is gone.
    pub fn is_last(&self) -> bool {
        fs::flock(&self.lock, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
    }

    /// Removes it, after [`Self::is_last`]. One that has been filled is the user's from now on.
    pub fn remove(&self, path: &Path) -> bool {
        let Ok(found) = fs::fstat(&self.lock) else {
            return false;
        };
        let is_folder = FileType::from_raw_mode(found.st_mode) == FileType::Directory;
        if !is_marked(&found) {
            return false;
        } else if !is_at(self.lock.as_fd(), path) {
            return is_folder && self.remove_from_a_renamed_folder(path).is_ok();
        }
        let removed = split(path).and_then(|(folder, name)| match is_folder {
            true => fs::unlinkat(folder, name, AtFlags::REMOVEDIR),
            false if self.is_an_unused_file() => fs::unlinkat(folder, name, AtFlags::empty()),
            false => Err(Errno::NOTEMPTY),
        });
        if removed == Err(Errno::NOTEMPTY) && !self.holds_only_placeholders() {
            // With the mark left on, the next run tries again.
            let _ = fs::fchmod(&self.lock, Mode::from_raw_mode(found.st_mode) - Mode::SVTX);
        }
        removed.is_ok()
    }

    fn is_an_unused_file(&self) -> bool {
        let mut contents = [0; 8];
        io::pread(&self.lock, &mut contents, 0).is_ok_and(|length| is_unfilled(&contents[..length]))
    }

    /// Another run's placeholders do not make the folder that leads to them the user's.
    fn holds_only_placeholders(&self) -> bool {
        let is_no_users = |entry: fs::DirEntry| {
            let found = fs::statat(&self.lock, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW);
            matches!(entry.file_name().to_bytes(), b"." | b"..")
                || found.map_or(true, |found| is_marked(&found))
        };
        Dir::read_from(&self.lock).is_ok_and(|mut all| all.all(|it| it.is_ok_and(is_no_users)))
    }

    fn remove_from_a_renamed_folder(&self, old_path: &Path) -> Result<()> {
        let name = old_path.file_name().ok_or(Errno::INVAL)?;
        let folder = open_exactly_at(self.lock.as_fd(), Path::new(".."), OFlags::PATH)?;
        let there = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match identity(&there) == identity(&fs::fstat(&self.lock)?) {
            true => fs::unlinkat(&folder, name, AtFlags::REMOVEDIR),
            false => Err(Errno::STALE),
        }
    }
}

impl AsFd for Held {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }
}

/// A path's folder, reached through no link, and its last name.
fn split(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((
        open_exactly(folder, OFlags::PATH | OFlags::DIRECTORY)?,
        name,
    ))
}
