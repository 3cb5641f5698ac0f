//! Making, removing and measuring folders that a run may have left in any state.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

/// So many names of any length fit in a path.
const DEEPEST: usize = 8;

/// Leaves a usable folder at a path, in place of any link or file.
pub fn ensure_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => os::unlock_folder(path, &found),
        Ok(_) => remove_tree(path).and_then(|()| os::create_private_folders(path)),
        Err(_) => os::create_private_folders(path),
    }
}

/// Removes whatever is at a path, read-only folders included, following no link.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path).or_else(|_| fs::remove_dir(path)),
        _ => fs::remove_dir_all(path)
            .or_else(|_| unlock_and_flatten(path).and_then(|()| fs::remove_dir_all(path))),
    }
}

/// Removing takes a descriptor for each level, so deep folders are moved to the top.
fn unlock_and_flatten(top: &Path) -> io::Result<()> {
    let mut free_names = (0..u64::MAX)
        .map(|number| top.join(format!("deep-{number}")))
        .filter(|path| path.symlink_metadata().is_err());
    let mut pending = vec![(top.to_owned(), 0)];
    while let Some((mut folder, mut depth)) = pending.pop() {
        let found = folder.symlink_metadata()?;
        if !found.is_dir() {
            continue;
        }
        os::unlock_folder(&folder, &found)?;
        if depth == DEEPEST
            && let Some(moved) = free_names.next()
        {
            fs::rename(&folder, &moved)?;
            (folder, depth) = (moved, 1);
        }
        let entries = folder.read_dir()?.flatten();
        pending.extend(entries.map(|entry| (entry.path(), depth + 1)));
    }
    Ok(())
}

/// The space that is used below a folder, following no link.
pub(crate) fn size_of(folder: &Path) -> u64 {
    let (mut total, mut pending) = (0, vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if let Ok(found) = entry.metadata() {
                total += os::space_used(&found);
                pending.extend(found.is_dir().then(|| entry.path()));
            }
        }
    }
    total
}

#[cfg(unix)]
mod os {
    use std::fs::{self, Metadata};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    use std::path::Path;

    /// `st_blocks` counts 512 bytes on every file system; see stat(2).
    pub fn space_used(found: &Metadata) -> u64 {
        found.blocks() * 512
    }

    pub fn create_private_folders(path: &Path) -> io::Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
    }

    /// Lets the owner list and empty a folder. Go makes those of its cache read-only.
    pub fn unlock_folder(path: &Path, found: &Metadata) -> io::Result<()> {
        if found.mode() & 0o700 == 0o700 {
            return Ok(());
        }
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))
    }
}

#[cfg(windows)]
mod os {
    use std::fs::{self, Metadata};
    use std::io;
    use std::path::Path;

    pub fn space_used(found: &Metadata) -> u64 {
        found.len()
    }

    /// The profile's inherited ACL already keeps other users out.
    pub fn create_private_folders(path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    /// The read-only attribute of a folder does not stop it from being emptied.
    pub fn unlock_folder(_path: &Path, _found: &Metadata) -> io::Result<()> {
        Ok(())
    }
}
