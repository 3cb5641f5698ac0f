//! The lock that keeps a workspace's state from being removed while a run uses it.

use std::fs::{File, TryLockError};
use std::thread;
use std::time::Duration;

use penfold_policy::{Error, WorkspaceStore};

use super::store::failure;
use super::{ensure_folder, remove_tree, write_list};

/// A run that has just been killed needs a moment to let go.
const ENDING_RUN_LOOKS: u32 = 25;
const ENDING_RUN_PAUSE: Duration = Duration::from_millis(10);

/// Held for as long as a run uses a [`WorkspaceStore`].
#[derive(Debug)]
pub struct Lease {
    _lock: File,
}

impl Lease {
    /// Makes what is missing, mends what is damaged, and keeps `forget` away until dropped.
    pub fn shared(store: &WorkspaceStore) -> Result<Self, Error> {
        let share = || -> Result<File, Error> {
            let lock = lock_file(store)?;
            lock.lock_shared().map_err(failure(store))?;
            Ok(lock)
        };
        let mut lock = share()?;
        if store.read_list(WorkspaceStore::RECORD)? != [store.workspace()] {
            // A `forget` that was waited for has removed the locked file.
            lock = share()?;
            write_list(
                store,
                WorkspaceStore::RECORD,
                &[store.workspace().to_owned()],
            )?;
        }
        for folder in [store.temp(), store.caches()] {
            ensure_folder(&folder).map_err(failure(store))?;
        }
        for (name, paths) in store.unwritten_lists() {
            write_list(store, name, paths)?;
        }
        Ok(Self { _lock: lock })
    }

    /// A lease that keeps every run out. Fails if one is alive.
    pub fn exclusive(store: &WorkspaceStore) -> Result<Self, Error> {
        let lock = lock_file(store)?;
        for _ in 0..ENDING_RUN_LOOKS {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { _lock: lock }),
                Err(TryLockError::WouldBlock) => thread::sleep(ENDING_RUN_PAUSE),
                Err(TryLockError::Error(error)) => return Err(failure(store)(error)),
            }
        }
        Err(Error::InUse(store.workspace().to_owned()))
    }
}

fn lock_file(store: &WorkspaceStore) -> Result<File, Error> {
    let path = store.lease_file();
    let open = || {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
    };
    open()
        .or_else(|_| {
            ensure_folder(store.folder())?;
            if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                remove_tree(&path)?;
            }
            open()
        })
        .map_err(failure(store))
}
