//! Where one run may write, as the runs beside and after it need to know.

use std::path::{Path, PathBuf};

use penfold_policy::{Access, Guarantees, Level, Object, Policy, paths};
use serde::{Deserialize, Serialize};

use super::Account;

const OVERLAP: &str =
    "an overlapping run may write a path that this one protects, and could open it to this one";

/// The writable part of one policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    is_online: bool,
    /// The writable roots.
    pub roots: Vec<PathBuf>,
    /// What is protected or hidden in them.
    guarded: Vec<PathBuf>,
}

impl Reach {
    /// That of a run.
    pub fn new(policy: &Policy, account: Account) -> Self {
        // The command can make an absent name that has no stand-in, with any ACL.
        let guarded = policy.boundaries().filter(|rule| {
            rule.surrounding == Access::Write
                && (rule.object != Object::Absent || rule.stand_in.is_some())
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
        let mut boundaries = self.roots.iter().chain(&other.guarded);
        boundaries.any(|path| {
            is_nearer(&self.roots, &self.guarded, path)
                && is_nearer(&other.guarded, &other.roots, path)
        })
    }

    /// Its guards that are not among those that every run has had in force since they were checked.
    pub fn unchecked(&self, checked: &[PathBuf]) -> Vec<PathBuf> {
        let is_checked = |guard: &PathBuf| checked.iter().any(|it| paths::contains(it, guard));
        let guards = self.guarded.iter().filter(|guard| !is_checked(guard));
        guards.cloned().collect()
    }

    /// Those of some guards below which it can write nothing.
    pub fn respected(&self, mut guards: Vec<PathBuf>) -> Vec<PathBuf> {
        guards.retain(|guard| {
            !is_nearer(&self.roots, &self.guarded, guard)
                && !self.roots.iter().any(|root| paths::contains(guard, root))
        });
        guards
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
