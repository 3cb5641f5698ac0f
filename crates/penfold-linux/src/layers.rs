//! The workspace's layers over the user's caches.
//!
//! Two live overlays must never share an upper folder, so each run locks a numbered slot of its
//! own. When it ends, what it added moves into `kept`, which every later run has as a lower layer.
//! Both mirror the absolute paths of the caches. The kernel ends an overlay some time after its run,
//! so the slot's upper and work folders are made anew each time.

use std::ffi::CString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use penfold_policy::{Policy, ensure_folder, remove_tree};
use rustix::fs::{CWD, OFlags, XattrFlags};

use crate::launch::c_string;
use crate::plan::Overlay;
use crate::stand_in::open_exactly;

/// Marks a folder that hides the lower layers' folder of the same name.
const OPAQUE: &str = "user.overlay.opaque";

/// The kernel hides the marks of deleted files only in a folder that several layers have, or that
/// has this attribute.
const ORIGIN: &str = "user.overlay.origin";

/// What a volatile mount leaves in its work folder, and never looks at again.
const VOLATILE_MARK: &str = "work/incompat";

const LARGEST_COMPARED: u64 = 2 << 20;

pub struct Layers {
    root: PathBuf,
    slot: PathBuf,
    lock: File,
    bases: Vec<PathBuf>,
    /// The user's caches that show again after a run has emptied them.
    restored: Vec<PathBuf>,
}

impl Layers {
    /// Locks the first free slot, and makes the folders for each overlay.
    pub fn take(policy: &Policy, overlays: &[Overlay]) -> io::Result<Self> {
        let root = policy.store.cache_layers();
        ensure_folder(&root)?;
        let mut number = 0u32;
        let (slot, lock) = loop {
            let slot = root.join(number.to_string());
            ensure_folder(&slot)?;
            let lock = File::open(&slot)?;
            match lock.try_lock() {
                Ok(()) => break (slot, lock),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        };
        let relative = |overlay: &Overlay| {
            overlay
                .base
                .strip_prefix("/")
                .unwrap_or(&overlay.base)
                .to_owned()
        };
        let mixable = policy.caches.iter().filter(|it| !it.holds_installs());
        let layers = Self {
            restored: mixable.filter_map(|it| it.users.clone()).collect(),
            root,
            slot,
            lock,
            bases: overlays.iter().map(relative).collect(),
        };
        layers.keep_abandoned(number + 1);
        for index in 0..overlays.len() {
            let [_, upper, work] = layers.folders(index);
            layers.ensure_way_to_upper(index)?;
            let make = || [&upper, &work].into_iter().try_for_each(create_private);
            if make().is_err() {
                layers.retire(index, Winner::Newer)?;
                make()?;
            }
        }
        Ok(layers)
    }

    /// Keeps what killed runs left in the slots from this one on, which few runs get to.
    fn keep_abandoned(&self, first: u32) {
        let slots = (first..u32::MAX).map(|number| self.root.join(number.to_string()));
        let used = slots.take_while(|slot| slot.exists());
        for slot in used.filter(|slot| slot.join("work0").exists()) {
            if let Some(lock) = File::open(&slot).ok().filter(|it| it.try_lock().is_ok()) {
                let mut left = Self {
                    root: self.root.clone(),
                    slot,
                    lock,
                    bases: self.bases.clone(),
                    restored: self.restored.clone(),
                };
                let is_safe = (0..left.bases.len()).all(|it| left.ensure_way_to_upper(it).is_ok());
                let _left_to_the_slots_next_run = is_safe.then(|| left.retire_all(Winner::Newer));
                left.bases.clear();
            }
        }
    }

    /// The kept, upper and work folders of one overlay.
    pub fn folders(&self, index: usize) -> [PathBuf; 3] {
        let base = &self.bases[index];
        [
            kept_folder(&self.root, base),
            self.slot.join("upper").join(base),
            self.slot.join(format!("work{index}")),
        ]
    }

    /// Does the slow part of [`Self::keep`] while the command is running.
    pub fn clear_volatile_marks(&self) {
        for index in 0..self.bases.len() {
            let [_, _, work] = self.folders(index);
            let _left_to_the_end = clear_volatile_mark(&work);
        }
    }

    /// Whether their disk is as good as full. The command's errors name the user's cache instead.
    pub fn have_no_room(&self) -> bool {
        const LEAST_BYTES: u64 = 8 << 20;
        rustix::fs::fstatvfs(&self.lock).is_ok_and(|disk| {
            let has_no_inode = disk.f_files > 0 && disk.f_favail == 0;
            has_no_inode || disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_BYTES
        })
    }

    /// The slot stays locked while any copy of this is open.
    pub fn lock(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }

    /// Moves what the run added into `kept`, as dropping does. Its processes must have ended. After
    /// a crash the additions stay in the slot, until its next run keeps them.
    pub fn keep(&mut self) -> io::Result<()> {
        self.retire_all(Winner::Upper)
    }

    fn retire_all(&mut self, winner: Winner) -> io::Result<()> {
        let kept = (0..self.bases.len()).try_for_each(|index| self.retire(index, winner));
        self.bases.clear();
        kept
    }

    fn retire(&self, index: usize, winner: Winner) -> io::Result<()> {
        let [kept, upper, work] = self.folders(index);
        // Most runs add nothing.
        if fs::remove_dir(&upper).is_err() {
            ensure_folder(&upper)?;
            let turn = File::open(&self.root)?;
            turn.lock()?;
            self.ensure_path(&kept)?;
            drop_mere_copies(&upper, &kept, &Path::new("/").join(&self.bases[index]));
            merge(&upper, &kept, winner)?;
            fs::remove_dir(&upper)?;
            (self.restored.iter()).for_each(|users| undo_emptying(&self.root, users));
        }
        remove_tree(&work)
    }

    fn ensure_way_to_upper(&self, index: usize) -> io::Result<()> {
        let [_, upper, _] = self.folders(index);
        self.ensure_path(upper.parent().unwrap_or(&self.slot))
    }

    /// An earlier run, with its caches elsewhere, may have left a link on the way.
    fn ensure_path(&self, folder: &Path) -> io::Result<()> {
        if is_a_plain_folder(folder) {
            return Ok(());
        }
        let on_the_way: Vec<&Path> = folder
            .ancestors()
            .take_while(|up| *up != self.root)
            .collect();
        on_the_way.into_iter().rev().try_for_each(ensure_folder)
    }
}

impl Drop for Layers {
    fn drop(&mut self) {
        let _left_to_the_next_run = self.keep();
    }
}

/// Which of two files of one name is kept.
#[derive(Clone, Copy, PartialEq)]
enum Winner {
    Upper,
    /// For what a killed run left, perhaps long ago.
    Newer,
}

/// Whether a folder is there, and reached through no link.
pub fn is_a_plain_folder(path: &Path) -> bool {
    let open = |path: CString| open_exactly(CWD, &path, OFlags::PATH | OFlags::DIRECTORY).is_ok();
    c_string(path).is_ok_and(open)
}

fn create_private(folder: &PathBuf) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder)
}

fn clear_volatile_mark(work: &Path) -> io::Result<()> {
    // The kernel makes this folder with no permissions at all.
    ensure_folder(&work.join("work"))?;
    remove_tree(&work.join(VOLATILE_MARK))
}

/// Opening a file for writing copies it up, as SQLite does just to read. Kept, such a copy would hide
/// what the user's own tool writes later.
fn drop_mere_copies(upper: &Path, kept: &Path, users: &Path) {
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
fn undo_emptying(root: &Path, users: &Path) {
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
fn merge(upper: &Path, kept: &Path, winner: Winner) -> io::Result<()> {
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
