//! The lock that keeps a workspace's state from being removed while a run uses it.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use penfold_policy::{Error, Policy, WorkspaceStore};

use super::store::{cannot_remove, failure};
use super::{ensure_folder, file, remove_tree, unless_disk_full, write_list};

/// A run that has just been killed needs a moment to let go.
const ENDING_RUN_LOOKS: u32 = 25;
const ENDING_RUN_PAUSE: Duration = Duration::from_millis(10);

/// Held for as long as a run uses a [`WorkspaceStore`].
#[derive(Debug)]
pub struct Lease {
    _lock: File,
    store: WorkspaceStore,
    /// The lists for which the disk had no room. They are tried again when the run has ended.
    deferred: Vec<(&'static str, Vec<PathBuf>)>,
}

impl Lease {
    /// Makes what is missing, mends what is damaged, and keeps `forget` away until dropped.
    pub fn shared(store: &WorkspaceStore) -> Result<Self, Error> {
        Self::writing(store, Vec::new())
    }

    /// The same, and writes the lists that the policy wants remembered.
    pub fn for_run(policy: &Policy) -> Result<Self, Error> {
        Self::writing(&policy.store, policy.lists_to_remember.clone())
    }

    fn writing(
        store: &WorkspaceStore,
        mut lists: Vec<(&'static str, Vec<PathBuf>)>,
    ) -> Result<Self, Error> {
        let share = || -> Result<File, Error> {
            let lock = lock_file(store)?;
            lock.lock_shared().map_err(failure(store))?;
            Ok(lock)
        };
        let mut lock = share()?;
        if store.read_list(WorkspaceStore::RECORD)? != [store.workspace()] {
            // A `forget` that was waited for has removed the locked file.
            lock = share()?;
            lists.insert(
                0,
                (WorkspaceStore::RECORD, vec![store.workspace().to_owned()]),
            );
        }
        let mut lease = Self::holding(lock, store);
        for (name, paths) in lists {
            if !unless_disk_full(write_list(store, name, &paths))? {
                lease.deferred.push((name, paths));
            }
        }
        for folder in [store.temp(), store.caches()] {
            ensure_folder(&folder).map_err(failure(store))?;
        }
        Ok(lease)
    }

    fn holding(lock: File, store: &WorkspaceStore) -> Self {
        Self {
            _lock: lock,
            store: store.clone(),
            deferred: Vec::new(),
        }
    }

    /// A lease that keeps every run out. Fails if one is alive.
    pub fn exclusive(store: &WorkspaceStore) -> Result<Self, Error> {
        let lock = lock_file(store)?;
        for _ in 0..ENDING_RUN_LOOKS {
            match lock.try_lock() {
                Ok(()) => return Ok(Self::holding(lock, store)),
                Err(TryLockError::WouldBlock) => thread::sleep(ENDING_RUN_PAUSE),
                Err(TryLockError::Error(error)) => return Err(failure(store)(error)),
            }
        }
        Err(Error::InUse(store.workspace().to_owned()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        for (name, paths) in &self.deferred {
            // If there is still no room, the next run tries.
            let _ = write_list(&self.store, name, paths);
        }
    }
}

/// Removes all that is kept for a workspace, given its [exclusive](Lease::exclusive) lease.
pub fn remove_workspace(store: &WorkspaceStore, lease: Lease) -> Result<(), Error> {
    // Windows keeps the name of an open file, so the lock's own goes in a second pass.
    let first_pass = remove_tree(store.folder());
    drop(lease);
    first_pass
        .or_else(|_| remove_tree(store.folder()))
        .map_err(cannot_remove(store.folder()))
}

fn lock_file(store: &WorkspaceStore) -> Result<File, Error> {
    file::open_lock(&store.lease_file()).map_err(failure(store))
}
