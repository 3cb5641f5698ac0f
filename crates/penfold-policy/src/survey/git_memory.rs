//! What git's files named in earlier runs. A run can move `.gitmodules` away, or lock or disguise a
//! git folder, and what those name must stay protected in the next.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::Surveyor;
use crate::{Action, Origin, Placeholder};

/// A run can write `.gitmodules`, and every later start looks at each entry.
const MOST_SUBMODULES: usize = 10_000;
const SUBMODULES: &str = "submodules";
/// Pairs: a working tree, then a hook folder or included file that its config names.
const NAMED_BY_CONFIG: &str = "git-hooks";

/// What this survey has found.
#[derive(Default)]
pub(super) struct GitMemory {
    submodules: BTreeSet<PathBuf>,
    /// The working trees whose config could be read, with all that it includes.
    readable: BTreeSet<PathBuf>,
    named: BTreeSet<[PathBuf; 2]>,
}

impl GitMemory {
    pub fn with_submodules(earlier: &[PathBuf]) -> Self {
        Self {
            submodules: earlier.iter().cloned().collect(),
            ..Self::default()
        }
    }

    pub fn note_submodule(&mut self, folder: &Path) {
        if self.submodules.len() < MOST_SUBMODULES {
            self.submodules.insert(folder.to_owned());
        }
    }

    pub fn note_config(
        &mut self,
        worktree: &Path,
        named: impl Iterator<Item = PathBuf>,
        is_complete: bool,
    ) {
        self.readable
            .extend(is_complete.then(|| worktree.to_owned()));
        self.named
            .extend(named.map(|path| [worktree.to_owned(), path]));
    }
}

impl Surveyor {
    pub(super) fn earlier_submodules(&self) -> Vec<PathBuf> {
        self.survey.store.read_list(SUBMODULES).unwrap_or_default()
    }

    /// Protects what a config that is now out of reach has named, and notes all for the next run.
    pub(super) fn settle_git_memory(&mut self, mut memory: GitMemory, submodules: &[PathBuf]) {
        let store = &self.survey.store;
        let earlier = store.read_list(NAMED_BY_CONFIG).unwrap_or_default();
        for pair @ [worktree, path] in earlier.as_chunks().0 {
            let dot_git = worktree.join(".git").symlink_metadata();
            let is_gone = dot_git.is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if is_gone || memory.readable.contains(worktree) {
                continue;
            }
            if let Some(found) = self.follow(Some(path.clone())) {
                self.restrict(
                    found,
                    Action::Protect,
                    Origin::GitControl,
                    Some(Placeholder::Folder),
                );
                memory.named.insert(pair.clone());
            }
        }
        let named: Vec<PathBuf> = memory.named.into_iter().flatten().collect();
        for (name, now, before) in [
            (NAMED_BY_CONFIG, named, &earlier[..]),
            (SUBMODULES, Vec::from_iter(memory.submodules), submodules),
        ] {
            if now != before {
                self.survey.store.write_with_lease(name, now);
            }
        }
    }
}
