//! Changes to the state folder, whose layout is [`Store`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use penfold_policy::{Error, Store, WorkspaceStore};

use super::tree::size_of;
use super::{Lease, remove_tree, replace_file};

/// What the backends keep beside the workspaces.
const OTHER_ENTRIES: [&str; 4] = ["elevated", "git", "journal", "proof"];

/// Replaces a list of paths in one step.
pub fn write_list(store: &WorkspaceStore, name: &str, paths: &[PathBuf]) -> Result<(), Error> {
    let path = store.folder().join(name);
    let write = || -> io::Result<()> {
        if path.is_dir() {
            remove_tree(&path)?;
        }
        // Opened here, since tempfile's own files are marked temporary on Windows.
        let draft = tempfile::Builder::new().make_in(store.folder(), |at| File::create_new(at))?;
        draft
            .as_file()
            .write_all(&WorkspaceStore::encode_list(paths))?;
        let mut draft = draft.into_temp_path();
        replace_file(&draft, &path)?;
        draft.disable_cleanup(true);
        Ok(())
    };
    write().map_err(failure(store))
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

/// Removes what is left when every workspace's part has gone. Returns whether the folder went
/// too: it may be a link's target, or a folder of the same name, with the user's files in it.
pub fn remove_store(store: &Store) -> Result<bool, Error> {
    for path in OTHER_ENTRIES.map(|name| store.folder().join(name)) {
        remove_tree(&path).map_err(cannot_remove(&path))?;
    }
    // If this one is not empty, the next call says so.
    let _ = fs::remove_dir(store.workspaces_folder());
    match fs::remove_dir(store.folder()) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
        other => other.map(|()| true).map_err(cannot_remove(store.folder())),
    }
}

/// The bytes used by the temp folder, and by the caches with a backend's layers of them.
pub fn space_used(store: &WorkspaceStore) -> (u64, u64) {
    let caches = size_of(&store.caches()) + size_of(&store.cache_layers());
    (size_of(&store.temp()), caches)
}

pub(super) fn failure(store: &WorkspaceStore) -> impl FnOnce(io::Error) -> Error {
    |source| Error::State {
        path: store.folder().to_owned(),
        source,
    }
}

fn cannot_remove(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Io {
        step: "remove",
        path: path.to_owned(),
        source,
    }
}
