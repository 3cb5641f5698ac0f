//! The record of where a killed run may have left a placeholder, and the clearing up by it.

use std::collections::BTreeSet;
use std::path::Path;

use penfold_core::StatusItem;
use penfold_core::placeholder::{self as shared, Removal};
use penfold_policy::{Error, Object, WorkspaceStore};

use crate::placeholder;
use crate::plan::View;

/// Notes where this run may leave a placeholder, and removes those left where it will not look.
pub fn record(store: &WorkspaceStore, view: Option<&View>) -> Result<(), Error> {
    let mounts = view.iter().flat_map(|view| &view.mounts);
    let mounts = mounts.filter(|mount| mount.placeholder.is_some());
    let ours: BTreeSet<&Path> = mounts.clone().map(|mount| &*mount.path).collect();
    shared::remove_unused(store, |path| match ours.contains(path) {
        true => Ok(Removal::InUse),
        false => remove(path),
    })?;
    let absent = mounts.filter(|mount| mount.object == Object::Absent);
    shared::record(
        store,
        absent.flat_map(|mount| shared::with_absent_parents(&mount.path)),
    )
}

/// Removes the placeholders that killed runs have left.
pub fn remove_abandoned(store: &WorkspaceStore) -> Vec<StatusItem> {
    shared::remove_unused(store, remove).unwrap_or_default()
}

/// Lists them.
pub fn status(store: &WorkspaceStore) -> Result<Vec<StatusItem>, Error> {
    shared::status(store, |path| placeholder::abandoned(path).is_some())
}

fn remove(path: &Path) -> Result<Removal, Error> {
    Ok(match placeholder::remove_if_abandoned(path) {
        true => Removal::Removed,
        false if placeholder::is_at_path(path) => Removal::InUse,
        false => Removal::NotAPlaceholder,
    })
}
