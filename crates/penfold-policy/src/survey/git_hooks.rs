//! The hook folders and included files that git's config names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git::{CONTROLS, Repository};
use super::git_config::GitConfig;
use super::git_memory::GitMemory;
use super::{Surveyor, Wish};
use crate::{Action, Error, Object, Origin, Placeholder, os};

const GLOBAL_CONFIGS: [&str; 5] = [
    "$GIT_CONFIG_SYSTEM",
    "$GIT_CONFIG_GLOBAL",
    "$XDG_CONFIG_HOME/git/config",
    "~/.config/git/config",
    "~/.gitconfig",
];

/// Git's own limit on nested includes.
const MOST_INCLUDES: usize = 10;

impl Surveyor {
    /// Returns the relative hook folders, which apply to every repository.
    pub(super) fn protect_global_config(&mut self) -> Vec<PathBuf> {
        let templates = [os::SYSTEM_GIT_CONFIGS, &GLOBAL_CONFIGS].concat();
        let files: Vec<PathBuf> = self.survey.host.expand_all(&templates).collect();
        files
            .iter()
            .for_each(|file| self.protect_if_linked(file, Origin::GitControl));
        let mut hooks = self.protect_includes(files);
        for folder in hooks.extract_if(.., |path| path.is_absolute() || path.starts_with("~")) {
            self.protect_named_by_git(None, &folder, Placeholder::Folder);
        }
        hooks
    }

    pub(super) fn protect_hooks_and_includes(
        &mut self,
        repository: &Repository,
        global_hooks: &[PathBuf],
        memory: &mut GitMemory,
    ) -> Result<(), Error> {
        let (common, first_wish) = (&repository.common.path, self.survey.wishes.len());
        for (name, placeholder) in &CONTROLS[..2] {
            let found = self.locator.locate(&common.join(name))?;
            if !found.links.is_empty() {
                self.restrict(found, Action::Protect, Origin::GitControl, *placeholder);
            }
        }
        self.protect_targets_of_links_in(&common.join("hooks"), Origin::GitControl, |_| true);
        let files = vec![
            common.join("config"),
            repository.gitdir.path.join("config.worktree"),
        ];
        for folder in self.protect_includes(files).iter().chain(global_hooks) {
            self.protect_named_by_git(Some(&repository.worktree), folder, Placeholder::Folder);
        }
        let config = self.locator.locate(&common.join("config"))?;
        let named = &self.survey.wishes[first_wish..];
        let is_locked = |wish: &Wish| wish.object == Object::Folder && os::is_locked(&wish.path);
        let is_complete = config.object == Object::File && !named.iter().any(is_locked);
        let paths = named.iter().map(|wish| wish.path.clone());
        memory.note_config(&repository.worktree, paths, is_complete);
        Ok(())
    }

    /// Protects what the files include, and returns the hook folders that any of them names.
    fn protect_includes(&mut self, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
        let (mut hooks, mut seen) = (Vec::new(), BTreeSet::new());
        for _ in 0..=MOST_INCLUDES {
            for file in std::mem::take(&mut files) {
                let config = self.read_git_config(&file);
                hooks.extend(config.hooks);
                for include in config.includes {
                    let included =
                        self.protect_named_by_git(file.parent(), &include, Placeholder::File(""));
                    files.extend(
                        included
                            .filter(|(_, real)| seen.insert(real.clone()))
                            .map(|(path, _)| path),
                    );
                }
            }
        }
        hooks
    }

    /// Returns the path as git spells it, and with its links resolved.
    fn protect_named_by_git(
        &mut self,
        base: Option<&Path>,
        named: &Path,
        placeholder: Placeholder,
    ) -> Option<(PathBuf, PathBuf)> {
        let path = self.survey.host.absolute_from(base, named).ok()?;
        let found = self.follow(Some(path.clone()))?;
        let real = found.path.clone();
        if found.object == Object::Folder {
            self.protect_targets_of_links_in(&real, Origin::GitControl, |_| true);
        }
        self.restrict(
            found,
            Action::Protect,
            Origin::GitControl,
            Some(placeholder),
        );
        Some((path, real))
    }

    /// Git refuses a file that it cannot parse, so such a file makes it run nothing.
    pub(super) fn read_git_config(&mut self, path: &Path) -> GitConfig {
        GitConfig::read(path).unwrap_or_else(|error| {
            if path.is_file() {
                self.survey.notices.push(format!(
                    "cannot read {}: {error}; hooks and submodules that it names are not protected",
                    path.display()
                ));
            }
            GitConfig::default()
        })
    }
}
