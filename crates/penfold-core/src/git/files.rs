//! Reading and changing files in places where a command may have left anything.

use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use data_encoding::HEXLOWER;
use gix_object::bstr::ByteSlice;
use gix_object::tree::EntryKind;
use penfold_policy::{Access, Policy, locate, read_untrusted};
use sha2::{Digest, Sha256};

use crate::state::ensure_folder;

/// The largest file that is read whole.
pub const LIMIT_MIB: u64 = 64;
const MOST_COMPONENTS: usize = 256;

/// A file or a link, as git would store it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    pub(super) kind: EntryKind,
    pub(super) bytes: Vec<u8>,
}

impl Content {
    /// Reads a regular file of up to 64 MiB, or the target of a link. `None` if nothing is there.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let found = match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
            other => other?,
        };
        let (kind, bytes) = if found.is_dir() {
            return Ok(None);
        } else if found.is_symlink() {
            let target = path.read_link()?.into_os_string();
            (EntryKind::Link, target.into_encoded_bytes())
        } else if os::is_executable(&found) {
            (EntryKind::BlobExecutable, read_untrusted(path, LIMIT_MIB)?)
        } else {
            (EntryKind::Blob, read_untrusted(path, LIMIT_MIB)?)
        };
        Ok(Some(Self { kind, bytes }))
    }

    /// Whether the bytes are the target of a symbolic link.
    pub fn is_link(&self) -> bool {
        self.kind == EntryKind::Link
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Replaces what is at a path in one step, and makes the folders that lead to it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().make_in(folder, |at| os::create(at, self))?;
        Ok(draft.into_temp_path().persist(path)?)
    }
}

/// The bytes of a regular file. Anything else counts as empty.
pub fn read(path: &Path) -> Vec<u8> {
    // Merely opening a device can have an effect.
    let bytes = path.is_file().then(|| read_untrusted(path, LIMIT_MIB));
    bytes.and_then(Result::ok).unwrap_or_default()
}

/// Makes a file where nothing is, and so follows no link.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::File::create_new(path)?.write_all(bytes)
}

pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether a folder is there, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Whether something is a symbolic link, or a file with a second hard link.
pub fn has_another_name(found: &Metadata) -> bool {
    #[cfg(unix)]
    if found.is_file() {
        return std::os::unix::fs::MetadataExt::nlink(found) > 1;
    }
    found.is_symlink()
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = folder.read_dir().into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}

/// A short name for some bytes.
pub fn digest(bytes: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes)[..10])
}

pub fn to_path(bytes: &[u8]) -> PathBuf {
    bytes.to_path_lossy().into_owned()
}

/// The place of a path from a tree or an index, spelt with this system's separator.
pub fn place(worktree: &Path, path: &[u8]) -> PathBuf {
    let mut place = worktree.to_owned();
    place.extend(path.split_str("/").map(to_path));
    place
}

/// When the object at a path last changed. On Unix no command can set this time back.
pub fn changed(path: &Path) -> Option<SystemTime> {
    os::changed(&path.symlink_metadata().ok()?)
}

/// A time that no later change precedes. Files are stamped by a clock that lags a little behind
/// the system's, so this asks the file system.
pub fn now(folder: &Path) -> SystemTime {
    let stamped = tempfile::tempfile_in(folder).and_then(|file| file.metadata());
    let stamp = stamped.ok().and_then(|found| os::changed(&found));
    stamp.unwrap_or_else(|| SystemTime::now() - Duration::from_millis(20))
}

/// Where a path leads from a folder, unless a command could later make it lead elsewhere.
pub fn resolve(policy: &Policy, from: &Path, path: &Path) -> Option<PathBuf> {
    let (mut way, mut has_entered_a_root) = (from.to_owned(), false);
    for part in path.components().take(MOST_COMPONENTS) {
        // A command could put a link in the place of the folder that `..` leaves.
        if part == Component::ParentDir && has_entered_a_root {
            return None;
        }
        way = real(way.join(part));
        has_entered_a_root |= matches!(part, Component::Normal(_)) && policy.is_below_a_root(&way);
    }
    let is_short = path.components().count() <= MOST_COMPONENTS;
    let found = is_short.then(|| locate(&from.join(path)).ok())??;
    // The links in /proc differ from one process to the next; see proc(5).
    let is_fixed = |link: &PathBuf| !is_writable(policy, link) && !link.starts_with("/proc");
    found.links.iter().all(is_fixed).then_some(found.path)
}

/// Follows a one-line file such as `.git`, `commondir` or `gitdir`; see gitrepository-layout(5).
pub fn follow(policy: &Policy, file: &Path, prefix: &str) -> Option<PathBuf> {
    file.symlink_metadata().ok().filter(Metadata::is_file)?;
    resolve(policy, file.parent()?, &pointer(file, prefix)?)
}

/// The git folder that git now finds in a working tree, through any links.
pub fn git_dir_of(worktree: &Path) -> PathBuf {
    let named = pointer(&worktree.join(".git"), "gitdir: ");
    real(worktree.join(named.unwrap_or_else(|| ".git".into())))
}

/// The folder from which a git folder now takes its config, hooks and objects.
pub fn common_of(git_dir: &Path) -> PathBuf {
    let named = pointer(&git_dir.join("commondir"), "");
    named.map_or_else(|| git_dir.to_owned(), |named| real(git_dir.join(named)))
}

pub fn real(path: PathBuf) -> PathBuf {
    locate(&path).map_or(path, |found| found.path)
}

fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read(file);
    let line = bytes.strip_prefix(prefix.as_bytes())?;
    let line = line.trim_end_with(|end| matches!(end, '\r' | '\n'));
    let is_plain = !line.is_empty() && !line.iter().any(u8::is_ascii_control);
    is_plain.then(|| to_path(line))
}

pub fn is_writable(policy: &Policy, path: &Path) -> bool {
    policy.access(path) == Access::Write
}

/// Lets the owner list and change a folder again. A command may lock one to keep what it planted.
pub fn unlock(folder: &Path) {
    if is_folder(folder) {
        // If this fails, so does the step that needs it.
        let _ = ensure_folder(folder);
    }
}

/// Renames something to a free name beside it that git ignores, and returns that.
pub fn move_aside(path: &Path) -> io::Result<PathBuf> {
    path.parent().into_iter().for_each(unlock);
    let name = |number: u32| match number {
        0 => path.with_added_extension("disarmed"),
        _ => path.with_added_extension(format!("disarmed-{number}")),
    };
    let free = (0..u32::MAX).map(name).find(|name| !exists(name));
    let free = free.ok_or(io::ErrorKind::AlreadyExists)?;
    fs::rename(path, &free).map(|()| free)
}

#[cfg(unix)]
mod os {
    use std::io::Write;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};

    use super::{Content, Duration, EntryKind, Metadata, Path, SystemTime, fs, io, to_path};

    pub fn is_executable(found: &Metadata) -> bool {
        found.mode() & 0o100 != 0
    }

    pub fn changed(found: &Metadata) -> Option<SystemTime> {
        let since = Duration::new(
            found.ctime().try_into().ok()?,
            found.ctime_nsec().try_into().ok()?,
        );
        SystemTime::UNIX_EPOCH.checked_add(since)
    }

    pub fn create(path: &Path, content: &Content) -> io::Result<()> {
        let mode = match content.kind {
            EntryKind::Link => return symlink(to_path(&content.bytes), path),
            EntryKind::BlobExecutable => 0o777,
            _ => 0o666,
        };
        let mut options = fs::File::options();
        let mut file = options.write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(&content.bytes)
    }
}

#[cfg(windows)]
mod os {
    use super::{Content, Metadata, Path, SystemTime, io};

    pub fn is_executable(_found: &Metadata) -> bool {
        false
    }

    pub fn changed(found: &Metadata) -> Option<SystemTime> {
        found.modified().ok()
    }

    /// A link becomes a file that holds its target, as with git's default `core.symlinks=false`.
    pub fn create(path: &Path, content: &Content) -> io::Result<()> {
        super::create(path, &content.bytes)
    }
}
