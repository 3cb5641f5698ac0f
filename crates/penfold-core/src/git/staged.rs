//! What a backend may keep from git's writes until the command has ended.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use penfold_policy::{Access, Object, Origin, Placeholder, Policy, Rule, paths};

use super::config::ConfigRefusal;
use super::files::Content;

/// Each costs a mount at the start. The rest are treated as on a backend that stages nothing.
const MOST_STAGED: usize = 64;

/// What a command wrote where only some writes may land.
#[derive(Debug, Default)]
pub struct Staged {
    /// The protected paths in whose private layer the command has written.
    pub written: Vec<PathBuf>,
    /// What each changed file in them has become. `None` stands for its removal.
    pub changes: BTreeMap<PathBuf, Option<Content>>,
    /// What was made in them and is no file, or could not be read.
    pub unreadable: Vec<PathBuf>,
    /// The changes to git's config files that were refused.
    pub refused: BTreeMap<PathBuf, Vec<ConfigRefusal>>,
}

/// The protected paths that a checkout may have to change, and that a private layer can cover whole.
pub fn paths_to_stage(policy: &Policy) -> Vec<PathBuf> {
    let is_in_a_working_tree = |path: &Path| {
        let git_dirs = || policy.open_git_dirs.iter();
        let mut worktrees = git_dirs().filter_map(|it| it.worktree.as_ref());
        worktrees.any(|top| paths::contains(top, path) && top != path)
            && !git_dirs().any(|it| paths::contains(&it.path, path))
    };
    let can_be_covered = |rule: &Rule| match rule.object {
        Object::Absent => rule.placeholder == Some(Placeholder::Folder),
        // Each takes an overlay of its own, and a pattern may protect thousands.
        Object::File => !rule.origin.is_explicit() && !rule.path.ends_with(".git"),
        object => object == Object::Folder,
    };
    let mut boundaries = policy.boundaries().peekable();
    let mut staged = Vec::new();
    while let Some(rule) = boundaries
        .next()
        .filter(|_| policy.git_write && staged.len() < MOST_STAGED)
    {
        let holds_another =
            (boundaries.peek()).is_some_and(|it| paths::contains(&rule.path, &it.path));
        let is_wanted = (rule.access, rule.surrounding) == (Access::Read, Access::Write)
            && may_follow_a_checkout(rule)
            && can_be_covered(rule)
            && is_in_a_working_tree(&rule.path);
        staged.extend((is_wanted && !holds_another).then(|| rule.path.clone()));
    }
    staged
}

pub(super) fn may_follow_a_checkout(rule: &Rule) -> bool {
    !matches!(
        rule.origin,
        Origin::GitFolder | Origin::Locked | Origin::Penfold
    )
}
