//! The rules: what is kept of a run's upper folder.
//!
//! What belongs over the user's caches is moved out, what is not kept is discarded, and the rest
//! stays to lie under them. Folders move whole, and a store is not entered.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use penfold_policy::CacheArea;
use rustix::fs::{CWD, FileType, Stat};

use super::areas::{Areas, AreasBelow};
use super::catalog::{Entries, EntryKind, MOST_ENTRIES, SIDE_FILES, within};
use super::folder::{DEEPEST, Folder, is_sqlite};
use super::host_state::{HostFiles, HostState, Time, change_time};
use super::trash::Trash;

const WHITEOUT: FileType = FileType::CharacterDevice;

/// What wrote an upper folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// A run that began at this time, and whose command ended by itself.
    Finished(Time),
    /// One that was stopped, so any folder may be half made.
    Interrupted(Time),
    /// Many runs of version 0.1.0, which kept single files anywhere.
    OldVersion,
}

/// What sorting has put over the user's caches, and which earlier entries the run removed.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<Addition>,
    pub removed: BTreeSet<PathBuf>,
    /// Whether something was left out for the limit on entries.
    pub is_cut_short: bool,
}

pub struct Addition {
    pub path: PathBuf,
    pub kind: EntryKind,
    pub host: Vec<HostState>,
    /// For changes to a kept folder, the layer whose version of it they were made to.
    pub base: Option<u64>,
}

pub struct Sorter<'a> {
    writer: Writer,
    /// The entries that the run saw.
    seen: &'a Entries,
    trash: &'a Trash,
    host: HostFiles,
    changes: Changes,
}

/// One folder of the upper tree.
struct Level<'a> {
    upper: Folder,
    /// Where runs see it.
    path: PathBuf,
    area: CacheArea,
    below: AreasBelow<'a>,
    parent: Option<&'a Level<'a>>,
    /// Its counterpart over the user's caches, once something has gone there.
    over: OnceCell<Folder>,
}

impl Level<'_> {
    fn over(&self) -> io::Result<&Folder> {
        if let Some(over) = self.over.get() {
            return Ok(over);
        }
        let (parent, name) =
            (self.parent.zip(self.path.file_name())).ok_or(io::ErrorKind::Other)?;
        let mut over = parent.over()?.make(name)?;
        over.take_mode_of(&self.upper);
        Ok(self.over.get_or_init(|| over))
    }

    /// Whether nothing in it can lie under the user's caches.
    fn is_discarded_whole(&self) -> bool {
        self.area == CacheArea::Whole && self.below.is_empty()
    }

    fn is_database(&self, name: &OsStr) -> bool {
        is_sqlite(&self.upper, name.as_ref()) || is_sqlite(CWD, &self.path.join(name))
    }

    fn is_side_file(&self, name: &OsStr) -> bool {
        let main = |ending: &str| name.as_bytes().strip_suffix(ending.as_bytes());
        let main = SIDE_FILES.into_iter().find_map(main);
        main.is_some_and(|main| self.is_database(OsStr::from_bytes(main)))
    }
}

impl<'a> Sorter<'a> {
    pub fn new(writer: Writer, seen: &'a Entries, trash: &'a Trash) -> Self {
        Self {
            writer,
            seen,
            trash,
            host: HostFiles::default(),
            changes: Changes::default(),
        }
    }

    /// Both folders stand for `/`.
    pub fn sort(mut self, upper: Folder, over: Folder, areas: &Areas) -> io::Result<Changes> {
        self.sort_level(&Level {
            upper,
            path: "/".into(),
            area: CacheArea::Whole,
            below: areas.below_root(),
            parent: None,
            over: over.into(),
        })?;
        Ok(self.changes)
    }

    fn sort_level(&mut self, level: &Level<'_>) -> io::Result<()> {
        let entries = level.upper.entries()?.collect::<io::Result<Vec<_>>>()?;
        let is_side_file = |(name, kind): &(OsString, FileType)| {
            *kind != FileType::Directory && level.is_side_file(name)
        };
        let (side_files, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_side_file);
        let is_the_users = self.host.stat(&level.path).is_ok() || level.parent.is_none();
        let is_interrupted = matches!(self.writer, Writer::Interrupted(_));
        let keeps_loose_files =
            !is_interrupted && (!is_the_users || self.writer == Writer::OldVersion);
        // Then all its files go or all stay, and there may be very many.
        let has_one_fate = level.below.is_empty()
            && within(self.seen, &level.path).next().is_none()
            && match level.area {
                CacheArea::Whole => !keeps_loose_files,
                _ => !is_the_users && side_files.is_empty(),
            };
        for (name, kind) in others {
            if has_one_fate && kind != FileType::Directory {
                continue;
            }
            let path = level.path.join(&name);
            let (area, below) = level.below.enter(&name);
            let area = area.unwrap_or(level.area);
            if area == CacheArea::Programs {
                self.trash.discard(&level.upper, &name)?;
                continue;
            } else if kind == FileType::Directory {
                let inner = Level {
                    upper: level.upper.open(&name)?,
                    path,
                    area,
                    below,
                    parent: Some(level),
                    over: OnceCell::new(),
                };
                self.sort_folder(level, &name, &inner)?;
                continue;
            }
            let is_entry = (self.seen.get(&path)).is_some_and(|it| it.kind != EntryKind::Folder);
            if kind == WHITEOUT || !is_entry {
                self.note_removal(&path);
            }
            let is_its_side =
                |(side, _): &(OsString, _)| side.as_bytes().starts_with(name.as_bytes());
            let may_lie_under = !is_entry && !side_files.iter().any(is_its_side);
            let is_settled = match area {
                // Under the user's caches it hides only what earlier runs added.
                _ if kind == WHITEOUT => true,
                CacheArea::Store => true,
                CacheArea::Index if may_lie_under && self.host.stat(&path).is_err() => true,
                CacheArea::Index => self.keep_file(level, &name, path)?,
                _ if keeps_loose_files || (is_entry && !is_interrupted) => {
                    self.keep_file(level, &name, path)?
                }
                _ => false,
            };
            if !is_settled && !level.is_discarded_whole() {
                level.upper.remove_file(&name)?;
            }
        }
        // Left below the user's database, one of these would be taken for a part of it.
        (side_files.iter()).try_for_each(|(name, _)| self.trash.discard(&level.upper, name))
    }

    fn sort_folder(
        &mut self,
        level: &Level<'_>,
        name: &OsStr,
        inner: &Level<'_>,
    ) -> io::Result<()> {
        let is_opaque = inner.upper.is_opaque();
        if is_opaque {
            self.note_removal(&inner.path);
        }
        let is_too_deep = inner.path.iter().count() > DEEPEST;
        if inner.is_discarded_whole() || is_too_deep {
            if self.host.stat(&inner.path).is_err() {
                self.keep_folder(level, name, inner)?;
            } else if !is_opaque && !is_too_deep {
                self.sort_level(inner)?;
            }
            return self.trash.discard(&level.upper, name);
        }
        if inner.area != CacheArea::Store || !inner.below.is_empty() {
            self.sort_level(inner)?;
        }
        if inner.upper.is_partial() || (!is_opaque && self.host.stat(&inner.path).is_ok()) {
            level.upper.remove_if_empty(name);
        }
        Ok(())
    }

    /// For a folder that the user lacks.
    fn keep_folder(
        &mut self,
        level: &Level<'_>,
        name: &OsStr,
        inner: &Level<'_>,
    ) -> io::Result<()> {
        let is_partial = self.writer != Writer::OldVersion && inner.upper.is_partial();
        let base = (self.seen.get(&inner.path).map(|entry| entry.layer)).filter(|_| is_partial);
        // With no base, these are changes to a folder that the user has removed since.
        if matches!(self.writer, Writer::Interrupted(_)) || (is_partial && base.is_none()) {
            return Ok(());
        }
        let host = EntryKind::Folder.host_states(&inner.path, &mut self.host);
        if self.admit(inner.path.clone(), EntryKind::Folder, host, base) {
            if !is_partial {
                inner.upper.make_opaque()?;
            }
            level.upper.rename(name, level.over()?, name)?;
        }
        Ok(())
    }

    /// Moves a file over the user's, unless that one is newer or the same. Returns whether it did.
    fn keep_file(&mut self, level: &Level<'_>, name: &OsStr, path: PathBuf) -> io::Result<bool> {
        let ours = level.upper.stat(name).ok_or(io::ErrorKind::NotFound)?;
        let kind = if level.is_database(name) {
            EntryKind::Database
        } else {
            EntryKind::File
        };
        let members: Vec<PathBuf> = kind.members(name.as_ref()).collect();
        let is_ours = |member: &PathBuf| level.upper.kind(member.as_ref()).is_some();
        // Opening a file for writing copies it up, as a lock does and as SQLite does just to read.
        let looks = |found: &Stat| {
            (
                found.st_size,
                found.st_mtime,
                found.st_mtime_nsec,
                found.st_mode,
            )
        };
        let is_pointless = self.host.stat(&path).is_ok_and(|theirs| {
            let is_mere_copy = looks(&theirs) == looks(&ours) && !members[1..].iter().any(is_ours);
            is_mere_copy || FileType::from_raw_mode(theirs.st_mode) == FileType::Directory
        });
        let since = match self.writer {
            Writer::Finished(start) | Writer::Interrupted(start) => start,
            Writer::OldVersion => change_time(&ours),
        };
        let host = kind.host_states(&path, &mut self.host);
        let is_newer =
            |state: &_| matches!(state, HostState::Present { changed, .. } if *changed > since);
        if is_pointless || host.iter().any(is_newer) || !self.admit(path, kind, host, None) {
            return Ok(false);
        }
        let over = level.over()?;
        if kind == EntryKind::Database {
            over.expect_whiteouts()?;
        }
        for member in &members {
            if is_ours(member) {
                level.upper.rename(member.as_ref(), over, member.as_ref())?;
            } else {
                over.make_whiteout(member.as_ref())?;
            }
        }
        Ok(true)
    }

    fn admit(
        &mut self,
        path: PathBuf,
        kind: EntryKind,
        host: Vec<HostState>,
        base: Option<u64>,
    ) -> bool {
        let count = self.seen.len() + self.changes.added.len();
        let is_full = count >= MOST_ENTRIES && !self.seen.contains_key(&path);
        self.changes.is_cut_short |= is_full;
        // The catalog is text.
        let is_admitted = !is_full && path.to_str().is_some() && host[0] != HostState::Unreachable;
        if is_admitted {
            self.changes.added.push(Addition {
                path,
                kind,
                host,
                base,
            });
        }
        is_admitted
    }

    fn note_removal(&mut self, path: &Path) {
        self.changes
            .removed
            .extend(within(self.seen, path).cloned());
    }
}
