//! The git folders that `--git-write` has opened.

use std::path::PathBuf;

/// What a git folder belongs to. See gitrepository-layout(5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GitDirKind {
    /// A repository's own folder, usually `.git`.
    Main,
    /// A submodule's, below `modules`.
    Submodule,
    /// A linked worktree's, `worktrees/NAME`.
    Worktree,
}

/// A git folder in which a command can write.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GitDir {
    /// The folder, with links resolved.
    pub path: PathBuf,
    /// What it belongs to.
    pub kind: GitDirKind,
    /// Its working tree, which may be absent. `None` where no file names one.
    pub worktree: Option<PathBuf>,
    /// Whether rules protect the config and pointers in it. They do not for a linked worktree other
    /// than the workspace's, which git must be able to move and remove.
    pub is_guarded: bool,
}
