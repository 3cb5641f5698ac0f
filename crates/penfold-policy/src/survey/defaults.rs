//! The default rules: penfold's own folders, credential stores and protected names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Surveyor, Wish};
use crate::{Action, Error, Object, Origin, Placeholder, data, os, paths, roots};

impl Surveyor {
    pub(super) fn guard_own_folders(&mut self) -> Result<(), Error> {
        let host = &self.survey.host;
        let folders = host
            .expand_all(os::CONFIG_FOLDERS)
            .map(|f| (f, Action::Protect));
        let state = host
            .expand_all(os::STATE_FOLDERS)
            .map(|f| (f, Action::Hide));
        let mut own: Vec<_> = folders.chain(state).collect();
        own.push((host.config_file(), Action::Protect));
        for (path, action) in own {
            let mut found = self.locator.locate(&path)?;
            self.survey.own_paths.push(found.path.clone());
            if found.path == self.store.folder() {
                found.object = Object::Folder;
            }
            let placeholder = match path.extension() {
                Some(_) => Placeholder::File(""),
                None => Placeholder::Folder,
            };
            self.restrict(found, action, Origin::Penfold, Some(placeholder));
        }
        // A launch makes these, and replaces anything else that it finds in their place.
        for path in [self.survey.store.temp(), self.survey.store.caches()] {
            self.survey.wishes.push(Wish {
                path,
                object: Object::Folder,
                id: None,
                action: Action::Write,
                origin: Origin::Penfold,
                placeholder: None,
            });
        }
        Ok(())
    }

    pub(super) fn protect_roots(&mut self) -> Result<(), Error> {
        for wish in self
            .survey
            .wishes
            .iter()
            .filter(|wish| wish.is_asked_root())
        {
            roots::check(&self.survey, &wish.path)?;
        }
        let is_root = |wish: &&Wish| wish.is_asked_root() && wish.object == Object::Folder;
        let roots = self.survey.wishes.iter().filter(is_root);
        let mut roots: Vec<PathBuf> = roots.map(|wish| wish.path.clone()).collect();
        roots.sort_by(|a, b| paths::compare(a, b));
        roots.dedup();

        if let Some(root) = roots.iter().find(|root| os::is_locked(root)) {
            return Err(Error::BadPath {
                role: "a writable root",
                path: root.clone(),
                problem: "it cannot be listed, so what is in it cannot be protected; mend its permissions",
            });
        }

        let workspace = self.survey.workspace.clone();
        // Scaffolding tools insist on an empty folder.
        let has_entries = workspace
            .read_dir()
            .is_ok_and(|mut all| all.next().is_some());
        for root in &roots {
            for name in data::PROTECTED.iter().filter(|name| **name != ".git") {
                let reserved = *root == workspace && has_entries && self.is_reserved(name);
                self.protect_name(&root.join(name), Origin::ProtectedName, reserved)?;
            }
        }
        let settings: Vec<PathBuf> = self.survey.host.expand_all(data::AGENTS_SETTINGS).collect();
        for file in settings {
            self.protect_if_linked(&file, Origin::ProtectedName);
        }
        self.protect_repositories(&roots, has_entries)
    }

    fn is_reserved(&mut self, name: &str) -> bool {
        let is_in_home = |this: &mut Self| {
            let found = this.locate_template(&format!("~/{name}"));
            found.is_some_and(|found| found.object == Object::Folder)
        };
        data::RESERVED.contains(&name)
            || (data::RESERVED_IF_IN_HOME.contains(&name) && is_in_home(self))
    }

    pub(super) fn protect_name(
        &mut self,
        path: &Path,
        origin: Origin,
        reserved: bool,
    ) -> Result<(), Error> {
        let found = self.locator.locate(path)?;
        let is_link = !found.links.is_empty();
        if found.object == Object::Absent && !is_link && !reserved && found.obstacle.is_none() {
            self.survey.unreserved.push(found.path);
        } else {
            let placeholder = (reserved || is_link).then_some(Placeholder::Folder);
            if found.object == Object::Folder && origin == Origin::ProtectedName {
                let is_obeyed =
                    |name: &OsStr| data::SETTINGS_NAMES.iter().any(|known| name == *known);
                self.protect_targets_of_links_in(&found.path, origin, is_obeyed);
            }
            self.restrict(found, Action::Protect, origin, placeholder);
        }
        Ok(())
    }
}
