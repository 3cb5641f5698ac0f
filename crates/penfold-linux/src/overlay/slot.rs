//! The folders of one run's overlays.
//!
//! Two live overlays must never share an upper folder, so each run locks a numbered slot. The kernel
//! ends an overlay some time after its run, so a slot's upper and work folders are made anew.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use penfold_core::state::{ensure_folder, remove_tree};

use super::folder::Folder;
use super::host_state::{Time, change_time};

/// Stands for `/`, and holds each overlay's upper folder at the path of its base.
pub const UPPER: &str = "upper";

pub struct Slot {
    path: PathBuf,
    /// Locked for as long as any copy of its descriptor is open.
    pub folder: Folder,
}

impl Slot {
    /// `None` if a run is using it.
    pub fn try_lock(path: PathBuf) -> io::Result<Option<Self>> {
        let folder = Folder::at(&path)?;
        match folder.file().try_lock() {
            Ok(()) => Ok(Some(Self { path, folder })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The first free one in a folder of slots.
    pub fn take(slots: &Path) -> io::Result<Self> {
        for number in 0..u32::MAX {
            let path = slots.join(number.to_string());
            private_folders().create(&path)?;
            if let Some(slot) = Self::try_lock(path)? {
                return Ok(slot);
            }
        }
        Err(io::ErrorKind::QuotaExceeded.into())
    }

    /// All that have been made in a folder of slots.
    pub fn paths(slots: &Path) -> impl Iterator<Item = PathBuf> {
        let paths = (0..u32::MAX).map(|number| slots.join(number.to_string()));
        paths.take_while(|slot| slot.exists())
    }

    /// Whether a run has begun there, and has not been cleared away.
    pub fn is_occupied(path: &Path) -> bool {
        path.join("work0").exists()
    }

    /// When its run began, by the file system's clock: making the work folders changed the slot.
    pub fn start(&self) -> io::Result<Time> {
        Ok(change_time(&rustix::fs::fstat(&self.folder)?))
    }

    pub fn upper(&self, path: &Path) -> PathBuf {
        (self.path.join(UPPER)).join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn work(&self, index: usize) -> PathBuf {
        self.path.join(format!("work{index}"))
    }

    pub fn prepare(&self, index: usize, base: &Path) -> io::Result<()> {
        private_folders().create(self.work(index))?;
        private_folders().create(self.upper(base))
    }

    /// No mount can close a folder that is absent, so an empty read-only one takes its place.
    pub fn close_absent(&self, base: &Path, folder: &Path) -> io::Result<()> {
        private_folders().create(self.upper(folder))?;
        for up in folder.ancestors().skip(1).take_while(|up| *up != base) {
            if let Ok(found) = up.metadata() {
                fs::set_permissions(self.upper(up), found.permissions())?;
            }
        }
        fs::set_permissions(self.upper(folder), fs::Permissions::from_mode(0o555))
    }

    /// Removes the upper's folders from `folder` up to `base`, and returns whether all were empty.
    pub fn remove_empty(&self, base: &Path, folder: &Path) -> bool {
        let mut folders = folder.ancestors().take_while(|up| up.starts_with(base));
        folders.all(|up| fs::remove_dir(self.upper(up)).is_ok())
    }

    /// A volatile mount leaves this mark in its work folder, and never looks at it again.
    pub fn clear_volatile_mark(&self, index: usize) {
        // The kernel makes this folder with no permissions at all.
        let inner = self.work(index).join("work");
        // On failure it goes with the work folder.
        let _ = ensure_folder(&inner).and_then(|()| remove_tree(&inner.join("incompat")));
    }

    pub fn remove_work_folders(&self) -> io::Result<()> {
        let works = (0..usize::MAX).map(|index| self.work(index));
        let works: Vec<PathBuf> = works.take_while(|work| work.exists()).collect();
        works.iter().rev().try_for_each(|work| remove_tree(work))
    }
}

fn private_folders() -> fs::DirBuilder {
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder
}
