//! Keeping a linked worktree whose files the command cannot remove.
//!
//! `git worktree remove` goes on to delete `worktrees/NAME` when it could not delete the files, and
//! `prune` deletes it when a rule hides them.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use penfold_policy::{GitDir, GitDirKind, Policy};

use super::conclusion::Conclusion;
use super::files::{self, exists, is_writable};
use crate::state::ensure_folder;

const KEPT: [&str; 8] = [
    "HEAD",
    "commondir",
    "gitdir",
    "locked",
    "config.worktree",
    "info/sparse-checkout",
    "logs/HEAD",
    "index",
];
const LARGEST_COPY: u64 = 64 << 10;

pub struct LiveWorktree {
    git_dir: PathBuf,
    worktree: PathBuf,
    files: Vec<(PathBuf, Box<dyn Read + Send + Sync>)>,
}

impl LiveWorktree {
    pub fn keep(policy: &Policy, git_dir: &GitDir) -> Option<Self> {
        let worktree = git_dir.worktree.clone()?;
        let dot_git = worktree.join(".git");
        let is_at_risk = git_dir.kind == GitDirKind::Worktree && !git_dir.is_guarded;
        if !is_at_risk || is_writable(policy, &dot_git) || !dot_git.is_file() {
            return None;
        }
        let keep = |path: PathBuf| {
            let found = path.symlink_metadata().ok().filter(|it| it.is_file())?;
            // An open file outlasts its name, but on Windows it would keep git from replacing it.
            let source: Box<dyn Read + Send + Sync> = match cfg!(unix) && found.len() > LARGEST_COPY
            {
                true => Box::new(File::open(&path).ok()?.take(found.len())),
                false => Box::new(Cursor::new(files::read(&path))),
            };
            Some((path, source))
        };
        let files = KEPT.iter().filter_map(|name| keep(git_dir.path.join(name)));
        Some(Self {
            git_dir: git_dir.path.clone(),
            worktree,
            files: files.collect(),
        })
    }

    pub fn restore_if_lost(self, conclusion: &mut Conclusion) {
        if exists(&self.git_dir.join("gitdir")) || !self.worktree.join(".git").is_file() {
            return;
        }
        let restore = |(path, mut source): (PathBuf, Box<dyn Read + Send + Sync>)| {
            let depth = path.iter().count() - self.git_dir.iter().count();
            let leading: Vec<_> = path.ancestors().skip(1).take(depth + 1).collect();
            leading.into_iter().rev().try_for_each(ensure_folder)?;
            match exists(&path) {
                true => Ok(()),
                false => io::copy(&mut source, &mut File::create_new(&path)?).map(drop),
            }
        };
        let place = self.worktree.display();
        conclusion.fail(match self.files.into_iter().try_for_each(restore) {
            Ok(()) => format!(
                "kept the worktree {place}, whose files the command may not remove; remove it outside"
            ),
            Err(error) => format!(
                "git has forgotten the worktree {place}, and it cannot be restored: {error}; its files are still there"
            ),
        });
    }
}
