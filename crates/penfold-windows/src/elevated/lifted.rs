//! Checking a protected tree after a run that could write there, as `--git-write` can in `.git`.
//!
//! That run's launcher mends what Windows reports as changed. But a change that is made through a
//! handle opened by file ID need not be reported, so the next run that relies on the guard looks.

use std::path::PathBuf;

use penfold_policy::{Policy, paths};

use super::arrivals::{self, Roots};
use super::set_up::SetUp;
use crate::Error;
use crate::plan::elevated::{Account, Arrivals, Reach};

/// The guards that every run of a workspace has had in force since their trees were checked.
const CHECKED: &str = "checked-guards";

/// Settles the guarded trees that an earlier run could write, and notes those that this one can.
/// Nothing stays checked beside a run that undermines this one. Returns notices.
pub(super) fn check(
    set_up: &SetUp,
    policy: &Policy,
    reach: &Reach,
    is_undermined: bool,
) -> Result<Vec<String>, Error> {
    let before = policy.store.read_list(CHECKED)?;
    let (mut checked, mut notices) = (before.clone(), Vec::new());
    if !is_undermined {
        let due = reach.unchecked(&before);
        let trees = by_root(reach, &due);
        let mending = arrivals::settle(set_up, &policy.store.store(), &trees, &Account::BOTH)?;
        notices = mending.faults();
        checked.extend(due.into_iter().filter(|_| mending.is_complete));
    }
    let checked = reach.respected(checked);
    if checked != before {
        policy.store.write_list(CHECKED, &checked)?;
    }
    Ok(notices)
}

fn by_root(reach: &Reach, trees: &[PathBuf]) -> Roots {
    let in_root = |root: &PathBuf| {
        let mut arrivals = Arrivals::default();
        let inside = trees.iter().filter_map(|tree| paths::below(root, tree));
        inside.for_each(|relative| arrivals.add(relative));
        (root.clone(), arrivals)
    };
    reach.roots.iter().map(in_root).collect()
}
