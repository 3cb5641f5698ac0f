//! A record of what a disk has answered, so that a plan can be made without the disk.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Disk, ObjectInfo};

/// Answers to the questions of a [`Disk`]. Which paths matter follows from earlier answers, so it is
/// filled by making the same decisions once over [`Snapshot::recording`].
#[derive(Debug, Default)]
pub struct Snapshot {
    objects: Answers<Option<ObjectInfo>>,
    children: Answers<Vec<PathBuf>>,
    cloud_files: Answers<bool>,
    targets: Answers<Option<(PathBuf, Vec<PathBuf>)>>,
    changeable: Answers<bool>,
}

type Answers<T> = RefCell<HashMap<OsString, T>>;

struct View<'a> {
    snapshot: &'a Snapshot,
    source: Option<&'a dyn Disk>,
}

impl Snapshot {
    /// A disk that asks `source` each question once, and keeps the answer here.
    pub fn recording<'a>(&'a self, source: &'a dyn Disk) -> impl Disk {
        View {
            snapshot: self,
            source: Some(source),
        }
    }

    /// A disk that holds only what was recorded.
    pub fn replaying(&self) -> impl Disk {
        View {
            snapshot: self,
            source: None,
        }
    }
}

impl View<'_> {
    fn answer<T: Clone + Default>(
        &self,
        answers: &Answers<T>,
        path: &Path,
        ask: impl FnOnce(&dyn Disk) -> T,
    ) -> T {
        let mut answers = answers.borrow_mut();
        let answer = answers.entry(path.into());
        (answer.or_insert_with(|| self.source.map(ask).unwrap_or_default())).clone()
    }
}

impl Disk for View<'_> {
    fn look(&self, path: &Path) -> Option<ObjectInfo> {
        self.answer(&self.snapshot.objects, path, |disk| disk.look(path))
    }

    fn children(&self, folder: &Path) -> Vec<PathBuf> {
        self.answer(&self.snapshot.children, folder, |disk| {
            disk.children(folder)
        })
    }

    fn is_cloud_file(&self, path: &Path) -> bool {
        self.answer(&self.snapshot.cloud_files, path, |disk| {
            disk.is_cloud_file(path)
        })
    }

    fn resolve(&self, path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
        self.answer(&self.snapshot.targets, path, |disk| disk.resolve(path))
    }

    fn may_change(&self, path: &Path) -> bool {
        self.answer(&self.snapshot.changeable, path, |disk| {
            disk.may_change(path)
        })
    }
}
