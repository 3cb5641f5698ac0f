//! Going through the working trees after a command.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penfold_policy::Policy;

use super::checkout::{Aftermath, Checkout};
use super::conclusion::{Conclusion, list};
use super::disarm::Disarmer;
use super::gitlinks::Gitlinks;
use super::pending::Pending;
use super::reader::{Index, Reader, read_index};
use super::record::Record;
use super::staged::Staged;
use super::{files, refs};

pub struct Visit<'a> {
    pub policy: &'a Policy,
    pub started: SystemTime,
    pub pending: &'a Pending,
    pub disarmer: Disarmer<'a>,
    pub conclusion: Conclusion,
}

impl Visit<'_> {
    pub fn settle(&mut self, record: Option<&Record>, before: &Checkout, staged: &mut Staged) {
        let (policy, started, git_dir) = (self.policy, self.started, &before.git_dir);
        let is_idle = staged.changes.is_empty()
            && !self.has_new_index(git_dir)
            && refs::log_length(git_dir) == before.log_length;
        let read = (!is_idle).then(|| self.read_index(git_dir)).flatten();
        if let Some(index) = read.as_ref().map(|it| &it.1).or(before.index.as_ref()) {
            self.follow_gitlinks(git_dir, &before.worktree, index, Some(before));
        }
        // A submodule or a worktree may have been moved or removed.
        let is_there = files::exists(&before.worktree.join(".git"))
            || !policy.is_below_a_root(&before.worktree);
        if let Some(((reader, index), record)) = read.as_ref().zip(record).filter(|_| is_there) {
            let aftermath = Aftermath {
                policy,
                before,
                index,
                reader,
                record,
                pending: self.pending,
                started,
            };
            if let Err(error) = aftermath.settle(staged, &mut self.conclusion) {
                self.conclusion.fail(format!(
                    "cannot check what git has checked out in {}: {error}; look at `git status` outside",
                    before.worktree.display()
                ));
            }
        }
    }

    /// Goes through the repositories that the disarmer has come upon, as `git status` would.
    pub fn follow_the_rest(&mut self, mut seen: BTreeSet<(PathBuf, PathBuf)>) {
        while let Some(found) = self.disarmer.found.pop() {
            let (git_dir, worktree) = &found;
            let is_in_reach =
                files::is_writable(self.policy, worktree) || self.has_new_index(git_dir);
            if is_in_reach
                && seen.insert(found.clone())
                && let Some((_, index)) = self.read_index(git_dir)
            {
                self.follow_gitlinks(git_dir, worktree, &index, None);
            }
        }
    }

    fn follow_gitlinks(
        &mut self,
        git_dir: &Path,
        worktree: &Path,
        index: &Index,
        before: Option<&Checkout>,
    ) {
        let links = Gitlinks {
            policy: self.policy,
            git_dir,
            worktree,
            before,
        };
        links.disarm(index, &mut self.disarmer, &mut self.conclusion);
    }

    fn has_new_index(&self, git_dir: &Path) -> bool {
        let is_a_part = |path: &PathBuf| {
            path.file_stem()
                .is_some_and(|it| it == "index" || it == "sharedindex")
        };
        files::entries(git_dir)
            .filter(is_a_part)
            .any(|path| path.is_symlink() || self.disarmer.is_new(&path))
    }

    fn read_index(&mut self, git_dir: &Path) -> Option<(Reader, Index)> {
        let read = read_index(self.policy, git_dir);
        // Where there is no git, nothing obeys an index.
        if let Some(error) = read
            .as_ref()
            .err()
            .filter(|it| it.kind() != ErrorKind::NotFound)
        {
            let index = list([git_dir.join("index")].iter());
            self.conclusion
                .fail(format!("cannot check {index} for new submodules: {error}"));
        }
        read.ok()
    }
}
