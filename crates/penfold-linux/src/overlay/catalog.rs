//! The list of a workspace's kept layers, and of all that they hold over the user's caches.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::host_state::{HostFiles, HostState};

/// What SQLite adds to a database's name; see <https://sqlite.org/tempfiles.html>. The last holds
/// no data, and changes whenever the database is read.
pub const SIDE_FILES: [&str; 3] = ["-wal", "-journal", "-shm"];

/// Each start checks every entry.
pub const MOST_ENTRIES: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The layers' numbers, the oldest first.
    pub layers: Vec<u64>,
    pub next_layer: u64,
    /// Layers from this number on may not have reached the disk.
    pub first_unsynced: u64,
    /// The boot in which those were written.
    pub boot: String,
    /// Whether something has been taken out of a layer that a run may still have open.
    pub has_withdrawn: bool,
    pub entries: Entries,
}

/// By the path at which runs see them.
pub type Entries = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub kind: EntryKind,
    /// The user's side of it when it was kept.
    pub host: Vec<HostState>,
    /// The layer that changed it last.
    pub layer: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EntryKind {
    Folder,
    File,
    /// A file with its side files, or whiteouts for them.
    Database,
}

impl Catalog {
    pub fn is_synced(&self, layer: u64) -> bool {
        layer < self.first_unsynced
    }

    pub fn has_unsynced(&self) -> bool {
        (self.layers.last()).is_some_and(|newest| !self.is_synced(*newest))
    }

    pub fn needs_upkeep(&self) -> bool {
        self.layers.len() > 1 || self.has_unsynced() || self.has_withdrawn
    }
}

impl Entry {
    pub fn is_outdated(&self, path: &Path, host: &mut HostFiles) -> bool {
        let now = self.kind.host_states(path, host);
        let has_only_gained_a_parent = self.kind == EntryKind::Folder && now == [HostState::Absent];
        now != self.host && !has_only_gained_a_parent
    }
}

impl EntryKind {
    /// The paths that an entry takes up, its own first.
    pub fn members(self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let count = if self == Self::Database { 3 } else { 0 };
        let endings = [""].into_iter().chain(SIDE_FILES.into_iter().take(count));
        endings.map(|ending| OsString::from_iter([path.as_os_str(), ending.as_ref()]).into())
    }

    pub fn host_states(self, path: &Path, host: &mut HostFiles) -> Vec<HostState> {
        let with_data = self.members(path).take(SIDE_FILES.len());
        with_data.map(|path| host.state(&path)).collect()
    }
}

/// The paths of the entries at or below a path.
pub fn within<'a>(entries: &'a Entries, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
    let from = entries.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
    (from.map(|(path, _)| path)).take_while(move |found| found.starts_with(path))
}
