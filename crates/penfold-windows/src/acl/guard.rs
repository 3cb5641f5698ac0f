//! Keeping a run's edits in force for as long as it lasts.
//!
//! An ACE guards an object, not a name. When the host replaces or removes a protected path, the new
//! object inherits the root's entry and no guard, so a thread watches the names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use penfold_policy::{FileId, Guarantees, Level, Origin, Policy};

use super::editor::AclEditor;
use super::placeholder::{self, Occupant, Placeholders};
use super::tripwire::Tripwire;
use super::{progress, remembered, target};
use crate::error::Error;
use crate::plan::{Ace, Edit, Node, Role};
use crate::sys::{Event, FolderWatch, Object};

/// How often names are looked at where no notification tells of a change.
const POLL: Duration = Duration::from_millis(500);

const NO_ROOM: &str = "the disk was too full for placeholders, so the command could create a protected name that was absent";

/// The edits of one run, in force until this is lowered or dropped.
pub(crate) struct Guards {
    pub tripwire: Arc<Tripwire>,
    stop: Arc<Event>,
    watcher: Option<JoinHandle<Vec<String>>>,
    /// Whether a protected name had no placeholder at the start.
    lacked_room: bool,
}

struct Watcher {
    placeholders: Placeholders,
    names: Vec<Name>,
    /// Absent names that may have no placeholder, since one would change what git does.
    forbidden: Vec<PathBuf>,
    tripwire: Arc<Tripwire>,
    notices: Vec<String>,
}

/// One name that is guarded or pinned.
struct Name {
    edit: Edit,
    /// The object that bore it when it was last guarded.
    id: Option<FileId>,
    held: Option<Object>,
    /// Whether git runs code from it. Such a folder is held like a placeholder: the user's own right
    /// on its parent would otherwise let a command move it aside and plant another.
    is_git_folder: bool,
    /// Whether the disk was too full for its placeholder, which is tried again at each look.
    lacks_room: bool,
}

impl Guards {
    /// Applies the edits, puts up the placeholders and starts to watch. `foreground` allows a progress bar.
    pub fn raise(policy: &Policy, edits: &[Edit], foreground: bool) -> Result<Self, Error> {
        let editor = AclEditor::new(&policy.store.store());
        let own = edits.iter().filter(|edit| edit.role != Role::Other);
        remembered::add_marked(
            &policy.store,
            &editor.journal.lock()?,
            own.map(|edit| &*edit.path),
        )?;
        let applied = editor.apply(edits, &mut progress::bar(foreground))?;

        let watched = edits
            .iter()
            .zip(applied.objects)
            .filter(|(edit, _)| edit.role != Role::Root && edit.id.is_none())
            .map(|(edit, object)| Name::new(policy, edit, object));
        let mut watcher = Watcher {
            placeholders: Placeholders {
                editor,
                store: policy.store.clone(),
            },
            names: watched.collect::<Result<_, _>>()?,
            forbidden: policy.absent_commondirs.clone(),
            tripwire: Arc::new(Tripwire::new()),
            notices: applied.notices,
        };
        guard_all(&mut watcher.names, &watcher.placeholders)?;
        let unguarded = watcher.names.iter().filter(|name| name.lacks_room);
        let unguarded: Vec<_> = unguarded
            .map(|name| name.edit.path.display().to_string())
            .collect();
        if !unguarded.is_empty() {
            watcher
                .notices
                .push(format!("{NO_ROOM}; check {}", unguarded.join(", ")));
        }

        let failed = Error::system("watch the protected paths");
        let stop = Arc::new(Event::new().map_err(&failed)?);
        let (watches, flag) = (watcher.watches(), Arc::clone(&stop));
        let tripwire = Arc::clone(&watcher.tripwire);
        let thread = thread::Builder::new().spawn(move || watcher.run(&flag, watches));
        Ok(Self {
            tripwire,
            stop,
            watcher: Some(thread.map_err(failed)?),
            lacked_room: !unguarded.is_empty(),
        })
    }

    /// Adds the gap that a full disk has left, if it has.
    pub fn correct(&self, guarantees: &mut Guarantees) {
        if self.lacked_room {
            let gaps = guarantees.protect.gap().into_iter().chain([NO_ROOM]);
            guarantees.protect = Level::with_gaps(gaps);
        }
    }

    /// Ends the watch and removes the placeholders that no other run needs. Returns notices.
    pub fn lower(&mut self) -> Vec<String> {
        let watcher = self.watcher.take().filter(|_| self.stop.raise().is_ok());
        watcher
            .and_then(|thread| thread.join().ok())
            .unwrap_or_default()
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        self.lower();
    }
}

impl Watcher {
    fn watches(&self) -> Vec<FolderWatch> {
        let guards = self
            .names
            .iter()
            .filter(|name| name.edit.role != Role::Pin && name.edit.aces.iter().any(Ace::is_deny));
        let folders: BTreeSet<&Path> = (guards.map(|name| &name.edit.path).chain(&self.forbidden))
            .filter_map(|path| path.parent())
            .collect();
        let watches = folders
            .into_iter()
            .filter_map(|folder| FolderWatch::new(folder).ok());
        watches.take(FolderWatch::MOST).collect()
    }

    fn run(mut self, stop: &Event, mut watches: Vec<FolderWatch>) -> Vec<String> {
        loop {
            match stop.wait_with(&watches, POLL) {
                Ok(true) => break,
                Ok(false) => self.renew(),
                // A watched folder has been removed.
                Err(_) => watches.clear(),
            }
        }
        // A folder that is still open is not gone, and would keep the placeholder around it.
        drop(watches);
        self.release();
        std::mem::take(&mut self.notices)
    }

    fn renew(&mut self) {
        let unplaced = self.names.iter().filter(|name| name.lacks_room);
        let mut unguarded = unplaced.map(|name| &name.edit.path).chain(&self.forbidden);
        let has_appeared =
            |path: &&PathBuf| path.symlink_metadata().is_ok() && !placeholder::is_at(path);
        if let Some(path) = unguarded.find(has_appeared)
            && self.tripwire.trip()
        {
            self.notices.push(format!(
                "the run was ended, because the protected name {} appeared",
                path.display()
            ));
        }
        // Contents come before their folders, which a placeholder may have to make.
        for name in self
            .names
            .iter_mut()
            .rev()
            .filter(|name| name.has_changed())
        {
            if let Err(error) = guard_all(slice::from_mut(name), &self.placeholders) {
                let notice = format!(
                    "{} was replaced during the run and left unguarded for a time: {error}",
                    name.edit.path.display()
                );
                if !self.notices.contains(&notice) {
                    self.notices.push(notice);
                }
            }
        }
    }

    fn release(&mut self) {
        self.names.clear();
        if let Err(error) = self.placeholders.remove_unused() {
            self.notices
                .push(format!("a placeholder stays until the next run: {error}"));
        }
    }
}

/// A launch that fails leaves no placeholder either.
impl Drop for Watcher {
    fn drop(&mut self) {
        if !self.names.is_empty() {
            self.release();
        }
    }
}

impl Name {
    fn new(policy: &Policy, edit: &Edit, guarded: Option<Object>) -> Result<Self, Error> {
        let origin = policy.rule_for(&edit.path).map(|rule| rule.origin);
        Ok(Self {
            edit: edit.clone(),
            id: id_of(guarded, &edit.path)?,
            held: None,
            is_git_folder: edit.role == Role::Guard
                && matches!(origin, Some(Origin::GitFolder | Origin::GitControl)),
            lacks_room: false,
        })
    }

    fn has_changed(&self) -> bool {
        self.lacks_room || (self.held.is_none() && self.current_id() != self.id)
    }

    fn current_id(&self) -> Option<FileId> {
        match &self.held {
            Some(held) => held.id().ok(),
            None => Object::inspect(&self.edit.path).ok()?.id().ok(),
        }
    }

    fn guard(
        &mut self,
        occupant: Option<Occupant>,
        placeholders: &Placeholders,
    ) -> Result<(), Error> {
        let path = &self.edit.path;
        self.lacks_room = matches!(occupant, Some(Occupant::NoRoom));
        match occupant {
            Some(Occupant::NewPlaceholder(held)) => {
                self.held = Some(held);
                return Ok(());
            }
            Some(Occupant::OldPlaceholder(held)) => self.held = held,
            Some(Occupant::UsersOwn | Occupant::NoRoom) | None => {}
        }
        let is_a_folder = || Object::inspect(path).is_ok_and(|found| found.facts().is_folder);
        if self.held.is_none() && self.is_git_folder && is_a_folder() {
            self.held = target::open(path, Object::hold)?;
            if let Some(held) = self
                .held
                .as_ref()
                .filter(|_| self.edit.placeholder.is_none())
            {
                placeholders.adopt(path, held)?;
            }
        }
        if self.current_id() != self.id {
            let applied = placeholders
                .editor
                .apply(slice::from_ref(&self.edit), &mut |_, _| Ok(()))?;
            self.id = id_of(applied.objects.into_iter().flatten().next(), path)?;
        }
        Ok(())
    }
}

/// The placeholders come first, since they may have to make folders that are among the names.
fn guard_all(names: &mut [Name], placeholders: &Placeholders) -> Result<(), Error> {
    let edits = names.iter().map(|name| &name.edit);
    let wanted: Vec<_> = edits.filter(|edit| edit.placeholder.is_some()).collect();
    let mut occupants = placeholders.hold(&wanted)?.into_iter();
    for name in names {
        let occupant = name.edit.placeholder.and_then(|_| occupants.next());
        name.guard(occupant, placeholders)?;
    }
    Ok(())
}

fn id_of(object: Option<Object>, path: &Path) -> Result<Option<FileId>, Error> {
    object.map(|object| target::id(&object, path)).transpose()
}
