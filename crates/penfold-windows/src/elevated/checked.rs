//! The protected trees in which no run could write since they were last gone through.
//!
//! A run that may write in one, as `--git-write` may in `.git`, has its launcher mend what Windows
//! reports as changed. But a change through a handle opened by file ID need not be reported, so the
//! next run that relies on the guard looks at the whole tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use penfold_policy::Store;
use serde::{Deserialize, Serialize};

use super::set_up::state_folder;
use crate::plan::elevated::{Guard, Reach, decode, encode};
use crate::{Error, state_file};

/// Twice what one run can have. To drop one costs only another look.
const MOST: usize = 2000;

/// The caller keeps other runs from starting while it has this.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checked {
    /// The oldest first.
    guards: Vec<Guard>,
}

impl Checked {
    /// Strikes off what a run may write, and returns those of its own guards that are not listed.
    pub fn admit(store: &Store, reach: &Reach) -> Result<Vec<Guard>, Error> {
        let (mut this, mut due) = (Self::read(store), BTreeSet::from_iter(reach.guards()));
        let before = this.guards.len();
        (this.guards).retain(|guard| due.remove(guard) || !reach.lifts(guard));
        if this.guards.len() < before {
            this.write(store)?;
        }
        Ok(due.into_iter().collect())
    }

    pub fn add(store: &Store, mut guards: Vec<Guard>) -> Result<(), Error> {
        let mut this = Self::read(store);
        // JSON cannot spell every name.
        guards.retain(|guard| !this.guards.contains(guard) && serde_json::to_vec(guard).is_ok());
        this.guards.extend(guards);
        this.guards.drain(..this.guards.len().saturating_sub(MOST));
        this.write(store)
    }

    /// A list that is missing or damaged is empty.
    fn read(store: &Store) -> Self {
        decode(&state_file::read(&file(store)).unwrap_or_default()).unwrap_or_default()
    }

    fn write(&self, store: &Store) -> Result<(), Error> {
        let file = file(store);
        state_file::replace(&file, &encode(self)).map_err(Error::file("write", &file))
    }
}

fn file(store: &Store) -> PathBuf {
    state_folder(store).join("checked.json")
}
