//! Repositories: finding them, and protecting their git folders or opening those for commits.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Surveyor;
use super::git_config::{GitConfig, read_pointer};
use super::git_memory::GitMemory;
use super::nested::{Findings, Hints};
use crate::{Action, Error, GitDir, GitDirKind, Located, Object, Origin, Placeholder, os, paths};

/// How many folders deep a submodule's name may lead below `modules`.
const DEEPEST_MODULE: usize = 32;

const SUBFOLDER_HINTS: &str = "subfolders";

const EMPTY_FILE: Option<Placeholder> = Some(Placeholder::File(""));
/// What makes git run code, in a repository's own git folder.
pub(super) const CONTROLS: [(&str, Option<Placeholder>); 5] = [
    ("hooks", Some(Placeholder::Folder)),
    ("config", EMPTY_FILE),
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
        let above = roots
            .iter()
            .chain([&workspace])
            .flat_map(|root| root.ancestors().skip(1));
        let mut above: BTreeSet<&Path> = above.collect();
        above.retain(|up| is_worktree(up));
        let enclosing = workspace.ancestors().skip(1).find(|up| above.contains(up));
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
        let earlier_submodules = self.earlier_submodules();
        let mut memory = GitMemory::with_submodules(&earlier_submodules);
        pending.extend(self.guard_submodules(earlier_submodules.clone(), roots, &mut memory));

        let own = enclosing.filter(|_| !is_worktree(&workspace));
        let own = self
            .open_repository(own.unwrap_or(&workspace))
            .ok()
            .flatten();
        let own_gitdir = own.map(|own| own.gitdir.path);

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
            let points_back = self.points_back(&repository, roots);
            if git_write && !points_back {
                self.survey.notices.push(format!(
                    "--git-write leaves {} read-only: it does not point back to {}; if it is yours, add it with --write",
                    repository.common.path.display(),
                    worktree.display()
                ));
            }
            if git_write && points_back {
                self.open_for_commits(&repository, &git_folders, own_gitdir.as_deref())?;
            } else {
                self.protect_name(&dot_git, Origin::GitFolder, reserved)?;
                for folder in [&repository.gitdir, &repository.common] {
                    self.restrict(
                        folder.clone(),
                        Action::Protect,
                        Origin::GitFolder,
                        Some(Placeholder::Folder).filter(|_| folder.path != dot_git),
                    );
                }
            }
            self.protect_hooks_and_includes(&repository, &global_hooks, &mut memory)?;
            let submodules = self.name_submodules(&repository, &git_folders);
            pending.extend(self.guard_submodules(submodules, roots, &mut memory));
            pending.extend(self.linked_worktrees(&git_folders, roots));
            self.survey.repositories.push(worktree);
            let common = repository.common.path;
            if points_back {
                self.survey.git_folders.push(common);
            } else if is_git_folder(&common) && common.join("objects").is_dir() {
                // A run can point at any folder, and must not have it recommended.
                self.survey.foreign_git_folders.push(common);
            }
        }
        // A nearer `.git`, which a run can plant, does not stop these from running their hooks.
        for worktree in above.into_iter().filter(|up| !seen.contains(*up)) {
            if let Some(repository) = self.open_repository(worktree)? {
                self.protect_hooks_and_includes(&repository, &global_hooks, &mut memory)?;
            }
        }
        // Where it finds no sound `.git`, git takes a folder that has this for a repository.
        let head = workspace.join("HEAD");
        if (git_write || !self.survey.repositories.contains(&workspace))
            && head.symlink_metadata().is_err()
        {
            self.survey.unreserved.push(head);
        }
        self.settle_git_memory(memory, &earlier_submodules);
        Ok(())
    }

    fn find_nested(&mut self, roots: &[PathBuf]) -> Vec<PathBuf> {
        let mut hints = Hints::from_iter(
            self.survey
                .store
                .read_list(SUBFOLDER_HINTS)
                .unwrap_or_default(),
        );
        let mut findings = Findings::default();
        roots
            .iter()
            .for_each(|root| findings.search_below(root, &hints));
        if !findings.hints.is_subset(&hints) {
            hints.extend(findings.hints);
            let hints = hints.into_iter().filter(|hint| hint.is_dir()).collect();
            self.survey.store.write_with_lease(SUBFOLDER_HINTS, hints);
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
    fn points_back(&mut self, repository: &Repository, roots: &[PathBuf]) -> bool {
        let Repository {
            worktree,
            dot_git,
            gitdir,
            common,
        } = repository;
        let is_inside = |path: &Path| roots.iter().any(|root| paths::contains(root, path));
        let points_back = if gitdir.path == common.path {
            gitdir.path == worktree.join(".git") || is_inside(&gitdir.path) || {
                let config = GitConfig::read(&gitdir.path.join("config")).unwrap_or_default();
                let named = self.follow(config.worktree.map(|named| gitdir.path.join(named)));
                named.is_some_and(|named| named.path == *worktree)
            }
        } else {
            let named = self.follow(read_pointer(&gitdir.path.join("gitdir"), ""));
            gitdir.path.parent() == Some(&common.path.join("worktrees"))
                && dot_git.links.is_empty()
                && named.is_some_and(|named| named.path == dot_git.path)
        };
        points_back && is_git_folder(&common.path)
    }

    fn open_for_commits(
        &mut self,
        repository: &Repository,
        git_folders: &[PathBuf],
        own_gitdir: Option<&Path>,
    ) -> Result<(), Error> {
        let is_guarded = |folder: &Path| {
            kind_of(folder) != GitDirKind::Worktree
                || own_gitdir.is_some_and(|own| own.starts_with(folder))
        };
        for found in [&repository.dot_git, &repository.gitdir, &repository.common] {
            for link in &found.links {
                self.pin_link(link.clone(), Origin::GitControl);
            }
        }
        // Git must be able to move and remove the other submodules and worktrees.
        let gitdir = repository.gitdir.path.as_path();
        let stays = kind_of(gitdir) == GitDirKind::Main || own_gitdir == Some(gitdir);
        if repository.dot_git.object == Object::File && stays {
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
            let (kind, is_guarded) = (kind_of(folder), is_guarded(folder));
            let worktree = self.worktree_of(folder, kind);
            self.survey.open_git_dirs.push(GitDir {
                path: folder.clone(),
                kind,
                worktree: worktree.or_else(|| {
                    (*folder == repository.gitdir.path).then(|| repository.worktree.clone())
                }),
                is_guarded,
            });
            // A linked worktree takes its hooks and config from the common folder.
            let shared = if kind == GitDirKind::Worktree { 2 } else { 0 };
            for (name, placeholder) in CONTROLS[shared..].iter().filter(|_| is_guarded) {
                let found = self.locator.locate(&folder.join(name))?;
                if found.object != Object::Absent || placeholder.is_some() {
                    self.restrict(found, Action::Protect, Origin::GitControl, *placeholder);
                } else if *name == "commondir" {
                    self.survey.absent_commondirs.push(found.path.clone());
                    self.survey.unreserved.push(found.path);
                }
            }
        }
        Ok(())
    }

    fn worktree_of(&mut self, folder: &Path, kind: GitDirKind) -> Option<PathBuf> {
        let named = match kind {
            GitDirKind::Worktree => read_pointer(&folder.join("gitdir"), "")?.with_file_name(""),
            _ => match GitConfig::read(&folder.join("config")).ok()?.worktree {
                Some(named) => folder.join(named),
                None => folder
                    .parent()
                    .filter(|_| folder.ends_with(".git"))?
                    .to_owned(),
            },
        };
        Some(self.follow(Some(named))?.path)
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
}

/// A run cannot remove a submodule's `config`, and so cannot pass it off as a linked worktree.
fn kind_of(folder: &Path) -> GitDirKind {
    let mut above = folder.ancestors().skip(1);
    if folder.parent().is_some_and(|up| up.ends_with("worktrees"))
        && !folder.join("config").is_file()
    {
        GitDirKind::Worktree
    } else if above.any(|up| up.ends_with("modules") && up.parent().is_some_and(is_git_folder)) {
        GitDirKind::Submodule
    } else {
        GitDirKind::Main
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
