//! What penfold keeps for each workspace: its temp folder, its caches and a record of its path.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use data_encoding::BASE32_DNSSEC;
use sha2::{Digest, Sha256};

use crate::locate::read_untrusted;
use crate::tree::size_of;
use crate::{Error, Host, ensure_folder, os, remove_tree, replace_file};

/// Every state file is this, a version, a newline, and paths that each end in NUL.
const MAGIC: &str = "penfold-state ";
const VERSION: u32 = 1;
const LIMIT_MIB: u64 = 16;

/// A run that has just been killed needs a moment to let go.
const ENDING_RUN_LOOKS: u32 = 25;
const ENDING_RUN_PAUSE: Duration = Duration::from_millis(10);

const RECORD: &str = "workspace";
const WORKSPACES: &str = "ws";
/// What the backends keep beside the workspaces.
const OTHER_ENTRIES: [&str; 3] = ["elevated", "journal", "proof"];
/// Short, because a Unix socket's path in the temp folder has 108 bytes in all.
const NAME_BYTES: usize = 10;

/// Penfold's state folder for one user.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// The store in a folder, which need not exist.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The part for one workspace, given by its resolved path.
    pub fn workspace(&self, workspace: &Path) -> WorkspaceStore {
        let digest = Sha256::digest(workspace.as_os_str().as_encoded_bytes());
        let name = BASE32_DNSSEC.encode(&digest[..NAME_BYTES]);
        WorkspaceStore {
            folder: self.folder.join(WORKSPACES).join(name),
            workspace: workspace.to_owned(),
            unwritten: Vec::new(),
        }
    }

    /// Whether a run of some workspace may have written a path.
    pub fn lies_in_a_workspace(&self, host: &Host, path: &Path) -> bool {
        path.ancestors()
            .skip(1)
            .any(|up| self.workspace(up).folder.exists() && host.may_be_a_root(up))
    }

    /// Every workspace that has something kept. One whose record is damaged has an empty path.
    pub fn workspaces(&self) -> Result<Vec<WorkspaceStore>, Error> {
        let parent = self.folder.join(WORKSPACES);
        let entries = match parent.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(Error::io("list", &parent))?,
        };
        let mut all = Vec::new();
        for entry in entries {
            let entry = entry.map_err(Error::io("list", &parent))?;
            let name = BASE32_DNSSEC.decode(entry.file_name().as_encoded_bytes());
            if !name.is_ok_and(|name| name.len() == NAME_BYTES) {
                continue;
            }
            let mut kept = WorkspaceStore {
                folder: entry.path(),
                ..WorkspaceStore::default()
            };
            let recorded = kept.read_list(RECORD)?.pop();
            let belongs = |path: &PathBuf| self.workspace(path).folder == kept.folder;
            kept.workspace = recorded.filter(belongs).unwrap_or_default();
            all.push(kept);
        }
        all.sort_by(|a, b| a.workspace.cmp(&b.workspace));
        Ok(all)
    }

    /// Removes what is left when every workspace's part has gone. Returns whether the folder went
    /// too: it may be a link's target, or a folder of the same name, with the user's files in it.
    pub fn remove(&self) -> Result<bool, Error> {
        for path in OTHER_ENTRIES.map(|name| self.folder.join(name)) {
            remove_tree(&path).map_err(Error::io("remove", &path))?;
        }
        let _not_empty = fs::remove_dir(self.folder.join(WORKSPACES));
        match fs::remove_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
            other => other
                .map(|()| true)
                .map_err(Error::io("remove", &self.folder)),
        }
    }
}

/// The part of the store that belongs to one workspace.
#[derive(Clone, Debug, Default)]
pub struct WorkspaceStore {
    folder: PathBuf,
    workspace: PathBuf,
    unwritten: Vec<(&'static str, Vec<PathBuf>)>,
}

/// Held for as long as a run uses a [`WorkspaceStore`].
#[derive(Debug)]
pub struct Lease {
    _lock: File,
}

impl WorkspaceStore {
    /// The folder that holds it all. No command can read or write the folder itself.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The store that this is a part of.
    pub fn store(&self) -> Store {
        Store::at(
            self.folder
                .ancestors()
                .nth(2)
                .unwrap_or(&self.folder)
                .to_owned(),
        )
    }

    /// The workspace.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The workspace's temp folder.
    pub fn temp(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    /// The folder for the workspace's caches.
    pub fn caches(&self) -> PathBuf {
        self.folder.join("cache")
    }

    /// The folder for what a backend lays over the user's caches.
    pub fn cache_layers(&self) -> PathBuf {
        self.folder.join("layers")
    }

    /// The file on which a [`Lease`] is a lock.
    pub fn lease_file(&self) -> PathBuf {
        self.folder.join("lock")
    }

    /// Makes what is missing, mends what is damaged, and keeps `forget` away until dropped.
    pub fn lease(&self) -> Result<Lease, Error> {
        let share = || -> Result<File, Error> {
            let lock = self.lock_file()?;
            lock.lock_shared().map_err(self.failure())?;
            Ok(lock)
        };
        let mut lock = share()?;
        if self.read_list(RECORD)? != [self.workspace.as_path()] {
            // A `forget` that was waited for has removed the locked file.
            lock = share()?;
            self.write_list(RECORD, std::slice::from_ref(&self.workspace))?;
        }
        for folder in [self.temp(), self.caches()] {
            ensure_folder(&folder).map_err(self.failure())?;
        }
        for (name, paths) in &self.unwritten {
            self.write_list(name, paths)?;
        }
        Ok(Lease { _lock: lock })
    }

    /// A lease that keeps every run out. Fails if one is alive.
    pub fn lease_alone(&self) -> Result<Lease, Error> {
        let lock = self.lock_file()?;
        for _ in 0..ENDING_RUN_LOOKS {
            match lock.try_lock() {
                Ok(()) => return Ok(Lease { _lock: lock }),
                Err(TryLockError::WouldBlock) => thread::sleep(ENDING_RUN_PAUSE),
                Err(TryLockError::Error(error)) => return Err(self.failure()(error)),
            }
        }
        Err(Error::InUse(self.workspace.clone()))
    }

    /// Removes everything that is kept, given the result of [`Self::lease_alone`].
    pub fn remove(&self, lease: Lease) -> Result<(), Error> {
        // Windows keeps the name of an open file, so the lock's own goes in a second pass.
        let first_pass = remove_tree(&self.folder);
        drop(lease);
        first_pass
            .or_else(|_| remove_tree(&self.folder))
            .map_err(Error::io("remove", &self.folder))
    }

    /// The bytes used by the temp folder, and by the caches with a backend's layers of them.
    pub fn sizes(&self) -> (u64, u64) {
        let caches = size_of(&self.caches()) + size_of(&self.cache_layers());
        (size_of(&self.temp()), caches)
    }

    /// Reads a list of paths. A missing or damaged one is empty.
    pub fn read_list(&self, name: &str) -> Result<Vec<PathBuf>, Error> {
        let path = self.folder.join(name);
        let bytes = read_untrusted(&path, LIMIT_MIB).unwrap_or_default();
        let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
        let version = parts.next().and_then(|header| {
            str::from_utf8(header)
                .ok()?
                .strip_prefix(MAGIC)?
                .parse()
                .ok()
        });
        match version {
            Some(version) if version > VERSION => Err(Error::NewerState { path, version }),
            Some(VERSION) => Ok(parts
                .flat_map(|body| body.split_inclusive(|byte| *byte == 0))
                .filter_map(|item| item.strip_suffix(&[0]).map(os::path_from_bytes))
                .collect()),
            _ => Ok(Vec::new()),
        }
    }

    /// Replaces a list of paths in one step.
    pub fn write_list(&self, name: &str, paths: &[PathBuf]) -> Result<(), Error> {
        let mut bytes = format!("{MAGIC}{VERSION}\n").into_bytes();
        for path in paths {
            bytes.extend(path.as_os_str().as_encoded_bytes());
            bytes.push(0);
        }
        let path = self.folder.join(name);
        let write = || -> io::Result<()> {
            if path.is_dir() {
                remove_tree(&path)?;
            }
            // Opened here, since tempfile's own files are marked temporary on Windows.
            let draft =
                tempfile::Builder::new().make_in(&self.folder, |at| File::create_new(at))?;
            io::Write::write_all(&mut draft.as_file(), &bytes)?;
            let mut draft = draft.into_temp_path();
            replace_file(&draft, &path)?;
            draft.disable_cleanup(true);
            Ok(())
        };
        write().map_err(self.failure())
    }

    /// A survey changes nothing, so what it wants kept waits for a run.
    pub(crate) fn write_with_lease(&mut self, name: &'static str, paths: Vec<PathBuf>) {
        self.unwritten.push((name, paths));
    }

    fn lock_file(&self) -> Result<File, Error> {
        let path = self.lease_file();
        let open = || {
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(&path)
        };
        open()
            .or_else(|_| {
                ensure_folder(&self.folder)?;
                if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                    remove_tree(&path)?;
                }
                open()
            })
            .map_err(self.failure())
    }

    fn failure(&self) -> impl FnOnce(io::Error) -> Error {
        |source| Error::State {
            path: self.folder.clone(),
            source,
        }
    }
}
