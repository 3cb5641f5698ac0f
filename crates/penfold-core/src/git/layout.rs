//! What a git folder holds and points to; see gitrepository-layout(5).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use penfold_policy::Policy;

use super::config::{self, Context};
use super::files::{self, entries, exists, follow, is_writable};

/// The files that lead git to a config and that no rule protects, as they were at the start.
#[derive(Default)]
pub struct Pointers {
    pub texts: BTreeMap<PathBuf, Vec<u8>>,
    /// The working trees whose `.git` is a file, and the working tree that its git folder names.
    pub worktrees: BTreeMap<PathBuf, Option<PathBuf>>,
}

impl Pointers {
    pub fn read(policy: &Policy) -> Self {
        let mut pointers = Self::default();
        for git_dir in &policy.open_git_dirs {
            let dot_git = git_dir.worktree.iter().map(|top| top.join(".git"));
            let own =
                ["commondir", "gitdir", "config.worktree"].map(|name| git_dir.path.join(name));
            let present = dot_git.chain(own).filter(|file| file.is_file());
            pointers
                .texts
                .extend(present.map(|file| (file.clone(), files::read(&file))));
        }
        for worktree in &policy.repositories {
            let dot_git = worktree.join(".git");
            if dot_git.is_file() && is_writable(policy, &dot_git) {
                pointers
                    .texts
                    .insert(dot_git.clone(), files::read(&dot_git));
                let git_dir = follow(policy, &dot_git, "gitdir: ");
                let named = git_dir.and_then(|git_dir| worktree_of(policy, &git_dir));
                pointers.worktrees.insert(worktree.clone(), named);
            }
        }
        pointers
    }

    pub fn are_unchanged(&self, file: &Path) -> bool {
        let is_a_file = file.symlink_metadata().is_ok_and(|found| found.is_file());
        is_a_file && self.texts.get(file) == Some(&files::read(file))
    }
}

/// Whether a repository has hooks, or a key that is not known to be harmless.
pub fn is_armed(policy: &Policy, git_dir: &Path, common: &Path, worktree: &Path) -> bool {
    let context = Context {
        policy,
        git_dir,
        worktree,
        is_new: true,
    };
    let is_harmless = |file: PathBuf| {
        let text = penfold_policy::read_untrusted(&file, files::LIMIT_MIB);
        !exists(&file) || text.is_ok_and(|text| config::check(&context, b"", &text).is_ok())
    };
    has_hooks(common)
        || !is_harmless(common.join("config"))
        || !is_harmless(git_dir.join("config.worktree"))
}

pub fn has_hooks(git_dir: &Path) -> bool {
    let hooks = git_dir.join("hooks");
    // Git needs no listing to run a hook.
    (hooks.is_dir() && hooks.read_dir().is_err())
        || entries(&hooks).any(|hook| hook.extension().is_none_or(|it| it != "sample"))
}

/// The working tree that a git folder names.
pub fn worktree_of(policy: &Policy, git_dir: &Path) -> Option<PathBuf> {
    if exists(&git_dir.join("commondir")) {
        return Some(
            follow(policy, &git_dir.join("gitdir"), "")?
                .parent()?
                .to_owned(),
        );
    }
    let named = |name| config::value(&files::read(&git_dir.join(name)), "core", "worktree");
    let named = named("config.worktree").or_else(|| named("config"))?;
    files::resolve(policy, git_dir, &files::to_path(&named))
}
