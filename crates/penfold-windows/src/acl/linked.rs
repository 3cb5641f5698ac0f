//! The files that a walk has given entries although they have another name outside its tree.
//!
//! Once the name inside is deleted, no walk comes to such a file again. So the journal keeps its ID.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use penfold_core::state::json;
use serde::{Deserialize, Serialize};

use super::journal::{Journal, JournalLock};
use crate::error::Error;
use crate::plan::Record;

use crate::sys::{LongId, Object, by_id};

/// Those of one record.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Linked {
    files: BTreeSet<LongId>,
}

impl Linked {
    /// The files at these paths, but for those that have gone.
    pub fn at(paths: &[PathBuf]) -> Self {
        let id = |path: &PathBuf| Object::inspect(path).ok()?.long_id().ok();
        let files = paths.iter().filter_map(id).collect();
        Self { files }
    }

    /// A list that is missing or damaged is empty.
    pub fn of(journal: &Journal, record: &Record) -> Result<Self, Error> {
        Ok(json::load(&journal.links_file(record))?.unwrap_or_default())
    }

    /// Adds these to a record's list.
    pub fn keep(
        &self,
        journal: &Journal,
        lock: &JournalLock,
        record: &Record,
    ) -> Result<(), Error> {
        if self.files.is_empty() {
            return Ok(());
        }
        let mut all = Self::of(journal, record)?;
        all.files.extend(&self.files);
        journal.replace(lock, &journal.links_file(record), &all, record)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Those that no other list has. The others are read only while some are left.
    pub fn without(
        &self,
        mut others: impl Iterator<Item = Result<Self, Error>>,
    ) -> Result<Self, Error> {
        let mut files = self.files.clone();
        while !files.is_empty()
            && let Some(other) = others.next().transpose()?
        {
            files.retain(|id| !other.files.contains(id));
        }
        Ok(Self { files })
    }

    pub fn shares_any_with(&self, other: &Self) -> bool {
        !self.files.is_disjoint(&other.files)
    }

    /// A present name of each file that the user can still reach. `top` need not exist any more.
    pub fn names(&self, top: &Path) -> Result<Vec<PathBuf>, Error> {
        let Some(first) = self.files.first() else {
            return Ok(Vec::new());
        };
        // Hard links cannot leave their volume, which may be mounted on a folder.
        let above = top.ancestors().filter_map(|up| Object::inspect(up).ok());
        let is_on_it = |it: &Object| it.long_id().is_ok_and(|id| id.volume == first.volume);
        let Some(volume) = above.filter(is_on_it).last() else {
            return Ok(Vec::new());
        };
        let name = |id: &LongId| by_id::name_of(&volume, *id).transpose();
        let names = self.files.iter().filter_map(name).collect::<Result<_, _>>();
        let mut names: Vec<PathBuf> =
            names.map_err(Error::file("find the files that were linked into", top))?;
        // A deleted file that is still open has a name under `$Extend`, which nobody may open.
        names.retain(|name| Object::inspect(name).is_ok());
        Ok(names)
    }
}
