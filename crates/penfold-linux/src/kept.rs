//! The layer that holds what a workspace's runs have added to the caches, and moving files into it.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use penfold_core::state::{ensure_folder, remove_tree};
use rustix::fs::{OFlags, XattrFlags};

use crate::files::open_exactly;

/// Marks a folder that hides the lower layers' folder of the same name.
const OPAQUE: &str = "user.overlay.opaque";

/// The kernel hides the marks of deleted files only in a folder that several layers have, or that
/// has this attribute.
const ORIGIN: &str = "user.overlay.origin";

const LARGEST_COMPARED: u64 = 2 << 20;

/// Which of two files of one name is kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Winner {
    Upper,
    /// For what a killed run left, perhaps long ago.
    Newer,
}

/// Whether a folder is there, and reached through no link.
pub fn is_a_plain_folder(path: &Path) -> bool {
    open_exactly(path, OFlags::PATH | OFlags::DIRECTORY).is_ok()
}

/// Opening a file for writing copies it up, as SQLite does just to read. Kept, such a copy would hide
/// what the user's own tool writes later.
pub fn drop_mere_copies(upper: &Path, kept: &Path, users: &Path) {
    let state = |found: &fs::Metadata| (found.len(), found.modified().ok(), found.mode());
    for entry in upper.read_dir().into_iter().flatten().flatten() {
        let [ours, earlier, theirs] = [upper, kept, users].map(|it| it.join(entry.file_name()));
        let (Ok(copy), Ok(original)) = (entry.metadata(), theirs.symlink_metadata()) else {
            continue;
        };
        let in_the_way = earlier.symlink_metadata().ok();
        if copy.is_dir() && original.is_dir() {
            let hides_theirs = in_the_way.is_some_and(|it| !it.is_dir() || is_opaque(&earlier));
            if !hides_theirs && !is_opaque(&ours) {
                drop_mere_copies(&ours, &earlier, &theirs);
            }
        } else if in_the_way.is_none()
            && copy.is_file()
            && copy.len() <= LARGEST_COMPARED
            && state(&copy) == state(&original)
            && matches!((fs::read(&ours), fs::read(theirs)), (Ok(a), Ok(b)) if a == b)
        {
            let _in_a_read_only_folder = fs::remove_file(ours);
        }
    }
}

/// A tool's `clean` removes its cache, or the folders at the top of it. Kept, that would hide all
/// that the user has there or ever adds.
pub fn undo_emptying(root: &Path, users: &Path) {
    let show_again = |users: &Path| {
        let kept = kept_folder(root, users);
        if !users.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return;
        }
        let _stays_hidden = match kept.symlink_metadata() {
            Ok(found) if found.file_type().is_char_device() => fs::remove_file(kept),
            _ => rustix::fs::lremovexattr(kept, OPAQUE).map_err(io::Error::from),
        };
    };
    let kept = kept_folder(root, users);
    if kept.parent().is_some_and(is_a_plain_folder) {
        show_again(users);
    }
    if is_a_plain_folder(&kept) {
        let entries = kept.read_dir().into_iter().flatten().flatten();
        entries.for_each(|entry| show_again(&users.join(entry.file_name())));
    }
}

/// Empties `upper` into `kept` so that `kept` alone shows what the two showed together. The mark of
/// a deleted file is a file too, and moves like any other.
pub fn merge(upper: &Path, kept: &Path, winner: Winner) -> io::Result<()> {
    for entry in upper.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let (from, to) = (entry.path(), kept.join(entry.file_name()));
        let (added, existing) = (entry.metadata()?, to.symlink_metadata().ok());
        let replaces_a_folder = existing.as_ref().is_some_and(fs::Metadata::is_dir);
        if added.is_dir() {
            ensure_folder(&from)?;
            if replaces_a_folder && !is_opaque(&from) {
                ensure_folder(&to)?;
                merge(&from, &to, winner)?;
                fs::remove_dir(&from)?;
                continue;
            }
        }
        // Tools set a file's modification time as they like.
        let changed = |found: &fs::Metadata| (found.ctime(), found.ctime_nsec());
        if winner == Winner::Newer && existing.as_ref().map(changed) > Some(changed(&added)) {
            remove_tree(&from)?;
            continue;
        }
        if added.is_dir() && existing.is_some() {
            rustix::fs::lsetxattr(&from, OPAQUE, b"y", XattrFlags::empty())?;
        } else if added.file_type().is_char_device() {
            rustix::fs::lsetxattr(kept, ORIGIN, b"", XattrFlags::empty())?;
        }
        if added.is_dir() || replaces_a_folder {
            remove_tree(&to)?;
        }
        fs::rename(&from, &to)?;
    }
    Ok(())
}

/// Where a folder of the user's has its kept files, once a run has added any.
pub fn kept_folder(root: &Path, folder: &Path) -> PathBuf {
    root.join("kept")
        .join(folder.strip_prefix("/").unwrap_or(folder))
}

pub fn is_opaque(folder: &Path) -> bool {
    let mut value = [0; 1];
    rustix::fs::lgetxattr(folder, OPAQUE, &mut value).is_ok() && value == *b"y"
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn merging_replaces_every_kind_by_every_other_and_follows_no_link() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        for file in [
            "kept/both/old",
            "kept/was-folder/old",
            "kept/was-file",
            "upper/both/new",
            "upper/was-folder",
            "upper/was-file/new",
            "upper/was-link/new",
            "outside/own",
        ] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), file).unwrap();
        }
        symlink(at("outside"), at("kept/was-link")).unwrap();

        merge(&at("upper"), &at("kept"), Winner::Upper).unwrap();

        for name in ["both/new", "was-folder", "was-file/new", "was-link/new"] {
            assert_eq!(
                fs::read_to_string(at("kept").join(name)).unwrap(),
                format!("upper/{name}")
            );
        }
        assert!(at("kept/both/old").exists() && !is_opaque(&at("kept/both")));
        assert!(is_opaque(&at("kept/was-file")));
        assert_eq!(at("upper").read_dir().unwrap().count(), 0);
        assert_eq!(at("outside").read_dir().unwrap().count(), 1);
    }
}
