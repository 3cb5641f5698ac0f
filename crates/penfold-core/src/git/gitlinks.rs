//! The repositories that an index links to. `git status` enters each, and obeys its config.

use std::path::Path;

use gix_object::bstr::BString;
use penfold_policy::{Policy, paths};

use super::checkout::Checkout;
use super::conclusion::{Conclusion, list};
use super::disarm::Disarmer;
use super::files::{self, common_of, exists, git_dir_of};
use super::layout;
use super::reader::{Index, Reader, read_index};

/// The gitlinks of one working tree, after the command.
pub struct Gitlinks<'a> {
    pub policy: &'a Policy,
    pub git_dir: &'a Path,
    pub worktree: &'a Path,
    /// `None` for a working tree that was not known at the start.
    pub before: Option<&'a Checkout>,
}

impl Gitlinks<'_> {
    pub fn disarm(&self, index: &Index, disarmer: &mut Disarmer<'_>, conclusion: &mut Conclusion) {
        let (policy, common) = (self.policy, common_of(self.git_dir));
        for path in links_in(index) {
            if self.before.is_some_and(|it| it.armed_links.contains(path)) {
                continue;
            }
            let place = files::real(files::place(self.worktree, path));
            disarmer.unlock_way_to(&place);
            let (dot_git, git_dir) = (place.join(".git"), git_dir_of(&place));
            let is_older = policy.repositories.contains(&place)
                || (exists(&git_dir.join("config")) && !disarmer.is_new(&git_dir.join("config")));
            let must_be_unlinked = is_older
                && !self.was_linked(path)
                && !paths::contains(&common, &git_dir)
                && exists(&dot_git)
                && policy.is_below_a_root(&dot_git)
                && is_armed(policy, &place);
            if !must_be_unlinked {
                disarmer.check_worktree(&place);
                continue;
            }
            // Its hooks may be the user's as well as an earlier run's, so it is the link that goes.
            match Reader::new(policy, &common).and_then(|it| it.remove_from_index(self.git_dir, path)) {
                Ok(()) => conclusion.fail(format!(
                    "took {} out of the index, since git would obey that repository's hooks and config; if they are yours, add it outside",
                    list([place].iter())
                )),
                Err(_) => disarmer.move_aside(&dot_git, None),
            }
        }
    }

    fn was_linked(&self, path: &BString) -> bool {
        let entry = self.before.and_then(|it| it.index.as_ref()?.get(path));
        entry.is_some_and(|it| it.version.is_gitlink())
    }
}

/// The gitlinks to repositories that the survey has not found, and that run programs already.
pub fn armed_and_unguarded(policy: &Policy, worktree: &Path, index: &Index) -> Vec<BString> {
    let is_one = |path: &&BString| {
        let place = files::real(files::place(worktree, path));
        exists(&place.join(".git"))
            && !policy.repositories.contains(&place)
            && is_armed(policy, &place)
    };
    links_in(index).filter(is_one).cloned().collect()
}

fn links_in(index: &Index) -> impl Iterator<Item = &BString> {
    let links = index.iter().filter(|(_, entry)| entry.version.is_gitlink());
    links.map(|(path, _)| path)
}

/// Whether git might run a program in a working tree, or go on from it to another repository.
fn is_armed(policy: &Policy, worktree: &Path) -> bool {
    let git_dir = git_dir_of(worktree);
    let leads_nowhere = |(_, index): (Reader, Index)| links_in(&index).next().is_none();
    !git_dir.is_dir()
        || layout::is_armed(policy, &git_dir, &common_of(&git_dir), worktree)
        || !read_index(policy, &git_dir).is_ok_and(leads_nowhere)
}
