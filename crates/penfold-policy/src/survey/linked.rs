//! Hooks and settings that are links, as into a repository of dotfiles or a project's scripts.
//! A write to such a name goes where it leads.

use std::ffi::OsStr;
use std::path::Path;

use super::Surveyor;
use crate::{Action, Object, Origin, paths};

impl Surveyor {
    pub(super) fn protect_targets_of_links_in(
        &mut self,
        folder: &Path,
        origin: Origin,
        is_obeyed: impl Fn(&OsStr) -> bool,
    ) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && is_obeyed(&entry.file_name())
            {
                self.protect_if_linked(&entry.path(), origin);
            }
        }
    }

    pub(super) fn protect_if_linked(&mut self, name: &Path, origin: Origin) {
        let found = self.follow(Some(name.to_owned()));
        let Some(mut found) = found.filter(|found| !found.links.is_empty()) else {
            return;
        };
        let roots = || self.survey.wishes.iter().filter(|it| it.is_asked_root());
        // A link to a root, or above one, must not close all of that.
        if roots().any(|root| paths::contains(&found.path, &root.path)) {
            return;
        }
        // A placeholder would be in the way of a checkout that brings the file back.
        if found.object == Object::Absent
            && roots().any(|root| paths::contains(&root.path, &found.path))
        {
            self.survey.unreserved.push(found.path.clone());
        }
        if found.object != Object::Absent || found.is_locked_away() {
            found.links.retain(|link| link != name);
            self.restrict(found, Action::Protect, origin, None);
        }
    }
}
