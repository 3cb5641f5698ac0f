//! The paths that runs have touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use penfold_policy::{Store, WorkspaceStore, paths};
use serde::{Deserialize, Serialize};

use super::journal::Turn;
use crate::error::Error;
use crate::state_file;

/// Every path that has been given entries. It tells `forget` what belongs to the workspace, and is
/// the second copy from which a lost journal is rebuilt.
pub(crate) const MARKED: List = List("marked");
/// Every path at which a placeholder has been made.
pub(crate) const PLACEHOLDERS: List = List("stand-ins");

/// A sorted list of paths in a workspace's store. It only grows, so a warm run does not write it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct List(&'static str);

impl List {
    pub fn read(self, store: &WorkspaceStore) -> Result<Vec<PathBuf>, Error> {
        Ok(store.read_list(self.0)?)
    }

    pub fn add<'a>(
        self,
        store: &WorkspaceStore,
        _turn: &Turn,
        new: impl IntoIterator<Item = &'a Path>,
    ) -> Result<(), Error> {
        let mut listed = self.read(store)?;
        let length = listed.len();
        for path in new {
            if let Err(place) = listed.binary_search_by(|other| paths::compare(other, path)) {
                listed.insert(place, path.to_owned());
            }
        }
        if listed.len() > length {
            penfold_core::state::write_list(store, self.0, &listed)?;
        }
        Ok(())
    }
}

/// The paths with entries that belong to no workspace: grants for reading, and denials. It is their
/// second copy, from which a lost journal is rebuilt.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Elsewhere {
    pub paths: BTreeSet<PathBuf>,
}

impl Elsewhere {
    /// A list that is missing or damaged is empty.
    pub fn read(store: &Store) -> Self {
        state_file::load(&Self::file(store))
    }

    pub fn add(store: &Store, _turn: &Turn, path: &Path) -> Result<(), Error> {
        let mut this = Self::read(store);
        // JSON cannot spell every name.
        if path.to_str().is_some() && this.paths.insert(path.to_owned()) {
            state_file::save(&Self::file(store), &this)?;
        }
        Ok(())
    }

    fn file(store: &Store) -> PathBuf {
        state_file::elevated_folder(store).join("marked.json")
    }
}
