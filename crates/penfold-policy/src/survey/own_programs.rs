//! Penfold's executables, where they lie in a writable root.

use std::env;
use std::path::PathBuf;

use super::{Surveyor, Wish};
use crate::{Action, Located, Origin, os, paths};

impl Surveyor {
    /// A run that replaced one would have the next run unconfined, or elevated.
    pub(super) fn guard_own_programs(&mut self) {
        let running = env::current_exe().ok();
        let Some(running) = running.and_then(|path| self.locator.locate(&path).ok()) else {
            return;
        };
        if cfg!(windows) {
            self.guard_folder_of(running);
        } else if os::OWN_PROGRAMS
            .iter()
            .any(|name| running.path.ends_with(name))
        {
            self.restrict(running, Action::Protect, Origin::ProtectedName, None);
        }
    }

    /// Windows loads a DLL from a program's folder in preference to its own.
    fn guard_folder_of(&mut self, mut running: Located) {
        running.path.pop();
        let Ok(mut folder) = self.locator.locate(&running.path) else {
            return;
        };
        folder.links = running.links;
        let programs = os::OWN_PROGRAMS.iter().map(|name| folder.path.join(name));
        let programs: Vec<PathBuf> = programs.collect();
        let roots = || self.survey.wishes.iter().filter(|it| it.is_asked_root());
        let reaches_them = |root: &Wish| {
            let mut paths = programs.iter().chain(&folder.links);
            paths.any(|path| paths::contains(&root.path, path))
        };
        // A program that only embeds the library is workspace code like any other.
        if !roots().any(reaches_them) || !programs.iter().any(|program| program.is_file()) {
            return;
        }
        // A root is not made read-only behind its user's back. A launch refuses it.
        let is_a_root = roots().any(|root| paths::same(&root.path, &folder.path));
        self.survey.own_paths.push(folder.path.clone());
        self.survey.own_paths.extend(programs);
        if !is_a_root {
            self.restrict(folder, Action::Protect, Origin::Penfold, None);
        }
    }
}
