//! The folders of one run's overlays.
//!
//! Two live overlays must never share an upper folder, so each run locks a numbered slot. Making a
//! folder is slow, so a run that writes nothing leaves its folders to the slot's next run.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penfold_core::state::{ensure_folder, remove_tree};

use super::folder::Folder;
use super::host_state::{Time, change_time};

/// Stands for `/`, and holds each overlay's upper folder at the path of its base.
pub const UPPER: &str = "upper";

const PRIVATE: u32 = 0o700;

pub struct Slot {
    pub path: PathBuf,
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

    /// Whether a run has begun there, and has not been cleared away. The slot's modification time
    /// says so, being quicker to set than a file is to make.
    pub fn is_occupied(path: &Path) -> bool {
        path.metadata().is_ok_and(|found| found.mtime() != 0)
    }

    pub fn occupy(&self) -> io::Result<()> {
        self.folder.file().set_modified(SystemTime::now())
    }

    pub fn vacate(&self) -> io::Result<()> {
        self.folder.file().set_modified(SystemTime::UNIX_EPOCH)
    }

    /// When it was occupied, by the file system's clock.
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

    /// Undoes [`Self::close_absent`], unless the run has written beside that folder.
    pub fn reopen(&self, base: &Path, folder: &Path) {
        for up in folder.ancestors().take_while(|up| *up != base) {
            // One that is not empty is sorted with the rest.
            let _ = fs::remove_dir(self.upper(up));
        }
    }

    /// Whether an overlay's upper folder is as it was made.
    pub fn is_untouched(&self, base: &Path) -> bool {
        let upper = self.upper(base);
        upper.read_dir().is_ok_and(|mut all| all.next().is_none())
            && (upper.metadata()).is_ok_and(|found| found.mode() & 0o777 == PRIVATE)
    }

    /// A volatile mount leaves this mark in its work folder, and never looks at it again. The next
    /// mount would refuse it.
    pub fn clear_volatile_mark(&self, index: usize) -> io::Result<()> {
        // The kernel makes this folder with no permissions at all.
        let inner = self.work(index).join("work");
        ensure_folder(&inner)?;
        remove_tree(&inner.join("incompat"))
    }

    pub fn remove_work_folders(&self) -> io::Result<()> {
        let works = (0..usize::MAX).map(|index| self.work(index));
        let works: Vec<PathBuf> = works.take_while(|work| work.exists()).collect();
        works.iter().rev().try_for_each(|work| remove_tree(work))
    }
}

fn private_folders() -> fs::DirBuilder {
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(PRIVATE);
    builder
}
