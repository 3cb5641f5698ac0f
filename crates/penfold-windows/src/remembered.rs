//! The paths that the runs of one workspace have touched.

use std::path::{Path, PathBuf};

use penfold_policy::{WorkspaceStore, paths};

use crate::Error;
use crate::journal::Turn;

/// Every path that has been given entries. It tells `forget` what belongs to the workspace, and is
/// the second copy from which a lost journal is rebuilt.
pub(crate) const MARKED: List = List("marked");
/// Every path at which a stand-in has been made.
pub(crate) const STAND_INS: List = List("stand-ins");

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
            store.write_list(self.0, &listed)?;
        }
        Ok(())
    }
}
