//! Copying into the workspace's caches what a moved tool would otherwise miss.
//!
//! Earlier and concurrent commands control that folder. Every write goes through a handle that no
//! link leads out of, to a new file, and every source is one that the command may read anyway.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};

use super::locked::LockFormat;
use super::{Cache, cargo};
use crate::locate::{Locator, read_untrusted};
use crate::{Access, Error, Located, Object, Policy, os};

/// Holds one file, whose name stands for the state of all that a cache was seeded from.
const STAMP_FOLDER: &str = ".penfold-seeded";
/// The lock that lets one run seed at a time, out of the commands' reach.
const TURN: &str = "seeding";
const LOCK_LIMIT_MIB: u64 = 32;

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
        moved
            .try_for_each(|cache| seeder.cache(cache))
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

struct Seeder<'a> {
    policy: &'a Policy,
    folder: PathBuf,
    locator: Locator<'static>,
    handle: Option<Dir>,
}

impl Seeder<'_> {
    fn cache(&mut self, cache: &Cache) -> io::Result<()> {
        let Some(users) = cache.users.as_deref() else {
            return Ok(());
        };
        let is_wanted =
            cache.name != cargo::NAME || !cargo::reads_config_anyway(self.policy, users);
        let copied = cache.wiring().copied.iter().filter(|_| is_wanted);
        let settings: Vec<PathBuf> = copied
            .flat_map(|name| files_below(&users.join(name)))
            .collect();
        let format = LockFormat::of(cache.name);
        let locks = format
            .map(|format| format.find(&self.policy.cwd))
            .unwrap_or_default();
        if locks.is_empty() && cache.wiring().copied.is_empty() {
            return Ok(());
        }

        let activity = cache.signs_of_activity().filter(|_| !locks.is_empty());
        let sources = settings.iter().chain(&locks).cloned().chain(activity);
        let states: Vec<_> = sources.map(|path| self.state(&path)).collect();
        let stamps = Path::new(cache.name).join(STAMP_FOLDER);
        let stamp = stamps.join(fingerprint(states));
        if self.has(&stamp) {
            return Ok(());
        }
        let turn = File::create(self.policy.store.folder().join(TURN))?;
        turn.lock()?;
        if self.has(&stamp) {
            return Ok(());
        }
        self.remove(&stamps)?;
        self.copy_settings(cache, users, &settings)?;
        if let Some(format) = format {
            self.copy_packages(cache, users, format, &locks)?;
        }
        self.write(&stamp, io::empty())
    }

    /// A file that stays is replaced in one step, since another run may be about to read it.
    fn copy_settings(&mut self, cache: &Cache, users: &Path, files: &[PathBuf]) -> io::Result<()> {
        for name in cache.wiring().copied {
            let source = users.join(name);
            if !files.contains(&source) || self.open(&source).is_none() {
                self.remove(&place(cache, users, &source))?;
            }
        }
        for source in files {
            if let Some(file) = self.open(source) {
                self.write(&place(cache, users, source), file)?;
            }
        }
        Ok(())
    }

    fn copy_packages(
        &mut self,
        cache: &Cache,
        users: &Path,
        format: &LockFormat,
        locks: &[PathBuf],
    ) -> io::Result<()> {
        let mut sources = Vec::new();
        for lock in locks {
            let bytes = self
                .readable(lock)
                .and_then(|(lock, _)| read_untrusted(&lock.path, LOCK_LIMIT_MIB).ok());
            sources.extend((format.files)(
                &String::from_utf8_lossy(&bytes.unwrap_or_default()),
                users,
            ));
        }
        for source in sources {
            let Some(file) = self.open(&source) else {
                continue;
            };
            let (name, changed) = (place(cache, users, &source), file.metadata()?.modified()?);
            let is_as_new = self.handle()?.symlink_metadata(&name).is_ok_and(|ours| {
                ours.is_file() && ours.modified().is_ok_and(|time| time.into_std() > changed)
            });
            if !is_as_new {
                self.write(&name, file)?;
            }
        }
        Ok(())
    }

    /// What a path leads to, if the command may read it.
    fn readable(&mut self, path: &Path) -> Option<(Located, Access)> {
        let found = self.locator.locate(path).ok()?;
        let access = self.policy.access(&found.path);
        (found.object != Object::Absent && access != Access::None).then_some((found, access))
    }

    fn state(&mut self, path: &Path) -> Option<(PathBuf, u64, Option<SystemTime>)> {
        let path = self.readable(path)?.0.path;
        let found = path.symlink_metadata().ok()?;
        Some((path, found.len(), found.modified().ok()))
    }

    /// Opens a file to copy. A running command could swap a writable one for a link to a hidden one.
    fn open(&mut self, source: &Path) -> Option<File> {
        let (found, _) = self
            .readable(source)
            .filter(|(_, access)| *access == Access::Read)?;
        let file = os::open_without_waiting(&found.path).ok()?;
        file.metadata().ok()?.is_file().then_some(file)
    }

    fn has(&self, name: &Path) -> bool {
        self.folder.join(name).symlink_metadata().is_ok()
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

/// Where the copy of one of the user's files belongs, from the folder of the workspace's caches.
fn place(cache: &Cache, users: &Path, source: &Path) -> PathBuf {
    Path::new(cache.name).join(source.strip_prefix(users).unwrap_or(source))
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
