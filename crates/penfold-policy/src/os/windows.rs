//! Paths and folders on Windows.

use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf, Prefix};

use crate::data::{self, CacheWiring};
use crate::{FileId, Object};

pub const HIDDEN: &[&str] = data::HIDDEN_ON_WINDOWS;
pub const SYSTEM_TREES: &[&str] = data::SYSTEM_TREES_ON_WINDOWS;
pub const SYSTEM_FOLDERS: &[&str] = data::SYSTEM_FOLDERS_ON_WINDOWS;
pub const NOT_SYSTEM: &[&str] = &[];
pub const CONFIG_FOLDERS: &[&str] = &["$APPDATA/penfold", "~/AppData/Roaming/penfold"];
pub const STATE_FOLDERS: &[&str] = &["$LOCALAPPDATA/penfold", "~/AppData/Local/penfold"];
pub const SYSTEM_GIT_CONFIGS: &[&str] = &["$ProgramFiles/Git/etc/gitconfig"];

const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;

pub fn cache_locations(wiring: &CacheWiring) -> &'static [&'static str] {
    wiring.windows
}

pub fn compare(left: &Path, right: &Path) -> Ordering {
    let folded = |part: Component<'_>| part.as_os_str().to_string_lossy().to_uppercase();
    left.components()
        .map(folded)
        .cmp(right.components().map(folded))
}

pub fn same_variable(left: &OsStr, right: &OsStr) -> bool {
    left.eq_ignore_ascii_case(right)
}

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Checks a path's syntax and spells its root the way that surveyed paths do.
pub fn normalise(path: &Path) -> io::Result<PathBuf> {
    Ok(without_verbatim_prefix(&std::path::absolute(path)?))
}

fn without_verbatim_prefix(path: &Path) -> PathBuf {
    let respell = |part: Component<'_>| match part {
        Component::Prefix(prefix) => match prefix.kind() {
            Prefix::Disk(letter) | Prefix::VerbatimDisk(letter) => {
                OsString::from(format!("{}:", char::from(letter)))
            }
            _ => prefix.as_os_str().to_owned(),
        },
        other => other.as_os_str().to_owned(),
    };
    path.components().map(respell).collect()
}

/// What is at a path, without following a link there, and the name by which the disk knows it.
pub fn inspect(path: PathBuf) -> io::Result<(PathBuf, Object, FileId)> {
    let handle = File::options()
        .access_mode(0)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(&path)?;
    let information = winapi_util::file::information(&handle)?;
    let id = FileId {
        volume: information.volume_serial_number(),
        index: information.file_index(),
    };
    Ok(match Object::of(&handle.metadata()?) {
        Object::Link => (path, Object::Link, id),
        object => (without_verbatim_prefix(&path.canonicalize()?), object, id),
    })
}

pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// The profile's inherited ACL already keeps other users out.
pub fn create_private_folders(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// The read-only attribute of a folder does not stop it from being emptied.
pub fn unlock_folder(_path: &Path, _found: &Metadata) -> io::Result<()> {
    Ok(())
}

/// A folder, for many look-ups below it.
pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(path.to_owned()))
    }

    pub fn holds(&self, relative: &Path) -> bool {
        self.0.join(relative).symlink_metadata().is_ok()
    }

    /// NTFS keeps no such count.
    pub fn count_subfolders(&self, _relative: &Path) -> Option<usize> {
        None
    }

    /// Every entry's name, and whether it is a folder.
    pub fn entries(&self, relative: &Path) -> impl Iterator<Item = (OsString, bool)> {
        super::entries(&self.0.join(relative))
    }
}
