//! The workspace's layers over the user's caches.
//!
//! Two live overlays must never share an upper folder, so each run locks a numbered slot of its
//! own. When it ends, what it added moves into `kept`, which every later run has as a lower layer.
//! Both mirror the absolute paths of the caches. The kernel ends an overlay some time after its run,
//! so the slot's upper and work folders are made anew each time.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use penfold_core::state::{ensure_folder, remove_tree};
use penfold_policy::Policy;

use crate::kept::{Winner, drop_mere_copies, is_a_plain_folder, kept_folder, merge, undo_emptying};
use crate::plan::Overlay;

/// What a volatile mount leaves in its work folder, and never looks at again.
const VOLATILE_MARK: &str = "work/incompat";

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
    /// a crash the additions stay in the slot, until a later run keeps them.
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

fn create_private(folder: &PathBuf) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder)
}

fn clear_volatile_mark(work: &Path) -> io::Result<()> {
    // The kernel makes this folder with no permissions at all.
    ensure_folder(&work.join("work"))?;
    remove_tree(&work.join(VOLATILE_MARK))
}
