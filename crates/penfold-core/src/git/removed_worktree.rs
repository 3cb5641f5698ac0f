//! Finishing `git worktree remove` on a tree whose hooks were guarded.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penfold_policy::{GitDir, GitDirKind, Origin, Policy, locate, paths};

use super::files::{self, exists};
use super::staged::Staged;

/// The linked worktree that has this guard only because every tree of its repository has it.
pub fn removable_worktree<'a>(policy: &'a Policy, place: &Path) -> Option<&'a GitDir> {
    let is_a_hook =
        |it: &Path| (policy.rule_for(it)).is_some_and(|it| it.origin == Origin::GitControl);
    policy.open_git_dirs.iter().find(|git_dir| {
        let below = (git_dir.worktree.as_ref()).and_then(|top| place.strip_prefix(top).ok());
        (git_dir.kind == GitDirKind::Worktree && !git_dir.is_guarded && is_a_hook(place))
            && below.is_some_and(|below| is_a_hook(&policy.workspace.join(below)))
    })
}

/// Removes the hooks that the command has removed in its layers, and the folders that led to them.
pub fn finish_removals(policy: &Policy, staged: &mut Staged, started: SystemTime) {
    let removed_tree = |place: &Path| {
        let git_dir = removable_worktree(policy, place)?;
        let top = git_dir.worktree.as_ref()?;
        let is_gone = !exists(&git_dir.path) && !exists(&top.join(".git"));
        (is_gone && locate(place.parent()?).ok()?.links.is_empty()).then_some(top)
    };
    let is_removed = |place: &PathBuf, wanted: &mut Option<_>| {
        wanted.is_none()
            && removed_tree(place).is_some()
            && files::changed(place) <= Some(started)
            && fs::remove_file(place).is_ok()
    };
    let removed = staged.changes.extract_if(.., is_removed);
    let mut places: Vec<_> = removed.map(|(place, _)| place).collect();
    places.extend(policy.boundaries().map(|rule| rule.path.clone()));
    for place in &places {
        let top = removed_tree(place);
        let is_inside = |up: &&Path| top.is_some_and(|top| paths::contains(top, up));
        for folder in place.ancestors().take_while(is_inside) {
            // One that still holds something stays.
            let _ = fs::remove_dir(folder);
        }
    }
}
