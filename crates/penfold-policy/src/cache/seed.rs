//! Copying into the workspace's caches what a moved tool would otherwise miss.
//!
//! Earlier and concurrent commands control that folder. Every write goes through a handle that no
//! link leads out of, to a new file, and every source is one that the command may read anyway.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};

use super::{Cache, cargo, npmrc};
use crate::locate::Locator;
use crate::{Access, Error, Object, Policy, os};

/// Holds one file, whose name stands for the state of all that a cache was seeded from.
const STAMP_FOLDER: &str = ".penfold-seeded";

impl Policy {
    /// Prepares the caches of the tools that are moved. When nothing has changed, this only looks
    /// at a few files. The store must be leased. A run can go on after a failure.
    pub fn seed_caches(&self, overlaid: &[&Path]) -> Result<(), Error> {
        let mut seeder = Seeder {
            policy: self,
            folder: self.store.caches(),
            locator: Locator::default(),
            handle: None,
        };
        let mut moved = self.caches.iter().filter(|cache| !cache.stays(overlaid));
        let result = seeder.npmrc();
        result
            .and_then(|()| moved.try_for_each(|cache| seeder.cache(cache)))
            .map_err(|source| Error::Seed {
                path: seeder.folder,
                source,
            })
    }
}

/// A short name that changes with its input. It guards nothing.
pub(super) fn fingerprint(input: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

pub(super) struct Seeder<'a> {
    pub policy: &'a Policy,
    folder: PathBuf,
    locator: Locator<'static>,
    handle: Option<Dir>,
}

impl Seeder<'_> {
    fn npmrc(&mut self) -> io::Result<()> {
        let Some(contents) = &self.policy.npmrc else {
            return Ok(());
        };
        let name = npmrc::copy_name(contents);
        if self.has(&name) {
            return Ok(());
        }
        self.write(&name, contents.as_bytes())
    }

    fn cache(&mut self, cache: &Cache) -> io::Result<()> {
        let copied = cache.wiring().copied;
        let Some(users) = cache.users.as_deref().filter(|_| !copied.is_empty()) else {
            return Ok(());
        };
        let (own, is_cargo) = (Path::new(cache.name), cache.name == cargo::NAME);
        let is_wanted = !(is_cargo && cargo::reads_config_anyway(self.policy, users));
        let settings: Vec<PathBuf> = copied
            .iter()
            .filter(|_| is_wanted)
            .flat_map(|name| files_below(&users.join(name)))
            .collect();
        let lock_files = is_cargo.then(|| cargo::lock_files(self.policy));
        let lock_files = lock_files.unwrap_or_default();

        let activity = cache.signs_of_activity().filter(|_| !lock_files.is_empty());
        let sources = settings.iter().chain(&lock_files).cloned().chain(activity);
        let states: Vec<_> = sources.map(|path| self.state(&path)).collect();
        let stamp = own.join(STAMP_FOLDER).join(fingerprint(states));
        if self.has(&stamp) {
            return Ok(());
        }
        for name in copied.iter().chain(&[STAMP_FOLDER]) {
            self.remove(&own.join(name))?;
        }
        let packages = cargo::packages(self, users, &lock_files);
        for file in settings.iter().chain(&packages) {
            self.copy(file, &own.join(file.strip_prefix(users).unwrap_or(file)))?;
        }
        self.write(&stamp, io::empty())
    }

    /// The file that a path leads to, if the command may read it.
    pub fn readable(&mut self, path: &Path) -> Option<(PathBuf, Access)> {
        let found = self.locator.locate(path).ok()?;
        let access = self.policy.access(&found.path);
        (found.object == Object::File && access != Access::None).then_some((found.path, access))
    }

    fn state(&mut self, path: &Path) -> Option<(PathBuf, u64, Option<SystemTime>)> {
        let (path, _) = self.readable(path)?;
        let found = path.symlink_metadata().ok()?;
        Some((path, found.len(), found.modified().ok()))
    }

    fn has(&self, name: &Path) -> bool {
        self.folder.join(name).symlink_metadata().is_ok()
    }

    /// Copies one of the user's files, unless the workspace's is as new.
    fn copy(&mut self, source: &Path, name: &Path) -> io::Result<()> {
        // A running command could swap a writable source for a link to a hidden one.
        let Some((source, Access::Read)) = self.readable(source) else {
            return Ok(());
        };
        let Ok(file) = os::open_without_waiting(&source) else {
            return Ok(());
        };
        let (theirs, ours) = (file.metadata()?, self.handle()?.symlink_metadata(name));
        let changed = theirs.modified()?;
        let is_as_new = ours.is_ok_and(|ours| {
            ours.is_file() && ours.modified().is_ok_and(|time| time.into_std() > changed)
        });
        if is_as_new || !theirs.is_file() {
            return Ok(());
        }
        self.write(name, file)
    }

    fn write(&mut self, name: &Path, mut contents: impl Read) -> io::Result<()> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let folder = name.parent().unwrap_or(name);
        self.make_folders(folder)?;
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let unique = fingerprint((process::id(), number, SystemTime::now()));
        let draft = Path::new(&unique);
        let handle = self.handle()?;
        let mut file = handle.open_with(draft, OpenOptions::new().write(true).create_new(true))?;
        let written = io::copy(&mut contents, &mut file);
        drop(file);
        let placed = written.and_then(|_| {
            handle.rename(draft, handle, name).or_else(|_| {
                remove(handle, name)?;
                handle.rename(draft, handle, name)
            })
        });
        placed.inspect_err(|_| drop(handle.remove_file(draft)))
    }

    /// Leaves real folders all the way, in place of any link or file.
    fn make_folders(&mut self, folder: &Path) -> io::Result<()> {
        let handle = self.handle()?;
        let mut path = PathBuf::new();
        for part in folder {
            path.push(part);
            match handle.symlink_metadata(&path) {
                Ok(found) if found.is_dir() => continue,
                Ok(_) => remove(handle, &path)?,
                Err(_) => {}
            }
            // This tolerates another run's making it first.
            handle.create_dir_all(&path)?;
        }
        Ok(())
    }

    fn remove(&mut self, name: &Path) -> io::Result<()> {
        self.make_folders(name.parent().unwrap_or(name))?;
        remove(self.handle()?, name)
    }

    fn handle(&mut self) -> io::Result<&Dir> {
        let handle = match self.handle.take() {
            Some(handle) => handle,
            None => Dir::open_ambient_dir(&self.folder, ambient_authority())?,
        };
        Ok(self.handle.insert(handle))
    }
}

fn remove(handle: &Dir, name: &Path) -> io::Result<()> {
    let removed = handle
        .remove_file(name)
        .or_else(|_| handle.remove_dir_all(name));
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// The path itself, or all that lies below it if it is a folder. No link is entered.
pub(super) fn files_below(path: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop() {
        match path.symlink_metadata().as_ref().map(Metadata::is_dir) {
            Ok(true) => pending.extend(entries(&path)),
            Ok(false) => files.push(path),
            Err(_) => {}
        }
    }
    files
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
