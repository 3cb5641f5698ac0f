//! Submodules and linked worktrees, at any depth, checked out or not.

use std::path::{Path, PathBuf};

use super::Surveyor;
use super::git::Repository;
use super::git_config::read_pointer;
use super::git_memory::GitMemory;
use crate::{Action, Located, Object, Origin, os, paths};

impl Surveyor {
    /// The folders of a repository's submodules. `.gitmodules` is writable, so the git folders are
    /// asked as well.
    pub(super) fn name_submodules(
        &mut self,
        repository: &Repository,
        git_folders: &[PathBuf],
    ) -> Vec<PathBuf> {
        let listed = self
            .read_git_config(&repository.worktree.join(".gitmodules"))
            .submodules;
        let mut named: Vec<PathBuf> = listed
            .iter()
            .map(|path| repository.worktree.join(path))
            .collect();
        for folder in git_folders.iter().skip(1) {
            named.extend(
                self.read_git_config(&folder.join("config"))
                    .worktree
                    .map(|path| folder.join(path)),
            );
        }
        named
    }

    /// The linked worktrees that lie in a root.
    pub(super) fn linked_worktrees(
        &mut self,
        git_folders: &[PathBuf],
        roots: &[PathBuf],
    ) -> Vec<PathBuf> {
        let pointers = git_folders
            .iter()
            .skip(1)
            .map(|folder| read_pointer(&folder.join("gitdir"), ""));
        let mut worktrees = Vec::new();
        for dot_git in pointers.flatten() {
            let live = self
                .follow(Some(dot_git.clone()))
                .filter(|it| it.object == Object::File);
            let place = live.and_then(|it| Some(it.path.parent()?.to_owned()));
            self.survey.linked_worktrees.extend(place);
            match self.follow_into(roots, dot_git.with_file_name("")) {
                Some(found) if found.is_locked_away() => {
                    self.restrict(found, Action::Protect, Origin::GitFolder, None)
                }
                Some(found) if may_be_checked_out(&found.path) => worktrees.push(found.path),
                _ => {}
            }
        }
        worktrees
    }

    /// Returns those that are checked out. The host's `git status` would obey a repository planted
    /// in the place of another, so an empty folder is protected, and any other place is watched.
    pub(super) fn guard_submodules(
        &mut self,
        named: Vec<PathBuf>,
        roots: &[PathBuf],
        memory: &mut GitMemory,
    ) -> Vec<PathBuf> {
        let mut worktrees = Vec::new();
        for path in named {
            let Some(found) = self.follow_into(roots, path) else {
                continue;
            };
            memory.note_submodule(&found.path);
            let is_empty =
                || found.object == Object::Folder && os::entries(&found.path).next().is_none();
            // A checkout or a merge may have to fill or remove the folder.
            if found.is_locked_away() || (!self.survey.git_write() && is_empty()) {
                self.restrict(found, Action::Protect, Origin::GitFolder, None);
            } else if may_be_checked_out(&found.path) {
                worktrees.push(found.path);
            } else {
                self.survey.unreserved.push(found.path.join(".git"));
            }
        }
        worktrees
    }

    fn follow_into(&mut self, roots: &[PathBuf], path: PathBuf) -> Option<Located> {
        let found = self.follow(Some(path))?;
        roots
            .iter()
            .any(|root| paths::contains(root, &found.path))
            .then_some(found)
    }
}

fn may_be_checked_out(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok() || os::is_locked(folder)
}
