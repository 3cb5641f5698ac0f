//! Listing the user's files.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

/// The path itself, or all that lies below it if it is a folder. No link is entered.
pub fn files_below(path: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop() {
        match path.symlink_metadata().as_ref().map(Metadata::is_dir) {
            Ok(true) => pending.extend(entries(&path)),
            Ok(false) => files.push(path),
            Err(_) => {}
        }
    }
    files
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
