//! The lasting state of a machine, to compare before and after.

use std::collections::{BTreeMap, BTreeSet};

/// A description of each file, account, group, right, profile, registry value and filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot(pub BTreeMap<String, String>);

impl Snapshot {
    /// One line for each thing that was added, removed or changed.
    pub fn differences(&self, later: &Self) -> Vec<String> {
        let names: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let difference = |name| match (self.0.get(name), later.0.get(name)) {
            (None, Some(new)) => Some(format!("added {name}: {new}")),
            (Some(old), None) => Some(format!("removed {name}: {old}")),
            (Some(old), Some(new)) if old != new => Some(format!("changed {name}: {old} to {new}")),
            _ => None,
        };
        names.into_iter().filter_map(difference).collect()
    }
}
