//! Empty folders and small files that take the place of absent protected paths.
//!
//! A placeholder carries its own mark, so no crash can separate it from the record of whose it is.
//! Each run that relies on one holds a shared lock on it, and whoever gets the exclusive lock
//! removes it. Nothing here allocates.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use penfold_policy::Placeholder;
use rustix::fs::{
    self, AtFlags, CWD, FileType, FlockOperation, Mode, OFlags, RawDir, RenameFlags, ResolveFlags,
    SeekFrom, Stat, Timespec, Timestamps,
};
use rustix::io::{self, Errno, Result};
use rustix::time::{ClockId, clock_gettime};

/// The mark is a mode with the sticky bit, which `mkdir` sets in the same step.
const FOLDER_MARK: Mode = Mode::from_raw_mode(0o1755);
const FILE_MARK: Mode = Mode::from_raw_mode(0o1644);
/// Where a file system or its ACLs give another mode, this modification time is the mark.
const MARK_TIME: Timespec = Timespec {
    tv_sec: 1_111_111_110,
    tv_nsec: 0,
};
pub const MARK_TIMES: Timestamps = Timestamps {
    last_access: MARK_TIME,
    last_modification: MARK_TIME,
};
/// After this long, some process may have entered a placeholder, and would follow it into the store.
const MOST_REUSABLE_AGE: Duration = Duration::from_millis(30);
const CONTENTS_LIMIT: usize = 8;
const ATTEMPTS: u32 = 500;
const RETRY_PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

/// A placeholder that this process keeps from being removed.
pub struct Held {
    lock: OwnedFd,
}

/// Opens a path without following any link in it.
pub fn open_exactly(folder: BorrowedFd<'_>, path: &CStr, flags: OFlags) -> Result<OwnedFd> {
    fs::openat2(
        folder,
        path,
        flags | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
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

/// Makes a placeholder, unless something is there already. `draft` is a name for this run's use only.
pub fn make(path: &CStr, kind: Placeholder, draft: &CStr) -> Result<()> {
    in_folder_of(path, |folder, name| {
        let made = match kind {
            Placeholder::Folder => fs::mkdirat(folder, name, FOLDER_MARK),
            Placeholder::File(contents) => make_file(folder, name, contents, draft),
        };
        match made {
            Err(Errno::EXIST) => Ok(()),
            Ok(()) if !is_marked(&fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?) => {
                fs::utimensat(folder, name, &MARK_TIMES, AtFlags::SYMLINK_NOFOLLOW)
            }
            other => other,
        }
    })
}

/// The file appears whole: git dies on an empty `commondir`.
fn make_file(folder: BorrowedFd<'_>, name: &CStr, contents: &str, draft: &CStr) -> Result<()> {
    let create = |name| {
        fs::openat(
            folder,
            name,
            OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC,
            FILE_MARK,
        )
    };
    if contents.is_empty() {
        return create(name).map(drop);
    }
    let placed =
        io::write(create(draft)?, contents.as_bytes()).and_then(|_| {
            match fs::renameat_with(folder, draft, folder, name, RenameFlags::NOREPLACE) {
                Err(Errno::INVAL) => fs::linkat(folder, draft, folder, name, AtFlags::empty()),
                other => other,
            }
        });
    let _renamed = fs::unlinkat(folder, draft, AtFlags::empty());
    placed
}

/// Moves a folder that [`Held::put_away`] kept into a path that is free.
pub fn take_out(spare: &CStr, path: &CStr) -> Result<()> {
    let found = fs::lstat(spare)?;
    if !is_marked(&found) || FileType::from_raw_mode(found.st_mode) != FileType::Directory {
        return Err(Errno::NOTDIR);
    }
    in_folder_of(path, |folder, name| {
        fs::renameat_with(CWD, spare, folder, name, RenameFlags::NOREPLACE)
    })
}

/// Holds the placeholder at a path, if that is what is there. With `kind`, makes one where nothing is.
pub fn hold(path: &CStr, kind: Option<Placeholder>, draft: &CStr) -> Result<Option<Held>> {
    for _ in 0..ATTEMPTS {
        match (fs::lstat(path), kind) {
            (Ok(found), _) if is_marked(&found) => {}
            (Err(Errno::NOENT), Some(kind)) => match make(path, kind, draft) {
                // Another run has adopted it and removed it already.
                Err(Errno::NOENT) if in_folder_of(path, |_, _| Ok(())).is_ok() => continue,
                other => other?,
            },
            _ => return Ok(None),
        }
        let lock = match open_exactly(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK) {
            Err(Errno::NOENT) => continue,
            other => other?,
        };
        match fs::flock(&lock, FlockOperation::NonBlockingLockShared) {
            Err(Errno::WOULDBLOCK) => {
                let _woken = rustix::thread::nanosleep(&RETRY_PAUSE);
            }
            _ if is_at(lock.as_fd(), path) => return Ok(Some(Held { lock })),
            _ => {}
        }
    }
    Err(Errno::BUSY)
}

/// The placeholder at a path, if no run holds it.
pub fn abandoned(path: &CStr) -> Option<Held> {
    hold(path, None, c"").ok()?.filter(Held::is_last)
}

/// Returns whether it was removed.
pub fn remove_if_abandoned(path: &CStr) -> bool {
    abandoned(path).is_some_and(|held| held.remove(path))
}

impl Held {
    pub fn is_an_empty_folder(&self) -> bool {
        self.is_a_folder_of(|_| false)
    }

    fn is_a_folder_of(&self, is_expected: impl Fn(&CStr) -> bool) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 512];
        if fs::seek(&self.lock, SeekFrom::Start(0)).is_err() {
            return false;
        }
        let mut entries = RawDir::new(&self.lock, &mut buffer);
        let is_fine = |name: &CStr| matches!(name.to_bytes(), b"." | b"..") || is_expected(name);
        while let Some(entry) = entries.next() {
            if !entry.is_ok_and(|entry| is_fine(entry.file_name())) {
                return false;
            }
        }
        true
    }

    /// Whether no other run holds it. Either way this one's shared lock is gone.
    pub fn is_last(&self) -> bool {
        fs::flock(&self.lock, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
    }

    /// Keeps a brief run's empty folder for the next run, after [`Self::is_last`]. A rename costs a
    /// fraction of removing a mount point and making a folder again.
    pub fn put_away(&self, path: &CStr, spare: &CStr) -> bool {
        let rename = |folder: BorrowedFd<'_>, name: &CStr| {
            fs::renameat_with(folder, name, CWD, spare, RenameFlags::NOREPLACE)
        };
        let is_ours = fs::fstat(&self.lock).is_ok_and(|found| is_marked(&found) && is_new(&found))
            && is_at(self.lock.as_fd(), path);
        if !is_ours || !self.is_an_empty_folder() || in_folder_of(path, rename).is_err() {
            return false;
        }
        // The host may have put something into it at the last moment.
        self.is_an_empty_folder() || take_out(spare, path).is_err()
    }

    /// Removes it, after [`Self::is_last`]. One that has been filled is the user's from now on.
    pub fn remove(&self, path: &CStr) -> bool {
        let Ok(found) = fs::fstat(&self.lock) else {
            return false;
        };
        let is_folder = FileType::from_raw_mode(found.st_mode) == FileType::Directory;
        if !is_marked(&found) {
            return false;
        } else if !is_at(self.lock.as_fd(), path) {
            return is_folder && self.remove_from_a_renamed_folder(path).is_ok();
        }
        let mut contents = [0; CONTENTS_LIMIT];
        let removed = in_folder_of(path, |folder, name| {
            match io::pread(&self.lock, &mut contents, 0) {
                _ if is_folder => fs::unlinkat(folder, name, AtFlags::REMOVEDIR),
                Ok(length) if matches!(&contents[..length], b"" | b"./\n") => {
                    fs::unlinkat(folder, name, AtFlags::empty())
                }
                _ => Err(Errno::NOTEMPTY),
            }
        });
        // Another run's placeholders do not make the folder that leads to them the user's.
        let is_a_placeholder = |name: &CStr| {
            fs::statat(&self.lock, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(true, |found| is_marked(&found))
        };
        if removed == Err(Errno::NOTEMPTY) && !self.is_a_folder_of(is_a_placeholder) {
            let _kept = fs::fchmod(&self.lock, Mode::from_raw_mode(found.st_mode) - Mode::SVTX);
        }
        removed.is_ok()
    }

    fn remove_from_a_renamed_folder(&self, old_path: &CStr) -> Result<()> {
        let name = &old_path[name_start(old_path)?..];
        let folder = open_exactly(self.lock.as_fd(), c"..", OFlags::PATH)?;
        let there = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match identity(there) == identity(fs::fstat(&self.lock)?) {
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

/// Making a folder sets this time, and so does renaming it.
fn is_new(found: &Stat) -> bool {
    let changed = Timespec {
        tv_sec: found.st_ctime,
        tv_nsec: i64::try_from(found.st_ctime_nsec).unwrap_or(0),
    };
    let age = clock_gettime(ClockId::Realtime).checked_sub(changed);
    age.and_then(|age| Duration::try_from(age).ok())
        .is_some_and(|age| age < MOST_REUSABLE_AGE)
}

fn is_at(object: BorrowedFd<'_>, path: &CStr) -> bool {
    fs::fstat(object).is_ok_and(|ours| fs::lstat(path).map(identity) == Ok(identity(ours)))
}

fn identity(found: Stat) -> (u64, u64) {
    (found.st_dev, found.st_ino)
}

fn name_start(path: &CStr) -> Result<usize> {
    let separator = path.to_bytes().iter().rposition(|byte| *byte == b'/');
    Ok(separator.ok_or(Errno::INVAL)? + 1)
}

/// Calls `action` with an absolute path's folder, reached through no link, and its last name.
pub fn in_folder_of<T>(
    path: &CStr,
    action: impl FnOnce(BorrowedFd<'_>, &CStr) -> Result<T>,
) -> Result<T> {
    let (bytes, start) = (path.to_bytes(), name_start(path)?);
    let mut buffer = [0; 4096];
    buffer
        .get_mut(..start)
        .ok_or(Errno::NAMETOOLONG)?
        .copy_from_slice(&bytes[..start]);
    let folder = CStr::from_bytes_until_nul(&buffer).map_err(|_| Errno::NAMETOOLONG)?;
    action(
        open_exactly(CWD, folder, OFlags::PATH | OFlags::DIRECTORY)?.as_fd(),
        &path[start..],
    )
}
