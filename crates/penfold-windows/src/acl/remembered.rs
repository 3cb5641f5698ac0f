//! The paths that runs have touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use penfold_core::state::{add_to_list, json};
use penfold_policy::{Store, WorkspaceStore};
use serde::{Deserialize, Serialize};

use super::journal::JournalLock;
use crate::error::Error;
use crate::plan::elevated::state_folder;

const MARKED: &str = "marked";

/// Every path that a workspace's runs have given entries. It tells `forget` what belongs to the
/// workspace, and is the second copy from which a lost journal is rebuilt.
pub(crate) fn marked(store: &WorkspaceStore) -> Result<Vec<PathBuf>, Error> {
    Ok(store.read_list(MARKED)?)
}

pub(crate) fn add_marked<'a>(
    store: &WorkspaceStore,
    _lock: &JournalLock,
    paths: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    Ok(add_to_list(store, MARKED, paths)?)
}

/// The paths with entries that belong to no workspace: grants for reading, and denials. It is their
/// second copy, from which a lost journal is rebuilt.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SharedPaths {
    pub paths: BTreeSet<PathBuf>,
}

impl SharedPaths {
    /// A list that is missing or damaged is empty.
    pub fn read(store: &Store) -> Result<Self, Error> {
        Ok(json::load(&Self::file(store))?.unwrap_or_default())
    }

    pub fn add(store: &Store, _lock: &JournalLock, path: &Path) -> Result<(), Error> {
        let mut this = Self::read(store)?;
        // JSON cannot spell every name.
        if path.to_str().is_some() && this.paths.insert(path.to_owned()) {
            json::save(&Self::file(store), &this)?;
        }
        Ok(())
    }

    fn file(store: &Store) -> PathBuf {
        state_folder(store).join("marked.json")
    }
}
