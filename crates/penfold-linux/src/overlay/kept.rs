//! A workspace's kept layers on disk.
//!
//! A run holds a shared lock on each layer that it has mounted, and only unlocked layers are merged.
//! The lock on the whole is never held for work that grows with the number of a run's files.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use penfold_core::state::{ensure_folder, file};

use super::areas::Areas;
use super::catalog::{Catalog, Entries, Entry, EntryKind};
use super::folder::Folder;
use super::host_state::HostFiles;
use super::merge::Merge;
use super::sort::{Changes, Sorter, Writer};
use super::trash::Trash;

/// The version of the format, as the name of its folder.
const FORMAT: &str = "v2";
const CATALOG: &str = "catalog.json";
const LAYERS: &str = "kept";
const WITHDRAWN: &str = "withdrawn";
pub const TRASH: &str = "trash";
/// The two parts of a layer.
pub const OVER: &str = "over";
pub const UNDER: &str = "under";
/// Where a layer is put together.
const DRAFT: &str = "draft";

/// Layers pile up only while runs overlap without a pause. The kernel allows 500.
const MOST_LAYERS: usize = 100;

pub struct Kept {
    pub path: PathBuf,
    pub root: Folder,
    pub trash: Trash,
    pub boot: String,
}

/// Holds flock(2) on a folder. It unlocks on purpose, since a forked child shares the lock.
pub struct Locked(pub Folder);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing unlocks too.
        let _ = self.0.file().unlock();
    }
}

impl Kept {
    pub fn open(cache_layers: &Path) -> io::Result<Self> {
        let path = cache_layers.join(FORMAT);
        let root = Folder::at(&path).or_else(|_| {
            ensure_folder(cache_layers)?;
            ensure_folder(&path)?;
            Folder::at(&path)
        })?;
        // See random(4).
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Ok(Self {
            trash: Trash(root.make(TRASH)?),
            boot: boot.trim().to_owned(),
            path,
            root,
        })
    }

    pub fn part_of_layer(&self, layer: u64, part: &str) -> PathBuf {
        self.path.join(format!("{LAYERS}/{layer}/{part}"))
    }

    /// Drops what has gone stale, and locks the layers for a run.
    pub fn check_out(&self) -> io::Result<(Catalog, Vec<Locked>)> {
        if self.root.stat(CATALOG.as_ref()).is_none() {
            return Ok(Default::default());
        }
        let (_turn, mut catalog) = self.take_turn()?;
        let mut host = HostFiles::default();
        if self.withdraw(&mut catalog, |path, entry| {
            entry.is_outdated(path, &mut host)
        })? {
            // On a full disk the next run finds them outdated again.
            let _ = self.save(&catalog);
        }
        let locks = (catalog
            .layers
            .iter()
            .filter_map(|layer| self.layer(*layer).ok()))
        .map(|layer| layer.file().lock_shared().map(|()| Locked(layer)));
        let locks = locks.collect::<io::Result<_>>()?;
        Ok((catalog, locks))
    }

    /// Sorts the upper folder of this name into a new layer. `seen` is what its run was shown.
    pub fn keep(
        &self,
        (folder, name): (&Folder, &str),
        writer: Writer,
        seen: &Entries,
        areas: &Areas,
    ) -> io::Result<()> {
        // Once it has moved, no later run can take a half sorted folder for an upper one.
        self.trash.discard(folder, DRAFT)?;
        let draft = folder.make(DRAFT)?;
        folder.rename(name.as_ref(), &draft, UNDER.as_ref())?;
        let sorter = Sorter::new(writer, seen, &self.trash);
        let kept = (sorter.sort(draft.open(UNDER)?, draft.make(OVER)?, areas))
            .and_then(|changes| self.commit(folder, &draft, changes));
        self.trash.discard(folder, DRAFT).and(kept)
    }

    fn commit(&self, folder: &Folder, draft: &Folder, changes: Changes) -> io::Result<()> {
        let (_turn, mut catalog) = self.take_turn()?;
        let mut removed = changes.removed;
        // A folder that was made anew covers the old one, which a live run may still be using.
        for added in changes
            .added
            .iter()
            .filter(|it| it.kind == EntryKind::Folder)
        {
            removed.remove(&added.path);
        }
        self.withdraw(&mut catalog, |path, _| removed.contains(path))?;
        if catalog.layers.len() >= MOST_LAYERS {
            self.save(&catalog)?;
            return Err(io::Error::other(
                "too many runs have overlapped without a pause",
            ));
        }
        let (layer, over) = (catalog.next_layer, draft.open(OVER)?);
        for added in changes.added {
            let current = catalog.entries.get(&added.path).map(|entry| entry.layer);
            if added.base.is_some_and(|base| current != Some(base)) {
                // Another run has changed that folder meanwhile, and the two must not mix.
                take_out(&over, &added.path, added.kind, &self.trash)?;
            } else {
                let (kind, host) = (added.kind, added.host);
                catalog
                    .entries
                    .insert(added.path, Entry { kind, host, layer });
            }
        }
        let emptied = [OVER, UNDER].map(|part| draft.remove_if_empty(part.as_ref()));
        if emptied != [true; 2] {
            let (layers, name) = (self.root.make(LAYERS)?, layer.to_string());
            self.trash.discard(&layers, &name)?;
            folder.rename(DRAFT.as_ref(), &layers, name.as_ref())?;
            catalog.layers.push(layer);
            catalog.next_layer += 1;
        } else if removed.is_empty() {
            return Ok(());
        }
        self.save(&catalog)?;
        if changes.is_cut_short {
            return Err(io::Error::other(
                "some were past the limit on separate folders and files",
            ));
        }
        Ok(())
    }

    /// Notes that the layers before `synced` are on the disk, and merges layers until the deadline.
    pub fn tidy(&self, synced: u64, deadline: Instant) -> io::Result<()> {
        let (_turn, mut catalog) = self.take_turn()?;
        catalog.first_unsynced = catalog.first_unsynced.max(synced.min(catalog.next_layer));
        let unused = |layer: u64| {
            let folder = self.layer(layer).ok()?;
            folder.file().try_lock().is_ok().then_some(Locked(folder))
        };
        if catalog.has_withdrawn && catalog.layers.iter().all(|layer| unused(*layer).is_some()) {
            self.trash.discard(&self.root, WITHDRAWN)?;
            catalog.has_withdrawn = false;
        }
        let merge = Merge {
            trash: &self.trash,
            deadline,
        };
        for index in (1..catalog.layers.len()).rev() {
            let [older, newer] = [catalog.layers[index - 1], catalog.layers[index]];
            let is_alike = catalog.is_synced(older) == catalog.is_synced(newer);
            let Some((from, to)) = unused(newer).zip(unused(older)).filter(|_| is_alike) else {
                continue;
            };
            match merge.folders(&from.0, &to.0, 0) {
                Ok(()) => self
                    .trash
                    .discard(&self.root.open(LAYERS)?, newer.to_string())?,
                Err(_) => break,
            }
            catalog.layers.remove(index);
        }
        self.save(&catalog)
    }

    pub fn catalog(&self) -> io::Result<Catalog> {
        Ok(self.take_turn()?.1)
    }

    /// Locks the whole, and reads the catalog. What a crash may have damaged is dropped.
    fn take_turn(&self) -> io::Result<(Locked, Catalog)> {
        let turn = Locked(self.root.open(".")?);
        turn.0.file().lock()?;
        let read = match fs::read(self.path.join(CATALOG)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => serde_json::from_slice::<Catalog>(&other?).ok(),
        };
        let Some(mut catalog) = read else {
            self.trash.discard(&self.root, LAYERS)?;
            let boot = self.boot.clone();
            return Ok((
                turn,
                Catalog {
                    boot,
                    ..Catalog::default()
                },
            ));
        };
        if catalog.boot != self.boot {
            let first = catalog.first_unsynced;
            self.withdraw(&mut catalog, |_, entry| entry.layer >= first)?;
            for layer in catalog.layers.extract_if(.., |layer| *layer >= first) {
                self.trash
                    .discard(&self.root.make(LAYERS)?, layer.to_string())?;
            }
            catalog.boot.clone_from(&self.boot);
            // On a full disk the next run does this again.
            let _ = self.save(&catalog);
        }
        let count = catalog.layers.len();
        (catalog.layers).retain(|layer| self.part_of_layer(*layer, "").exists());
        catalog.has_withdrawn |= catalog.layers.len() < count;
        Ok((turn, catalog))
    }

    /// Takes entries out of every layer, and returns whether there were any. A run that has one
    /// open goes on using it, so it is set aside and not yet removed.
    fn withdraw(
        &self,
        catalog: &mut Catalog,
        mut is_chosen: impl FnMut(&Path, &Entry) -> bool,
    ) -> io::Result<bool> {
        let chosen = catalog
            .entries
            .extract_if(.., |path, entry| is_chosen(path, entry));
        let chosen: Vec<_> = chosen.collect();
        if chosen.is_empty() {
            return Ok(false);
        }
        catalog.has_withdrawn = true;
        let aside = Trash(self.root.make(WITHDRAWN)?);
        let overs = catalog.layers.iter().rev();
        for over in overs.filter_map(|layer| Folder::at(&self.part_of_layer(*layer, OVER)).ok()) {
            for (path, entry) in &chosen {
                take_out(&over, path, entry.kind, &aside)?;
            }
        }
        Ok(true)
    }

    fn layer(&self, layer: u64) -> io::Result<Folder> {
        Folder::at(&self.part_of_layer(layer, ""))
    }

    fn save(&self, catalog: &Catalog) -> io::Result<()> {
        file::write(&self.path.join(CATALOG), &serde_json::to_vec(catalog)?)
    }
}

/// For a run with no overlay. A full disk may be why, and the trash may be what fills it.
pub fn empty_trash(cache_layers: &Path, deadline: Instant) {
    if let Ok(trash) = Folder::at(&cache_layers.join(FORMAT).join(TRASH)) {
        Trash(trash).empty(&|| Instant::now() > deadline);
    }
}

/// Discards an entry, and the folders that were there only to lead to it.
fn take_out(folder: &Folder, path: &Path, kind: EntryKind, trash: &Trash) -> io::Result<()> {
    let mut rest = path.strip_prefix("/").unwrap_or(path).iter();
    let name: &OsStr = rest.next().unwrap_or_default();
    if rest.clone().next().is_none() {
        return (kind.members(name.as_ref())).try_for_each(|member| trash.discard(folder, member));
    }
    if let Ok(inner) = folder.open(name) {
        take_out(&inner, rest.as_path(), kind, trash)?;
        folder.remove_if_empty(name);
    }
    Ok(())
}
