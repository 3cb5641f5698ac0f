//! The real disk, for planning to look at.

use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};

use penfold_policy::{locate, paths};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_OFFLINE, FILE_ATTRIBUTE_PINNED, FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS,
    FILE_ATTRIBUTE_REPARSE_POINT, FILE_ATTRIBUTE_UNPINNED,
};

use crate::plan::Node;
use crate::plan::elevated::{Disk, ObjectInfo};
use crate::sys::Object;

/// Windows hides a cloud file's reparse point from most programs, but not its other attributes.
const CLOUD_FILE: u32 = FILE_ATTRIBUTE_REPARSE_POINT
    | FILE_ATTRIBUTE_OFFLINE
    | FILE_ATTRIBUTE_PINNED
    | FILE_ATTRIBUTE_UNPINNED
    | FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS;

pub(super) struct LocalDisk;

impl Disk for LocalDisk {
    fn look(&self, path: &Path) -> Option<ObjectInfo> {
        let object = Object::inspect(path).ok()?;
        Some(ObjectInfo {
            is_folder: object.facts().is_folder,
            is_link: object.facts().is_link,
            dacl: object.dacl().ok()?,
        })
    }

    fn children(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    fn is_cloud_file(&self, path: &Path) -> bool {
        path.symlink_metadata()
            .is_ok_and(|found| found.file_attributes() & CLOUD_FILE != 0)
    }

    fn resolve(&self, path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
        // Most of these paths are absent or hold no link, and one look shows either.
        let real = path.canonicalize().ok()?;
        let plain = real.to_str().and_then(|text| text.strip_prefix(r"\\?\"));
        match plain.map(Path::new) {
            Some(plain) if paths::same(plain, path) => Some((plain.to_owned(), Vec::new())),
            _ => locate(path).ok().map(|found| (found.path, found.links)),
        }
    }

    fn may_change(&self, path: &Path) -> bool {
        Object::edit(path).is_ok()
    }
}
