//! Where one run may write, as the runs beside and after it need to know.

use std::path::{Path, PathBuf};
use std::slice;

use penfold_policy::{Access, Guarantees, Level, Object, Policy, paths};
use serde::{Deserialize, Serialize};

use super::Account;

const OVERLAP: &str =
    "an overlapping run may write a path that this one protects, and could open it to this one";

/// The writable part of one policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteScope {
    is_online: bool,
    /// The writable roots.
    pub roots: Vec<PathBuf>,
    /// What is protected or hidden in them.
    guarded: Vec<PathBuf>,
}

/// One protected or hidden tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Guard {
    /// Its top.
    pub path: PathBuf,
    /// The roots inside it.
    openings: Vec<PathBuf>,
}

impl WriteScope {
    /// That of a run.
    pub fn new(policy: &Policy, account: Account) -> Self {
        // The command can make an absent name that has no placeholder, with any ACL.
        let guarded = policy.boundaries().filter(|rule| {
            rule.surrounding == Access::Write
                && (rule.object != Object::Absent || rule.placeholder.is_some())
        });
        Self {
            is_online: account == Account::Online,
            roots: policy.roots().map(|root| root.path.clone()).collect(),
            guarded: guarded.map(|rule| rule.path.clone()).collect(),
        }
    }

    /// Whether this run may write something that the other protects. It could then change an ACL
    /// there, or move in an object that bears no guard.
    pub fn undermines(&self, other: &Self) -> bool {
        self.writes_in(&other.guarded, &other.roots)
    }

    /// Each of its guards, with the roots that lie in it.
    pub fn guards(&self) -> impl Iterator<Item = Guard> {
        self.guarded.iter().map(|path| {
            let inside = self.roots.iter().filter(|root| paths::contains(path, root));
            Guard {
                path: path.clone(),
                openings: inside.cloned().collect(),
            }
        })
    }

    /// Whether this run may write where a guard is to hold.
    pub fn lifts(&self, guard: &Guard) -> bool {
        self.writes_in(slice::from_ref(&guard.path), &guard.openings)
    }

    /// Whether this run may write in some trees, outside the openings that they have.
    fn writes_in(&self, trees: &[PathBuf], openings: &[PathBuf]) -> bool {
        let mut boundaries = self.roots.iter().chain(trees);
        boundaries.any(|path| {
            is_nearer(trees, openings, path) && is_nearer(&self.roots, &self.guarded, path)
        })
    }

    /// Corrects the statement of a run that another [undermines](Self::undermines).
    pub fn admit_overlap(guarantees: &mut Guarantees) {
        let stated = guarantees.protect.gap();
        if !stated.is_some_and(|gap| gap.contains(OVERLAP)) {
            guarantees.protect = Level::with_gaps(stated.into_iter().chain([OVERLAP]));
        }
    }
}

/// Whether the deepest of these paths that holds `path` is among the first.
fn is_nearer(first: &[PathBuf], second: &[PathBuf], path: &Path) -> bool {
    let depth = |all: &[PathBuf]| {
        let holding = all.iter().filter(|one| paths::contains(one, path));
        holding.map(|one| one.components().count()).max()
    };
    depth(first) > depth(second)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(roots: &str, guarded: &str) -> WriteScope {
        let paths = |list: &str| list.split_whitespace().map(PathBuf::from).collect();
        WriteScope {
            is_online: false,
            roots: paths(roots),
            guarded: paths(guarded),
        }
    }

    #[test]
    fn a_guard_is_lifted_only_by_a_run_that_can_write_outside_its_openings() {
        let own = reach("/app /app/lib/out", "/app/lib");
        let guard = own.guards().next().unwrap();
        for (other, lifts) in [
            (own.clone(), false),
            (reach("/app", "/app/lib"), false),
            (reach("/app/lib/out/deep /elsewhere", ""), false),
            (reach("", ""), false),
            (reach("/app", "/app/lib/src"), true),
            (reach("/app /app/lib/src", "/app/lib"), true),
            (reach("/app/lib", ""), true),
        ] {
            assert_eq!(other.lifts(&guard), lifts, "{other:?}");
        }
    }
}
