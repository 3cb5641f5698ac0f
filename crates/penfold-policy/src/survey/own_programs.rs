//! Penfold's executables, where they lie in a writable root.

use std::env;
use std::path::PathBuf;

use super::{Surveyor, Wish};
use crate::{Action, Origin, os, paths};

impl Surveyor {
    /// A run that replaced one would have the next run unconfined, or elevated. Their whole folder
    /// is protected, since Windows loads a DLL from there in preference to its own.
    pub(super) fn guard_own_programs(&mut self) {
        let running = (!os::OWN_PROGRAMS.is_empty()).then(env::current_exe);
        let Some(mut running) = running.and_then(|path| self.locator.locate(&path.ok()?).ok())
        else {
            return;
        };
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
