//! Protecting git folders or opening them for commits, and protecting what git would run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::draft::Draft;
use crate::survey::git::{self, Facts, GitFolder, Repository, Role, Tree, Trusted};
use crate::{Action, GitDir, GitDirKind, Object, Origin, Placeholder, Policy, limits};

const FOLDER: Option<Placeholder> = Some(Placeholder::Folder);
const EMPTY_FILE: Option<Placeholder> = Some(Placeholder::File(""));

struct Resolver<'a> {
    facts: &'a Facts,
    draft: &'a mut Draft,
    policy: &'a mut Policy,
    /// The git folder of the working tree that is or holds the workspace.
    own_gitdir: Option<&'a Path>,
    opened: BTreeSet<&'a Path>,
}

/// Reads `workspace` and `git_write` of the policy, and fills in what it says about git.
pub(super) fn apply(facts: &Facts, is_empty: bool, draft: &mut Draft, policy: &mut Policy) {
    let tops = [Some(&policy.workspace), facts.enclosing.as_ref()];
    let own = tops.into_iter().flatten().find_map(|top| {
        let tree = facts.trees.iter().find(|tree| tree.path == *top)?;
        tree.repository.as_ref()
    });
    let mut resolver = Resolver {
        facts,
        draft,
        policy,
        own_gitdir: own.map(|own| &*own.gitdir.path),
        opened: BTreeSet::new(),
    };
    for tree in &facts.trees {
        resolver.tree(tree, is_empty);
    }
    resolver.submodules();
    resolver.hooks_and_includes();

    for found in &facts.locked {
        draft.protect(found, Origin::Locked, None);
    }
    // Where it finds no sound `.git`, git takes a folder that has this for a repository.
    let is_sound = !policy.git_write && policy.repositories.contains(&policy.workspace);
    if !is_sound && !facts.workspace_has_head {
        draft.watched.push(policy.workspace.join("HEAD"));
    }
    for (file, problem) in &facts.unreadable {
        draft.notices.push(format!(
            "cannot read {}: {problem}; hooks and submodules that it names are not protected",
            file.display()
        ));
    }
    if let Some(hints) = &facts.new_hints {
        draft.remember(git::SUBFOLDER_HINTS, hints, []);
    }
    policy.linked_worktrees.clone_from(&facts.linked_worktrees);
    policy.open_git_dirs.sort();
    policy.open_git_dirs.dedup_by(|a, b| a.path == b.path);
    for list in [&mut policy.absent_commondirs, &mut policy.linked_worktrees] {
        list.sort();
        list.dedup();
    }
}

impl<'a> Resolver<'a> {
    fn tree(&mut self, tree: &'a Tree, is_empty: bool) {
        let (git_write, dot_git) = (self.policy.git_write, &tree.dot_git);
        let name = tree.path.join(".git");
        let is_top = tree.path == self.policy.workspace && self.facts.enclosing.is_none();
        let is_reserved = is_top && !git_write && (!is_empty || dot_git.object != Object::Absent);
        let Some(repository) = &tree.repository else {
            self.policy.git_folders.extend(is_top.then(|| name.clone()));
            if git_write && dot_git.object != Object::File {
                self.draft.watched.push(name);
            } else {
                (self.draft).protect_name(dot_git, Origin::GitFolder, is_reserved);
            }
            return;
        };
        let (common, points_back) = (&repository.common, self.points_back(tree, repository));
        self.policy.repositories.push(tree.path.clone());
        if points_back {
            self.policy.git_folders.push(common.path.clone());
        } else if repository.is_git_folder && repository.has_objects {
            // A run can point at any folder, and must not have it recommended.
            self.policy.foreign_git_folders.push(common.path.clone());
        }
        if git_write && points_back {
            return self.open_for_commits(tree, repository);
        } else if git_write {
            self.draft.notices.push(format!(
                "--git-write leaves {} read-only: it does not point back to {}; if it is yours, add it with --write",
                common.path.display(),
                tree.path.display()
            ));
        }
        (self.draft).protect_name(dot_git, Origin::GitFolder, is_reserved);
        for folder in [&repository.gitdir, common] {
            let placeholder = FOLDER.filter(|_| folder.path != name);
            self.draft.protect(folder, Origin::GitFolder, placeholder);
        }
    }

    /// A run can write a pointer, but not the file outside that points back at it.
    fn points_back(&self, tree: &Tree, repository: &Repository) -> bool {
        let (gitdir, common) = (&repository.gitdir.path, &repository.common.path);
        let back = repository.back_pointer.as_ref();
        let points_back = if gitdir == common {
            *gitdir == tree.path.join(".git")
                || self.draft.roots.covers(gitdir)
                || back == Some(&tree.path)
        } else {
            gitdir.parent() == Some(&common.join("worktrees"))
                && tree.dot_git.links.is_empty()
                && back == Some(&tree.dot_git.path)
        };
        points_back && repository.is_git_folder
    }

    /// Git must be able to move and remove a linked worktree, unless that is the workspace.
    fn is_guarded(&self, folder: &GitFolder) -> bool {
        folder.kind != GitDirKind::Worktree
            || (self.own_gitdir).is_some_and(|own| own.starts_with(&folder.path))
    }

    fn open_for_commits(&mut self, tree: &Tree, repository: &'a Repository) {
        let Repository { gitdir, common, .. } = repository;
        for found in [&tree.dot_git, gitdir, common] {
            (self.draft).add_links(found, Action::Protect, Origin::GitControl);
        }
        // Git must be able to move and remove the other submodules and worktrees.
        let stays = repository.kind == GitDirKind::Main || self.own_gitdir == Some(&gitdir.path);
        if tree.dot_git.object == Object::File && stays {
            self.draft.protect(&tree.dot_git, Origin::GitControl, None);
        }
        if !self.opened.insert(&common.path) {
            return;
        }
        (self.draft).add(common, Action::Write, Origin::GitWrite, None);
        let folders = self.facts.git_folders.get(&common.path);
        for folder in folders.into_iter().flatten() {
            let is_guarded = self.is_guarded(folder);
            let inferred = (folder
                .path
                .parent()
                .filter(|_| folder.path.ends_with(".git")))
            .or((folder.path == gitdir.path).then_some(&tree.path));
            self.policy.open_git_dirs.push(GitDir {
                path: folder.path.clone(),
                kind: folder.kind,
                worktree: folder.worktree.clone().or(inferred.map(Path::to_owned)),
                is_guarded,
            });
            if is_guarded {
                self.protect_controls(folder);
            }
        }
    }

    fn protect_controls(&mut self, folder: &GitFolder) {
        for (name, found) in &folder.controls {
            let placeholder = match *name {
                // A linked worktree takes these from the common folder.
                "hooks" | "config" if folder.kind == GitDirKind::Worktree => continue,
                "hooks" => FOLDER,
                "config" | "config.worktree" => EMPTY_FILE,
                _ => None,
            };
            if found.object != Object::Absent || placeholder.is_some() {
                self.draft.protect(found, Origin::GitControl, placeholder);
            } else if *name == "commondir" {
                // Beside any `commondir`, even an idle one, git ignores `core.worktree`.
                self.policy.absent_commondirs.push(found.path.clone());
                self.draft.watched.push(found.path.clone());
            }
        }
    }

    /// The host's `git status` would obey a repository planted in the place of a submodule, so an
    /// empty folder is protected, and any other place is watched. A run can move `.gitmodules`
    /// away, so the places are remembered.
    fn submodules(&mut self) {
        let earlier = &self.facts.earlier_submodules;
        let mut known: BTreeSet<&PathBuf> = earlier.iter().collect();
        for submodule in &self.facts.submodules {
            let found = &submodule.found;
            known.extend((known.len() < limits::GIT_PATHS).then_some(&found.path));
            // A checkout or a merge may have to fill or remove the folder.
            if found.is_locked_away() || (submodule.is_empty && !self.policy.git_write) {
                self.draft.protect(found, Origin::GitFolder, None);
            } else if !submodule.has_dot_git {
                self.draft.watched.push(found.path.join(".git"));
            }
        }
        self.draft.remember(git::SUBMODULES, known, earlier);
    }

    /// A run can lock or disguise a git folder, so what its config named is remembered too.
    fn hooks_and_includes(&mut self) {
        let Facts {
            global,
            trusted,
            earlier_names,
            ..
        } = self.facts;
        self.protect_trusted(global);
        let mut named = BTreeSet::new();
        for (worktree, trusted) in trusted {
            let first = self.draft.requests.len();
            self.protect_trusted(trusted);
            let requests = self.draft.requests[first..].iter();
            named.extend(requests.map(|request| [worktree.clone(), request.path.clone()]));
        }
        for earlier in earlier_names {
            let is_current = (trusted.get(&earlier.worktree)).is_some_and(|it| it.is_complete);
            if let Some(found) = earlier.found.as_ref().filter(|_| !is_current) {
                self.draft.protect(found, Origin::GitControl, FOLDER);
                named.insert([earlier.worktree.clone(), earlier.path.clone()]);
            }
        }
        let stored = earlier_names.iter().flat_map(|it| [&it.worktree, &it.path]);
        (self.draft).remember(git::NAMED_BY_CONFIG, named.iter().flatten(), stored);
    }

    fn protect_trusted(&mut self, trusted: &Trusted) {
        for (role, found) in &trusted.paths {
            if matches!(role, Role::OwnHooks | Role::HookFolder) {
                self.policy.sensitive.hook_folders.push(found.path.clone());
            }
            let placeholder = match role {
                // These have the rule of their git folder.
                Role::OwnHooks | Role::OwnConfig if found.links.is_empty() => continue,
                Role::OwnHooks | Role::HookFolder => FOLDER,
                Role::OwnConfig | Role::Include => EMPTY_FILE,
                Role::HookBody => {
                    self.draft.protect_name(found, Origin::GitControl, false);
                    continue;
                }
            };
            self.draft.protect(found, Origin::GitControl, placeholder);
        }
        for file in &trusted.files {
            self.draft.protect_target(file, Origin::GitControl);
        }
    }
}
