//! The list of places where a workspace's runs may have left a placeholder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use penfold_core::state::write_list;
use penfold_core::{Health, StatusItem};
use penfold_policy::{Object, WorkspaceStore};

use crate::Error;
use crate::placeholder::{self, remove_if_abandoned};
use crate::plan::View;

/// Where a run of this workspace may have left a placeholder. The placeholder's own mark says if it did.
const PLACEHOLDERS: &str = "stand-ins";
/// Each entry of that list costs a look at every start.
const MOST_CARRIED_OVER: usize = 16;

/// Notes where this run may leave a placeholder, and removes those left where it will not look.
pub fn record(store: &WorkspaceStore, view: Option<&View>) -> Result<(), Error> {
    let recorded = store.read_list(PLACEHOLDERS)?;
    let mounts = view
        .iter()
        .flat_map(|view| &view.mounts)
        .filter(|mount| mount.placeholder.is_some());
    let ours: BTreeSet<&PathBuf> = mounts.clone().map(|mount| &mount.path).collect();
    let mut list: BTreeSet<PathBuf> = BTreeSet::new();
    for path in recorded.iter().rev() {
        let is_still_there = || !remove_if_abandoned(path) && placeholder::is_at_path(path);
        if ours.contains(path) || is_still_there() {
            list.insert(path.clone());
        }
    }
    for mount in mounts.filter(|mount| mount.object == Object::Absent) {
        let is_new = |folder: &&Path| {
            view.is_some_and(|view| {
                view.pinned
                    .binary_search_by(|pin| pin.as_path().cmp(folder))
                    .is_ok()
            }) && !folder.exists()
        };
        list.extend(
            mount
                .path
                .ancestors()
                .skip(1)
                .take_while(is_new)
                .map(Path::to_owned),
        );
        list.insert(mount.path.clone());
    }
    // Runs with and without `--git-write` take turns, and need not rewrite it for each other.
    let is_recorded = |path: &PathBuf| recorded.binary_search(path).is_ok();
    if !list.iter().all(is_recorded) || recorded.len() > list.len() + MOST_CARRIED_OVER {
        if recorded.len() < MOST_CARRIED_OVER {
            list.extend(recorded);
        }
        match write_list(store, PLACEHOLDERS, &Vec::from_iter(list)) {
            // Only clearing up after a crash needs the list, and this run may be about to free space.
            Err(penfold_policy::Error::State { source, .. }) if is_for_want_of_space(&source) => {}
            written => written?,
        }
    }
    Ok(())
}

fn is_for_want_of_space(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

pub fn remove_abandoned(store: &WorkspaceStore) -> Vec<StatusItem> {
    let recorded = store.read_list(PLACEHOLDERS).unwrap_or_default();
    let removed = recorded
        .iter()
        .rev()
        .filter(|path| remove_if_abandoned(path));
    removed
        .map(|path| StatusItem::new(path.display(), Health::Changed, "removed a placeholder"))
        .collect()
}

/// The placeholders that killed runs have left.
pub fn abandoned(store: &WorkspaceStore) -> Result<Vec<PathBuf>, Error> {
    let mut recorded = store.read_list(PLACEHOLDERS)?;
    recorded.retain(|path| placeholder::abandoned(path).is_some());
    Ok(recorded)
}
