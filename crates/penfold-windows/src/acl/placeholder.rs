//! How Windows marks and holds a placeholder, which an absent protected path needs to bear an ACE.
//!
//! A placeholder bears an entry that says it is penfold's. Each run that relies on it keeps it open
//! without `FILE_SHARE_DELETE` (see `CreateFileW`), so only the last of them can remove it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use penfold_core::StatusItem;
use penfold_core::placeholder::{self, Removal};
use penfold_core::state::{file, remove_tree, unless_disk_full, write_list};
use penfold_policy::{Placeholder, WorkspaceStore};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_OPEN_REPARSE_POINT;

use super::editor::{self, AclEditor};
use super::journal::JournalLock;
use super::target;
use crate::error::Error;
use crate::plan::{Ace, Dacl, Edit, Node, Sid, rights};
use crate::sys::Object;

const MARK: Ace = Ace::deny(Sid::PLACEHOLDER, rights::DELETE);
/// The list that names placeholders from before they are made until they bear the mark.
const UNFINISHED: &str = "unfinished-stand-in";
/// What release 0.1.0 put into a placeholder folder in a repository.
const OLD_IGNORE_FILE: (&str, &str) = (
    ".gitignore",
    "# Penfold removes this when the run ends.\n/.gitignore\n",
);

/// The placeholders of one workspace.
#[derive(Debug)]
pub(crate) struct Placeholders {
    pub editor: AclEditor,
    pub store: WorkspaceStore,
}

/// What is in the place of a protected path.
pub(crate) enum Occupant {
    /// A placeholder that this run has made and holds. It bears its edit.
    NewPlaceholder(Object),
    /// That of another run, which this one now holds too, unless the user has just removed it.
    OldPlaceholder(Option<Object>),
    /// The user's own file or folder.
    UsersOwn,
    /// Nothing, since the disk is full.
    NoRoom,
}

impl Placeholders {
    /// Holds the placeholder of each edit, which is made if the path is absent.
    pub fn hold(&self, edits: &[&Edit]) -> Result<Vec<Occupant>, Error> {
        if edits.is_empty() {
            return Ok(Vec::new());
        }
        let lock = self.editor.journal.lock()?;
        self.claim_unfinished(&lock)?;
        let found = edits.iter().map(|edit| self.occupant(&lock, &edit.path));
        let found: Vec<_> = found.collect::<Result<_, _>>()?;

        let absent = edits
            .iter()
            .zip(&found)
            .filter(|(_, found)| found.is_none());
        let absent = absent.flat_map(|(edit, _)| placeholder::with_absent_parents(&edit.path));
        let mut unfinished: Vec<PathBuf> = absent.map(Path::to_owned).collect();
        if unfinished.is_empty() {
            return Ok(found.into_iter().flatten().collect());
        }
        placeholder::record(&self.store, unfinished.iter().map(PathBuf::as_path))?;
        unless_disk_full(write_list(&self.store, UNFINISHED, &unfinished))?;
        let occupy = |(edit, found): (&&Edit, Option<Occupant>)| match found {
            Some(occupant) => Ok(occupant),
            None => {
                let noted = self.editor.note(&lock, edit, true);
                match noted.and_then(|()| self.make(edit, &mut unfinished)) {
                    Err(Error::File { source, .. }) if file::is_disk_full(&source) => {
                        Ok(Occupant::NoRoom)
                    }
                    made => made,
                }
            }
        };
        let occupants = edits
            .iter()
            .zip(found)
            .map(occupy)
            .collect::<Result<_, _>>()?;
        self.finish(&lock)?;
        Ok(occupants)
    }

    fn occupant(&self, _lock: &JournalLock, path: &Path) -> Result<Option<Occupant>, Error> {
        Ok(match target::open(path, Object::inspect)? {
            Some(found) if is_marked(&found) => {
                placeholder::record(&self.store, [path])?;
                Some(Occupant::OldPlaceholder(target::open(path, Object::hold)?))
            }
            Some(_) => Some(Occupant::UsersOwn),
            None => None,
        })
    }

    /// Makes an edit's placeholder, and those of the absent folders that lead to it.
    fn make(&self, edit: &Edit, unfinished: &mut Vec<PathBuf>) -> Result<Occupant, Error> {
        let mut occupant = Occupant::UsersOwn;
        for path in placeholder::with_absent_parents(&edit.path) {
            let own = Some(edit).filter(|edit| edit.path == path);
            let kind = own
                .and_then(|edit| edit.placeholder)
                .unwrap_or(Placeholder::Folder);
            let aces = own.map(|edit| edit.aces_for(kind == Placeholder::Folder));
            occupant = match make_one(path, kind, &aces.unwrap_or_default())? {
                Some(made) => Occupant::NewPlaceholder(made),
                None => {
                    unfinished.retain(|named| named != path);
                    unless_disk_full(write_list(&self.store, UNFINISHED, unfinished))?;
                    Occupant::UsersOwn
                }
            };
        }
        Ok(occupant)
    }

    /// Has this workspace's runs remove what they hold, if it is the placeholder of another workspace.
    pub fn adopt(&self, path: &Path, held: &Object) -> Result<(), Error> {
        if !is_marked(held) {
            return Ok(());
        }
        let _lock = self.editor.journal.lock()?;
        Ok(placeholder::record(&self.store, [path])?)
    }

    /// Whether a placeholder is at a path, and no run holds it or one inside it.
    pub fn is_abandoned(path: &Path) -> bool {
        let mut inside = path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        is_at(path)
            && matches!(target::open(path, Object::claim), Ok(Some(_)))
            && inside.all(|below| !is_at(&below) || Self::is_abandoned(&below))
    }

    /// Marks what a run had made when it was killed.
    fn claim_unfinished(&self, lock: &JournalLock) -> Result<(), Error> {
        let unfinished = self.store.read_list(UNFINISHED)?;
        if unfinished.is_empty() {
            return Ok(());
        }
        for path in &unfinished {
            if let Ok(Some(object)) = target::open(path, Object::edit) {
                editor::change(&object, path, |dacl| dacl.with(&[MARK]))?;
            }
        }
        self.finish(lock)
    }

    fn finish(&self, _lock: &JournalLock) -> Result<(), Error> {
        let list = self.store.folder().join(UNFINISHED);
        remove_tree(&list).map_err(Error::file("remove", &list))
    }

    /// Removes each placeholder of the workspace that no run holds, whichever run made it.
    pub fn remove_unused(&self) -> Result<Vec<StatusItem>, Error> {
        if placeholder::recorded(&self.store)?.is_empty() {
            return Ok(Vec::new());
        }
        let lock = self.editor.journal.lock()?;
        self.claim_unfinished(&lock)?;
        placeholder::remove_unused(&self.store, remove)
    }
}

/// Returns the placeholder, held, unless somebody else made the path first.
fn make_one(path: &Path, kind: Placeholder, aces: &[Ace]) -> Result<Option<Object>, Error> {
    // Held, the folder cannot be swapped for a junction that would lead the placeholder elsewhere.
    let folder = path.parent().unwrap_or(path);
    let held = target::open(folder, Object::hold)?.filter(|held| held.facts().has_children());
    let _folder = held.ok_or_else(|| Error::Replaced(folder.to_owned()))?;
    let made = match kind {
        Placeholder::Folder => fs::create_dir(path),
        Placeholder::File(contents) => {
            File::create_new(path).and_then(|mut file| file.write_all(contents.as_bytes()))
        }
    };
    match made {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
        other => other.map_err(Error::file("make a placeholder at", path))?,
    }
    let object = target::open(path, Object::hold_and_edit)?;
    let object = object.ok_or_else(|| Error::Replaced(path.to_owned()))?;
    editor::change(&object, path, |dacl| dacl.with(aces).with(&[MARK]))?;
    Ok(Some(object))
}

/// A virus scanner that has it open keeps it in use too.
fn remove(path: &Path) -> Result<Removal, Error> {
    if !is_at(path) {
        return Ok(Removal::NotAPlaceholder);
    }
    let Ok(Some(claimed)) = target::open(path, Object::claim) else {
        return Ok(Removal::InUse);
    };
    let unmarked = |dacl: &Dacl| {
        let mut dacl = dacl.clone();
        dacl.aces.retain(|ace| *ace != MARK);
        dacl
    };
    match remove_unless_filled(path, claimed.facts().is_folder) {
        Ok(true) => Ok(Removal::Removed),
        Ok(false) => editor::change(&claimed, path, unmarked).map(|()| Removal::NotAPlaceholder),
        Err(_) => Ok(Removal::InUse),
    }
}

fn remove_unless_filled(path: &Path, is_folder: bool) -> io::Result<bool> {
    if !is_folder {
        return remove_file_if(path, placeholder::is_unfilled);
    }
    let (name, contents) = OLD_IGNORE_FILE;
    match fs::remove_dir(path) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
        removed => return removed.map(|()| true),
    }
    match remove_file_if(&path.join(name), |found| found == contents.as_bytes()) {
        // What is left may be only the deleted name, which stays while a scanner has the file open.
        // The next try tells.
        Ok(true) => fs::remove_dir(path).map(|()| true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        other => other,
    }
}

pub(super) fn is_at(path: &Path) -> bool {
    matches!(target::open(path, Object::inspect), Ok(Some(found)) if is_marked(&found))
}

fn is_marked(object: &Object) -> bool {
    object
        .dacl()
        .is_ok_and(|dacl| dacl.is_some_and(|dacl| dacl.holds(&[MARK])))
}

fn remove_file_if(path: &Path, is_ours: impl Fn(&[u8]) -> bool) -> io::Result<bool> {
    const LONGER_THAN_OURS: u64 = 256;
    let mut options = File::options();
    options
        .read(true)
        .custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    let mut found = Vec::new();
    options
        .open(path)?
        .take(LONGER_THAN_OURS)
        .read_to_end(&mut found)?;
    if !is_ours(&found) {
        return Ok(false);
    }
    fs::remove_file(path).map(|()| true)
}
