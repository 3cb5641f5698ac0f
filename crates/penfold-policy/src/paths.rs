//! Comparing and printing paths by the rules of this system.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use serde::Serializer;

use crate::os;

/// Orders paths so that a folder comes directly before its contents.
pub fn compare(left: &Path, right: &Path) -> Ordering {
    os::compare(left, right)
}

/// Whether two paths are the same name.
pub fn same(left: &Path, right: &Path) -> bool {
    compare(left, right).is_eq()
}

/// Whether `path` is `folder` or lies below it.
pub fn contains(folder: &Path, path: &Path) -> bool {
    let length = folder.as_os_str().len();
    path.ancestors()
        .take_while(|ancestor| cfg!(windows) || ancestor.as_os_str().len() >= length)
        .any(|ancestor| same(folder, ancestor))
}

/// Serialises a path as text, replacing what is not Unicode.
pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Serialises paths as [`serialize`] does.
pub fn serialize_all<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
