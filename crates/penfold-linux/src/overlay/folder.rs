//! An open folder of a layer.
//!
//! A command has chosen the names, modes and links in there, and one of a killed run may still be
//! alive. So every step goes through a descriptor, and follows no link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, XattrFlags};
use rustix::io::Errno;

/// Marks a folder that hides the lower layers' folders of its name. See "whiteouts and opaque
/// directories" in <https://docs.kernel.org/filesystems/overlayfs.html>.
const OPAQUE: &str = "user.overlay.opaque";

/// Marks a folder that was copied up. The kernel leaves whiteouts out of a listing only if the
/// folder has this, or lies in several layers.
const ORIGIN: &str = "user.overlay.origin";

/// A walk holds descriptors for each level, so it enters nothing deeper than this.
pub const DEEPEST: usize = 64;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub struct Folder {
    file: File,
    /// The mode to put back on closing. Go makes its folders read-only.
    closing_mode: Option<Mode>,
    mode: Mode,
}

/// Opens a folder for look-ups, if no link lies on the way.
pub fn open_plain(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | FOLDER;
    fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

impl Folder {
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::unlock(open_plain(path)?)
    }

    pub fn open(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | FOLDER;
        Self::unlock(fs::openat(self, name.as_ref(), flags, Mode::empty())?)
    }

    fn unlock(handle: OwnedFd) -> io::Result<Self> {
        let mode = Mode::from_raw_mode(fs::fstat(&handle)?.st_mode);
        let is_locked = !mode.contains(Mode::RWXU);
        if is_locked {
            // fchmod(2) refuses an `O_PATH` descriptor.
            let link = format!("/proc/self/fd/{}", handle.as_raw_fd());
            fs::chmod(link, mode | Mode::RWXU)?;
        }
        Ok(Self {
            file: fs::openat(&handle, ".", FOLDER, Mode::empty())?.into(),
            closing_mode: is_locked.then_some(mode),
            mode,
        })
    }

    /// Opens a subfolder, after making it if need be.
    pub fn make(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        match fs::mkdirat(self, name.as_ref(), Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => self.open(name),
            Err(error) => Err(error.into()),
        }
    }

    /// An overlay shows a folder with the mode that its topmost layer gives it.
    pub fn take_mode_of(&mut self, other: &Self) {
        if self.mode != other.mode {
            self.closing_mode = Some(other.mode);
        }
    }

    /// For flock(2).
    pub fn file(&self) -> &File {
        &self.file
    }

    /// A whiteout is a character device. An entry may be removed while this is read.
    pub fn entries(&self) -> io::Result<impl Iterator<Item = io::Result<(OsString, FileType)>>> {
        let entries = Dir::read_from(self)?.map(|entry| {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
            let kind = match entry.file_type() {
                FileType::Unknown => self.kind(&name).unwrap_or(FileType::Unknown),
                kind => kind,
            };
            Ok((name, kind))
        });
        Ok(entries.filter(|entry| !matches!(entry, Ok((name, _)) if name == "." || name == "..")))
    }

    pub fn stat(&self, name: &OsStr) -> Option<Stat> {
        fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    pub fn kind(&self, name: &OsStr) -> Option<FileType> {
        Some(FileType::from_raw_mode(self.stat(name)?.st_mode))
    }

    pub fn is_opaque(&self) -> bool {
        let mut value = [0; 1];
        fs::fgetxattr(self, OPAQUE, &mut value).is_ok() && value == *b"y"
    }

    pub fn make_opaque(&self) -> io::Result<()> {
        Ok(fs::fsetxattr(self, OPAQUE, b"y", XattrFlags::empty())?)
    }

    /// Whether it holds only the changes to a folder of a lower layer.
    pub fn is_partial(&self) -> bool {
        !self.is_opaque() && fs::fgetxattr(self, ORIGIN, &mut [0u8; 0]).is_ok()
    }

    /// Must precede the arrival of a whiteout.
    pub fn expect_whiteouts(&self) -> io::Result<()> {
        Ok(fs::fsetxattr(self, ORIGIN, b"", XattrFlags::empty())?)
    }

    pub fn make_whiteout(&self, name: &OsStr) -> io::Result<()> {
        let kind = FileType::CharacterDevice;
        Ok(fs::mknodat(self, name, kind, Mode::empty(), 0)?)
    }

    pub fn rename(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        let rename = || fs::renameat(self, name, to, new_name);
        match rename() {
            // rename(2) needs write permission on a folder that it moves.
            Err(Errno::ACCESS) => self.open(name).and_then(|_unlocked| Ok(rename()?)),
            other => Ok(other?),
        }
    }

    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(self, name, AtFlags::empty())?)
    }

    /// Returns whether it did.
    pub fn remove_if_empty(&self, name: &OsStr) -> bool {
        fs::unlinkat(self, name, AtFlags::REMOVEDIR).is_ok()
    }
}

/// Whether a file begins as <https://sqlite.org/fileformat.html#the_database_header> says.
pub fn is_sqlite(folder: impl AsFd, name: &Path) -> bool {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut header = [0; 16];
    fs::openat(folder, name, flags, Mode::empty())
        .is_ok_and(|file| File::from(file).read_exact_at(&mut header, 0).is_ok())
        && header == *b"SQLite format 3\0"
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some(mode) = self.closing_mode {
            // A folder that stays writable harms nothing.
            let _ = fs::fchmod(&self.file, mode);
        }
    }
}
