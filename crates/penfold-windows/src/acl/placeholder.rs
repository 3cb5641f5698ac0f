//! Folders and small files in the place of absent protected paths, since an ACE needs an object.
//!
//! A placeholder bears an entry that says it is penfold's. Each run that relies on it keeps it open
//! without sharing deletion, so only the last of them can remove it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use penfold_policy::{Placeholder, WorkspaceStore, paths};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_OPEN_REPARSE_POINT;

use super::journal::Turn;
use super::marking::{self, Marker};
use super::{remembered, target};
use crate::error::Error;
use crate::plan::{Ace, Dacl, Edit, Node, Sid, rights};
use crate::sys::Object;

const MARK: Ace = Ace::deny(Sid::PLACEHOLDER, rights::DELETE);
/// Names placeholders from before they are made until they bear the mark.
const UNFINISHED: &str = "unfinished-stand-in";
/// `git clean -fd` and `git stash -u` fail on an empty folder that they cannot remove, and leave
/// alone one that holds an ignored file. This one ignores only itself.
const IGNORE_FILE: (&str, &str) = (
    ".gitignore",
    "# Penfold removes this when the run ends.\n/.gitignore\n",
);

/// The placeholders of one workspace.
#[derive(Debug)]
pub(crate) struct Placeholders {
    pub marker: Marker,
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
}

/// A protected path that needs an object.
pub(crate) struct Wanted<'a> {
    pub edit: &'a Edit,
    pub kind: Placeholder,
    pub is_seen_by_git: bool,
}

/// One turn at making placeholders. Each is named on the disk before it is made.
struct Maker<'a> {
    store: &'a WorkspaceStore,
    turn: &'a Turn,
    unfinished: Vec<PathBuf>,
}

impl Placeholders {
    /// Holds the placeholder for each path, which is made if the path is absent.
    pub fn hold(&self, wanted: &[Wanted<'_>]) -> Result<Vec<Occupant>, Error> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let turn = self.marker.journal.wait_for_turn()?;
        self.claim_unfinished(&turn)?;
        let paths = wanted.iter().map(|one| &*one.edit.path);
        let found = paths.clone().map(|path| self.occupant(&turn, path));
        let found: Vec<_> = found.collect::<Result<_, _>>()?;

        let mut maker = Maker {
            store: &self.store,
            turn: &turn,
            unfinished: Vec::new(),
        };
        let absent = paths.zip(&found).filter(|(_, found)| found.is_none());
        maker.announce(absent.map(|(path, _)| path))?;
        let makes_any = !maker.unfinished.is_empty();
        let occupy = |(one, found): (&Wanted<'_>, Option<Occupant>)| match found {
            Some(occupant) => Ok(occupant),
            None => (self.marker.note(&turn, one.edit, true)).and_then(|()| maker.fill(one)),
        };
        let occupants = wanted
            .iter()
            .zip(found)
            .map(occupy)
            .collect::<Result<_, _>>()?;
        if makes_any {
            self.finish(&turn)?;
        }
        Ok(occupants)
    }

    fn occupant(&self, turn: &Turn, path: &Path) -> Result<Option<Occupant>, Error> {
        Ok(match target::open(path, Object::inspect)? {
            Some(found) if is_marked(&found) => {
                remembered::PLACEHOLDERS.add(&self.store, turn, [path])?;
                Some(Occupant::OldPlaceholder(target::open(path, Object::hold)?))
            }
            Some(_) => Some(Occupant::UsersOwn),
            None => None,
        })
    }

    /// Has this workspace's runs remove what they hold, if it is the placeholder of another workspace.
    pub fn adopt(&self, path: &Path, held: &Object) -> Result<(), Error> {
        if !is_marked(held) {
            return Ok(());
        }
        remembered::PLACEHOLDERS.add(&self.store, &self.marker.journal.wait_for_turn()?, [path])
    }

    /// Whether a placeholder is at a path.
    pub fn is_at(path: &Path) -> bool {
        matches!(target::open(path, Object::inspect), Ok(Some(found)) if is_marked(&found))
    }

    /// Marks what a run had made when it was killed.
    fn claim_unfinished(&self, turn: &Turn) -> Result<(), Error> {
        let unfinished = self.store.read_list(UNFINISHED)?;
        if unfinished.is_empty() {
            return Ok(());
        }
        for path in &unfinished {
            if let Ok(Some(object)) = target::open(path, Object::edit) {
                marking::change(&object, path, |dacl| dacl.with(&[MARK]))?;
            }
        }
        self.finish(turn)
    }

    fn finish(&self, _turn: &Turn) -> Result<(), Error> {
        let file = self.store.folder().join(UNFINISHED);
        fs::remove_file(&file).map_err(Error::file("remove", &file))
    }

    /// Removes each placeholder of the workspace that no run holds, whichever run made it.
    pub fn remove_unused(&self) -> Result<(), Error> {
        let listed = remembered::PLACEHOLDERS.read(&self.store)?;
        if listed.is_empty() {
            return Ok(());
        }
        let turn = self.marker.journal.wait_for_turn()?;
        self.claim_unfinished(&turn)?;
        let mut in_use: Vec<&PathBuf> = Vec::new();
        for path in listed.iter().rev() {
            if in_use.iter().any(|below| paths::contains(path, below)) || !remove(path)? {
                in_use.push(path);
            }
        }
        Ok(())
    }
}

impl Maker<'_> {
    /// One write names all that a run is about to make.
    fn announce<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>) -> Result<(), Error> {
        let is_new = |path: &&Path| !self.unfinished.iter().any(|known| known == path);
        let new: Vec<&Path> = paths.into_iter().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        remembered::PLACEHOLDERS.add(self.store, self.turn, new.iter().copied())?;
        self.unfinished.extend(new.into_iter().map(Path::to_owned));
        Ok(penfold_core::state::write_list(
            self.store,
            UNFINISHED,
            &self.unfinished,
        )?)
    }

    fn fill(&mut self, wanted: &Wanted<'_>) -> Result<Occupant, Error> {
        let Some(made) = self.make(wanted.edit, wanted.kind)? else {
            return Ok(Occupant::UsersOwn);
        };
        if wanted.kind == Placeholder::Folder && wanted.is_seen_by_git {
            let (path, (name, contents)) = (&wanted.edit.path, IGNORE_FILE);
            create_file(&path.join(name), contents)
                .map_err(Error::file("fill the placeholder", path))?;
        }
        Ok(Occupant::NewPlaceholder(made))
    }

    /// Returns the placeholder, held, unless somebody else made the path first.
    fn make(&mut self, edit: &Edit, kind: Placeholder) -> Result<Option<Object>, Error> {
        let path = &edit.path;
        let _folder = self.hold_folder_of(edit)?;
        self.announce([path.as_path()])?;
        let made = match kind {
            Placeholder::Folder => fs::create_dir(path),
            Placeholder::File(contents) => create_file(path, contents),
        };
        match made {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.unfinished.retain(|named| named != path);
                penfold_core::state::write_list(self.store, UNFINISHED, &self.unfinished)?;
                return Ok(None);
            }
            other => other.map_err(Error::file("make a placeholder at", path))?,
        }
        let object = target::open(path, Object::hold_and_edit)?;
        let object = object.ok_or_else(|| Error::Replaced(path.clone()))?;
        let aces = edit.aces_for(kind == Placeholder::Folder);
        marking::change(&object, path, |dacl| dacl.with(&aces).with(&[MARK]))?;
        Ok(Some(object))
    }

    /// Held, the folder cannot be swapped for a junction that would lead a placeholder elsewhere.
    fn hold_folder_of(&mut self, edit: &Edit) -> Result<Object, Error> {
        let folder = edit.path.parent().unwrap_or(&edit.path);
        let mut held = target::open(folder, Object::hold)?;
        if held.is_none() && folder != edit.path {
            self.make(
                &Edit::new(folder, edit.role, Vec::new()),
                Placeholder::Folder,
            )?;
            held = target::open(folder, Object::hold)?;
        }
        held.filter(|held| held.facts().has_children())
            .ok_or_else(|| Error::Replaced(folder.to_owned()))
    }
}

/// Returns false if the placeholder must stay for now: a run holds it, or a virus scanner does. One
/// that has been filled is the user's from now on.
fn remove(path: &Path) -> Result<bool, Error> {
    if !Placeholders::is_at(path) {
        return Ok(true);
    }
    let Ok(Some(claimed)) = target::open(path, Object::claim) else {
        return Ok(false);
    };
    let Ok(is_removed) = remove_unless_filled(path, claimed.facts().is_folder) else {
        return Ok(false);
    };
    if !is_removed {
        let unmarked = |dacl: &Dacl| {
            let mut dacl = dacl.clone();
            dacl.aces.retain(|ace| *ace != MARK);
            dacl
        };
        marking::change(&claimed, path, unmarked)?;
    }
    Ok(true)
}

fn remove_unless_filled(path: &Path, is_folder: bool) -> io::Result<bool> {
    if !is_folder {
        return remove_file_holding(path, &["", "./\n"]);
    }
    let (name, contents) = IGNORE_FILE;
    let is_deleted = match remove_file_holding(&path.join(name), &[contents]) {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        other => other?,
    };
    // A deleted file can keep its name for as long as a scanner has it open.
    let is_going = || {
        let entries = Object::list(path).and_then(|folder| folder.entries());
        is_deleted && entries.is_ok_and(|all| all.iter().all(|entry| entry.as_ref() == name))
    };
    match fs::remove_dir(path) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && !is_going() => Ok(false),
        removed => removed.map(|()| true),
    }
}

fn is_marked(object: &Object) -> bool {
    object
        .dacl()
        .is_ok_and(|dacl| dacl.is_some_and(|dacl| dacl.holds(&[MARK])))
}

fn create_file(path: &Path, contents: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(contents.as_bytes())
}

fn remove_file_holding(path: &Path, choices: &[&str]) -> io::Result<bool> {
    let mut options = File::options();
    options
        .read(true)
        .custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    let longest = choices.iter().map(|contents| contents.len()).max();
    let mut found = Vec::new();
    let limit = longest.unwrap_or(0) as u64 + 1;
    options.open(path)?.take(limit).read_to_end(&mut found)?;
    if !choices.iter().any(|contents| found == contents.as_bytes()) {
        return Ok(false);
    }
    fs::remove_file(path).map(|()| true)
}
