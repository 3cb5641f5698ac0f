//! Paths and folders on Windows.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf, Prefix};
use std::{env, io};

use crate::data::{self, CacheWiring};
use crate::{FileId, Object};

pub const SYSTEM_TREES: &[&str] = data::SYSTEM_TREES_ON_WINDOWS;
pub const SYSTEM_FOLDERS: &[&str] = data::SYSTEM_FOLDERS_ON_WINDOWS;
pub const NOT_SYSTEM: &[&str] = &[];
pub const CONFIG_FOLDERS: &[&str] = &["$APPDATA/penfold", "~/AppData/Roaming/penfold"];
pub const STATE_FOLDERS: &[&str] = &["$LOCALAPPDATA/penfold", "~/AppData/Local/penfold"];
/// The variables that name a folder of the profile, and where that usually is.
pub const USUAL_FOLDERS: &[(&str, &str)] = &[
    ("APPDATA", "AppData/Roaming"),
    ("LOCALAPPDATA", "AppData/Local"),
];
pub const OWN_PROGRAMS: &[&str] = &["penfold.exe", "penfold-provision.exe", "penfold-runner.exe"];
pub const SYSTEM_GIT_CONFIGS: &[&str] = &["$ProgramFiles/Git/etc/gitconfig"];

/// Wine's answer when asked for the name of a file past `MAX_PATH`.
const ERROR_MORE_DATA: i32 = 234;
const FILE_ATTRIBUTE_DIRECTORY: u64 = 0x10;
const FILE_ATTRIBUTE_REPARSE_POINT: u64 = 0x400;
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;

pub fn cache_locations(wiring: &CacheWiring) -> &'static [&'static str] {
    wiring.windows
}

/// The disk has spelt every surveyed name that exists, so only ASCII needs folding. Unicode's rules
/// would join names that NTFS keeps apart, and let a planted `ſrc` take the guard of `src`.
pub fn compare(left: &Path, right: &Path) -> Ordering {
    let (mut left, mut right) = (left.components(), right.components());
    loop {
        let order = match (left.next(), right.next()) {
            (Some(left), Some(right)) if left == right => continue,
            (Some(left), Some(right)) => folded(&respell(left)).cmp(folded(&respell(right))),
            (left, right) => return left.is_some().cmp(&right.is_some()),
        };
        if order.is_ne() {
            return order;
        }
    }
}

fn folded(name: &OsStr) -> impl Iterator<Item = u8> {
    name.as_encoded_bytes().iter().map(u8::to_ascii_uppercase)
}

/// The profile is taken from `USERPROFILE`, as other programs take it.
pub fn account_home() -> Option<PathBuf> {
    None
}

/// Only the current user's is known.
pub fn home_of(user: &str) -> Option<PathBuf> {
    let is_current = env::var_os("USERNAME")?.eq_ignore_ascii_case(user);
    env::home_dir().filter(|_| is_current)
}

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Checks a path's syntax and spells its root the way that surveyed paths do.
pub fn normalise(path: &Path) -> io::Result<PathBuf> {
    // This also turns the slashes, resolves `..`, and gives a device its `\\.\` prefix.
    let path = plain(&std::path::absolute(path)?);
    match path.components().find_map(problem_with) {
        Some(problem) => Err(io::Error::new(io::ErrorKind::InvalidInput, problem)),
        None => Ok(path),
    }
}

fn problem_with(part: Component<'_>) -> Option<&'static str> {
    const DEVICE: &str = "it names a device; name a file or a folder";
    let name = match part {
        Component::Normal(name) => name.to_string_lossy().to_ascii_uppercase(),
        Component::Prefix(prefix) => {
            return match prefix.kind() {
                Prefix::Disk(_) => None,
                // Where a folder that is a volume's mount point leads.
                Prefix::Verbatim(name) if name.as_encoded_bytes().starts_with(b"Volume{") => None,
                Prefix::UNC(..) if holds_the_profile(part) => None,
                Prefix::UNC(..) => Some(
                    "it is on a network share, whose server would not see the sandbox; use a local NTFS or ReFS volume",
                ),
                _ => Some(DEVICE),
            };
        }
        _ => return None,
    };
    let port = name.strip_prefix("COM").or(name.strip_prefix("LPT"));
    let is_a_port = port.is_some_and(|number| {
        number
            .parse()
            .is_ok_and(|digit| "123456789¹²³".contains::<char>(digit))
    });
    if is_a_port || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*name) {
        Some(DEVICE)
    } else if name.contains(':') {
        Some("a colon names an alternate data stream, which shares its file's ACL; name the file")
    } else if name.contains(|letter| letter < ' ' || r#"*?"<>|/"#.contains(letter)) {
        Some(
            r#"a name cannot hold * ? " < > | or a control character; name the folder, and end no quoted path in a backslash"#,
        )
    } else if name.ends_with(['.', ' ']) {
        Some("a name in it ends in a dot or a space, which Windows drops; rename it")
    } else {
        None
    }
}

/// To look at any other share would sign in to a server that a planted git pointer may have named.
fn holds_the_profile(share: Component<'_>) -> bool {
    let mut folders = ["USERPROFILE", "APPDATA", "LOCALAPPDATA"]
        .into_iter()
        .filter_map(env::var_os);
    folders.any(|folder| {
        let root = Path::new(&folder).components().next();
        root.is_some_and(|root| respell(root).eq_ignore_ascii_case(share.as_os_str()))
    })
}

/// A path without the `\\?\` prefix. The standard library puts it back where a path is long.
fn plain(path: &Path) -> PathBuf {
    let mut text = OsString::new();
    for part in path.components() {
        // `PathBuf::push` would take the name `b:stream` for a drive.
        if !matches!(part, Component::Prefix(_) | Component::RootDir)
            && !text.as_encoded_bytes().ends_with(br"\")
        {
            text.push(r"\");
        }
        text.push(respell(part));
    }
    text.into()
}

fn respell(part: Component<'_>) -> Cow<'_, OsStr> {
    let Component::Prefix(prefix) = part else {
        return part.as_os_str().into();
    };
    Cow::Owned(match prefix.kind() {
        Prefix::Disk(letter) | Prefix::VerbatimDisk(letter) => {
            format!("{}:", char::from(letter)).into()
        }
        Prefix::DeviceNS(name) if matches!(name.as_encoded_bytes(), [_, b':']) => {
            name.to_ascii_uppercase()
        }
        Prefix::UNC(server, share) | Prefix::VerbatimUNC(server, share) => {
            [OsStr::new(r"\"), server, share].join(OsStr::new(r"\"))
        }
        _ => prefix.as_os_str().to_owned(),
    })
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
    let has = |attribute| information.file_attributes() & attribute != 0;
    // Only a reparse point needs a second question, to tell a link from a cloud placeholder.
    let object = if has(FILE_ATTRIBUTE_REPARSE_POINT) {
        Object::of(&handle.metadata()?)
    } else if has(FILE_ATTRIBUTE_DIRECTORY) {
        Object::Folder
    } else {
        Object::File
    };
    Ok(match object {
        Object::Link => (path, Object::Link, id),
        object => match winx::file::get_file_path(&handle) {
            Err(error) if error.raw_os_error() == Some(ERROR_MORE_DATA) => (path, object, id),
            spelt => (plain(&spelt?), object, id),
        },
    })
}

/// Opens for reading. Windows has no FIFO at which that could wait.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// A folder, for many look-ups below it.
pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(path.to_owned()))
    }

    /// Whether a subfolder holds a `.git`.
    pub fn may_hold_git(&self, subfolder: &OsStr) -> bool {
        self.0
            .join(subfolder)
            .join(".git")
            .symlink_metadata()
            .is_ok()
    }

    /// NTFS keeps no such count.
    pub fn count_subfolders(&self, _name: &OsStr) -> Option<usize> {
        None
    }

    /// The subfolders' names, and the number of all entries.
    pub fn list_subfolders(&self) -> (Vec<OsString>, usize) {
        let entries: Vec<_> = super::entries(&self.0).collect();
        let count = entries.len();
        let subfolders = entries.into_iter().filter(|(_, is_folder)| *is_folder);
        (subfolders.map(|(name, _)| name).collect(), count)
    }
}

/// The command has no right to change a folder's ACL, so it can neither lock nor unlock one.
pub fn is_locked(_folder: &Path) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(path: &str) -> io::Result<OsString> {
        normalise(path.as_ref()).map(PathBuf::into_os_string)
    }

    #[test]
    fn every_spelling_of_a_drive_gives_one_path() {
        let spellings = [
            r"c:\a\b",
            "C:/a/b/",
            r"\\?\C:\a\b",
            r"\\.\c:\a\b",
            r"C:\a\x\..\.\b",
            r"C:\a\b. ",
        ];
        for path in spellings {
            assert_eq!(spelt(path).unwrap(), r"C:\a\b", "{path}");
        }
    }

    #[test]
    fn what_is_no_local_file_is_refused_with_its_cause() {
        for (path, cause) in [
            (r"C:\a\b:stream", "stream"),
            (r"C:\a::$INDEX_ALLOCATION\b", "stream"),
            (r"C:\a\nul", "device"),
            (r"C:\a\COM1\b", "device"),
            (r"\\?\C:\a\con", "device"),
            (r"\\.\pipe\name", "device"),
            (r"\\?\GLOBALROOT\Device\Null", "device"),
            (r"\\server.invalid\share\a", "network share"),
            (r"\\?\UNC\server.invalid\share\a", "network share"),
            (r"C:\a\*.txt", "cannot hold"),
            (r"\\?\C:\a\b.", "ends in a dot"),
        ] {
            let error = spelt(path).unwrap_err().to_string();
            assert!(error.contains(cause), "{path}: {error}");
        }
        assert!(spelt(r"C:\console\com10\null.rs").is_ok());
    }

    #[test]
    fn comparing_ignores_the_prefix_and_the_case_of_ascii() {
        let order = |left: &str, right: &str| compare(left.as_ref(), right.as_ref());
        assert_eq!(order(r"\\?\C:\Src\한글", r"c:/SRC/한글"), Ordering::Equal);
        assert_eq!(
            order(r"\\?\UNC\host\share\a", r"\\HOST\share\a"),
            Ordering::Equal
        );
        assert_ne!(order(r"C:\src", r"C:\ſrc"), Ordering::Equal);
        assert_eq!(order(r"C:\a\b", r"C:\a b"), Ordering::Less);
    }
}
