//! Repositories: finding them, and protecting their git folders or opening those for commits.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Surveyor;
use super::git_config::{GitConfig, read_pointer};
use super::nested::{Findings, Hints};
use crate::{Action, Error, Located, Object, Origin, StandIn, os, paths};

/// How many folders deep a submodule's name may lead below `modules`.
const DEEPEST_MODULE: usize = 32;

const EMPTY_FILE: Option<StandIn> = Some(StandIn::File(""));
/// What makes git run code, in a repository's own git folder. Git reads `.` and `./` alike, but
/// libgit2 takes only the second as relative.
pub(super) const CONTROLS: [(&str, Option<StandIn>); 4] = [
    ("hooks", Some(StandIn::Folder)),
    ("config", EMPTY_FILE),
    ("config.worktree", EMPTY_FILE),
    ("commondir", Some(StandIn::File("./\n"))),
];
/// The same, in the git folder of a linked worktree.
const WORKTREE_CONTROLS: [(&str, Option<StandIn>); 3] = [
    ("config.worktree", EMPTY_FILE),
    ("commondir", None),
    ("gitdir", None),
];

pub(super) struct Repository {
    pub worktree: PathBuf,
    dot_git: Located,
    pub gitdir: Located,
    /// Differs from `gitdir` in a linked worktree.
    pub common: Located,
}

impl Surveyor {
    pub(super) fn protect_repositories(
        &mut self,
        roots: &[PathBuf],
        has_entries: bool,
    ) -> Result<(), Error> {
        let workspace = self.survey.workspace.clone();
        let enclosing = workspace.ancestors().skip(1).find(|up| is_worktree(up));
        let git_write = self.survey.git_write();
        let reserved = has_entries && enclosing.is_none() && !git_write;

        let mut pending = self.find_nested(roots);
        pending.extend(roots.iter().cloned());
        pending.extend(
            enclosing
                .filter(|_| !is_worktree(&workspace))
                .map(Path::to_owned),
        );
        let global_hooks = self.protect_global_config();

        let mut seen = BTreeSet::new();
        while let Some(worktree) = pending.pop() {
            if !seen.insert(worktree.clone()) {
                continue;
            }
            let (dot_git, reserved) = (worktree.join(".git"), reserved && worktree == workspace);
            if self.protect_if_locked(&worktree) || self.protect_if_locked(&dot_git) {
                continue;
            }
            let Some(repository) = self.open_repository(&worktree)? else {
                if worktree == workspace && enclosing.is_none() {
                    self.survey.git_folders.push(dot_git.clone());
                }
                if git_write && !dot_git.is_file() {
                    self.survey.unreserved.push(dot_git);
                } else {
                    self.protect_name(&dot_git, Origin::GitFolder, reserved)?;
                }
                continue;
            };
            let git_folders = self.git_folders_below(&repository.common.path);
            if git_write && self.may_open(&repository, roots) {
                self.open_for_commits(&repository, &git_folders)?;
            } else {
                self.protect_name(&dot_git, Origin::GitFolder, reserved)?;
                for folder in [&repository.gitdir, &repository.common] {
                    self.restrict(
                        folder.clone(),
                        Action::Protect,
                        Origin::GitFolder,
                        Some(StandIn::Folder).filter(|_| folder.path != dot_git),
                    );
                }
            }
            self.protect_hooks_and_includes(&repository, &global_hooks)?;
            pending.extend(self.submodules(&repository, &git_folders, roots));
            self.survey.repositories.push(worktree);
            self.survey.git_folders.push(repository.common.path);
        }
        Ok(())
    }

    fn find_nested(&mut self, roots: &[PathBuf]) -> Vec<PathBuf> {
        let mut hints: Hints = self.survey.store.subfolder_hints().into_iter().collect();
        let mut findings = Findings::default();
        roots
            .iter()
            .for_each(|root| findings.search_below(root, &hints));
        if !findings.hints.is_subset(&hints) {
            hints.extend(findings.hints);
            self.survey.store.new_hints =
                Some(hints.into_iter().filter(|hint| hint.is_dir()).collect());
        }
        findings.worktrees
    }

    fn open_repository(&mut self, worktree: &Path) -> Result<Option<Repository>, Error> {
        let dot_git = self.locator.locate(&worktree.join(".git"))?;
        let gitdir = match dot_git.object {
            Object::Folder if is_git_folder(&dot_git.path) => Some(dot_git.clone()),
            Object::File => self.follow(read_pointer(&worktree.join(".git"), "gitdir: ")),
            _ => None,
        };
        Ok(gitdir.map(|gitdir| Repository {
            worktree: worktree.to_owned(),
            common: self
                .follow(read_pointer(&gitdir.path.join("commondir"), ""))
                .unwrap_or_else(|| gitdir.clone()),
            dot_git,
            gitdir,
        }))
    }

    /// A path from a file that a run may have written. One that cannot be looked up leads nowhere.
    pub(super) fn follow(&mut self, path: Option<PathBuf>) -> Option<Located> {
        self.locator.locate(&path?).ok()
    }

    /// A run can write a pointer, but not the file outside that points back at it.
    fn may_open(&mut self, repository: &Repository, roots: &[PathBuf]) -> bool {
        let Repository {
            worktree,
            dot_git,
            gitdir,
            common,
        } = repository;
        let is_inside = |path: &Path| roots.iter().any(|root| paths::contains(root, path));
        let points_back = if gitdir.path == common.path {
            let config = GitConfig::read(&gitdir.path.join("config")).unwrap_or_default();
            let named = self.follow(config.worktree.map(|named| gitdir.path.join(named)));
            gitdir.path == worktree.join(".git")
                || is_inside(&gitdir.path)
                || named.is_some_and(|named| named.path == *worktree)
        } else {
            let named = self.follow(read_pointer(&gitdir.path.join("gitdir"), ""));
            gitdir.path.parent() == Some(&common.path.join("worktrees"))
                && dot_git.links.is_empty()
                && named.is_some_and(|named| named.path == dot_git.path)
        };
        let may_open = points_back && is_git_folder(&common.path);
        if !may_open {
            self.survey.notices.push(format!(
                "--git-write leaves {} read-only: it does not point back to {}; if it is yours, add it with --write",
                common.path.display(),
                worktree.display()
            ));
        }
        may_open
    }

    fn open_for_commits(
        &mut self,
        repository: &Repository,
        git_folders: &[PathBuf],
    ) -> Result<(), Error> {
        for found in [&repository.dot_git, &repository.gitdir, &repository.common] {
            for link in &found.links {
                self.pin_link(link.clone(), Origin::GitControl);
            }
        }
        if repository.dot_git.object == Object::File {
            self.restrict(
                repository.dot_git.clone(),
                Action::Protect,
                Origin::GitControl,
                None,
            );
        }
        self.wish(
            repository.common.clone(),
            Action::Write,
            Origin::GitWrite,
            None,
        );
        for folder in git_folders {
            let is_linked = folder.parent().is_some_and(|up| up.ends_with("worktrees"))
                && !folder.join("objects").exists();
            let controls: &[_] = if is_linked {
                &WORKTREE_CONTROLS
            } else {
                &CONTROLS
            };
            for (name, stand_in) in controls {
                let found = self.locator.locate(&folder.join(name))?;
                if found.object != Object::Absent || stand_in.is_some() {
                    self.restrict(found, Action::Protect, Origin::GitControl, *stand_in);
                }
            }
        }
        Ok(())
    }

    /// A git folder, and those of its submodules and linked worktrees.
    fn git_folders_below(&mut self, common: &Path) -> Vec<PathBuf> {
        const BULK: [&str; 7] = [
            "objects", "refs", "logs", "hooks", "info", "lfs", "rr-cache",
        ];
        let mut found = vec![common.to_owned()];
        let mut pending: Vec<_> = ["modules", "worktrees"]
            .map(|name| (common.join(name), 0))
            .into();
        pending.retain(|(folder, _)| folder.symlink_metadata().is_ok_and(|found| found.is_dir()));
        while let Some((folder, depth)) = pending.pop() {
            if depth > DEEPEST_MODULE || self.protect_if_locked(&folder) {
                continue;
            }
            // A run can make a folder on the way look like a git folder, so the search goes on.
            let is_one = depth > 0 && is_git_folder(&folder);
            let may_lead_on = |(name, is_folder): &(OsString, bool)| {
                *is_folder && !(is_one && BULK.iter().any(|bulk| name == bulk))
            };
            pending.extend(
                os::entries(&folder)
                    .filter(may_lead_on)
                    .map(|(name, _)| (folder.join(name), depth + 1)),
            );
            found.extend(is_one.then_some(folder));
        }
        found
    }

    /// `.gitmodules` is writable, so the git folders are asked as well.
    fn submodules(
        &mut self,
        repository: &Repository,
        git_folders: &[PathBuf],
        roots: &[PathBuf],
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
        let mut worktrees = Vec::new();
        for path in named {
            let is_inside =
                |found: &Located| roots.iter().any(|root| paths::contains(root, &found.path));
            let Some(found) = self.follow(Some(path)).filter(is_inside) else {
                continue;
            };
            if found.path.join(".git").symlink_metadata().is_ok() {
                worktrees.push(found.path);
            } else if found.object == Object::Folder && os::entries(&found.path).next().is_none() {
                // The host's `git status` would obey a repository planted in a submodule's place.
                self.restrict(found, Action::Protect, Origin::GitFolder, None);
            }
        }
        worktrees
    }
}

/// Under `--git-write` a run can remove `HEAD`, but not `config`.
fn is_git_folder(folder: &Path) -> bool {
    let holds = |name: &&str| {
        folder
            .join(name)
            .symlink_metadata()
            .is_ok_and(|found| !found.is_dir())
    };
    ["HEAD", "config", "commondir"].iter().any(holds)
}

fn is_worktree(folder: &Path) -> bool {
    let dot_git = folder.join(".git");
    dot_git
        .metadata()
        .is_ok_and(|found| found.is_file() || is_git_folder(&dot_git))
}
