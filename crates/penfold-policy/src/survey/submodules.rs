//! Submodules, at any depth, checked out or not.

use std::path::PathBuf;

use super::Surveyor;
use super::git::Repository;
use super::git_config::read_pointer;
use super::git_memory::GitMemory;
use crate::{Action, Located, Object, Origin, os, paths};

impl Surveyor {
    /// The folders of a repository's submodules and linked worktrees. `.gitmodules` is writable, so
    /// the git folders are asked as well.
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
            named.extend(
                read_pointer(&folder.join("gitdir"), "").map(|dot_git| dot_git.with_file_name("")),
            );
        }
        named
    }

    /// Returns those that are checked out. The host's `git status` would obey a repository planted
    /// in the place of another, so an empty folder is protected, and any other place is watched.
    pub(super) fn guard_submodules(
        &mut self,
        named: Vec<PathBuf>,
        roots: &[PathBuf],
        memory: &mut GitMemory,
    ) -> Vec<PathBuf> {
        let is_inside =
            |found: &Located| roots.iter().any(|root| paths::contains(root, &found.path));
        let mut worktrees = Vec::new();
        for path in named {
            let Some(found) = self.follow(Some(path)).filter(is_inside) else {
                continue;
            };
            memory.note_submodule(&found.path);
            let dot_git = found.path.join(".git");
            let is_empty =
                || found.object == Object::Folder && os::entries(&found.path).next().is_none();
            if found.is_locked_away() || is_empty() {
                self.restrict(found, Action::Protect, Origin::GitFolder, None);
            } else if dot_git.symlink_metadata().is_ok() || os::is_locked(&found.path) {
                worktrees.push(found.path);
            } else {
                self.survey.unreserved.push(dot_git);
            }
        }
        worktrees
    }
}
