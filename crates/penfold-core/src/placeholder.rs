//! The life cycle of placeholders: empty folders and files in the place of absent protected paths.
//!
//! A run lists a path before it makes a placeholder there, and holds each one that it relies on. The
//! last to let go removes it, and after a crash the list leads the next run to it. How a placeholder
//! is marked as penfold's, and how it is held, is each system's own.

use std::iter;
use std::path::{Path, PathBuf};

use penfold_policy::{Error, WorkspaceStore, paths};

use crate::state::{add_to_list, unless_disk_full, write_list};
use crate::{Health, StatusItem};

/// The list's name in the store.
const LIST: &str = "stand-ins";
/// Each entry costs a look at every run. A few are kept, so that runs with different rules do not
/// rewrite the list in turn.
const MOST_STALE: usize = 16;

/// What came of trying to remove a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// It is gone.
    Removed,
    /// A run holds it, or it cannot be removed just now.
    InUse,
    /// None is there. One that the user has filled has lost its mark, and is theirs.
    NotAPlaceholder,
}

/// Whether a placeholder file holds only what penfold put there. Release 0.1.0 made a `commondir`
/// that names its own folder.
pub fn is_unfilled(contents: &[u8]) -> bool {
    matches!(contents, b"" | b"./\n")
}

/// An absent path and the absent folders that lead to it, outermost first. Each gets a placeholder.
pub fn with_absent_parents(path: &Path) -> Vec<&Path> {
    let is_absent = |folder: &&Path| folder.symlink_metadata().is_err();
    let parents = path.ancestors().skip(1).take_while(is_absent);
    let mut all: Vec<_> = iter::once(path).chain(parents).collect();
    all.reverse();
    all
}

/// Notes where a run may leave placeholders.
pub fn record<'a>(
    store: &WorkspaceStore,
    paths: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    add_to_list(store, LIST, paths)
}

/// Where runs of a workspace may have left placeholders, a folder before its contents.
pub fn recorded(store: &WorkspaceStore) -> Result<Vec<PathBuf>, Error> {
    store.read_list(LIST)
}

/// Removes each recorded placeholder that no run holds, and returns an item for each. `remove` tries
/// one, and is not asked about a folder that leads to one in use.
pub fn remove_unused<E: From<Error>>(
    store: &WorkspaceStore,
    mut remove: impl FnMut(&Path) -> Result<Removal, E>,
) -> Result<Vec<StatusItem>, E> {
    let recorded = recorded(store)?;
    let (mut kept, mut items, mut stale) = (Vec::<PathBuf>::new(), Vec::new(), 0);
    let mut in_use: Option<&Path> = None;
    for path in recorded.iter().rev() {
        // In this order, a folder comes straight after its contents.
        let leads_to_one = in_use.is_some_and(|below| paths::contains(path, below));
        match if leads_to_one {
            Removal::InUse
        } else {
            remove(path)?
        } {
            Removal::InUse => in_use = Some(path),
            Removal::Removed => {
                let detail = "removed a placeholder";
                items.push(StatusItem::new(path.display(), Health::Changed, detail));
            }
            Removal::NotAPlaceholder => {
                stale += 1;
                continue;
            }
        }
        kept.push(path.clone());
    }
    if stale > MOST_STALE {
        kept.reverse();
        unless_disk_full(write_list(store, LIST, &kept))?;
    }
    Ok(items)
}

/// An item for each recorded placeholder that `is_abandoned`: it is there, and no run holds it.
pub fn status(
    store: &WorkspaceStore,
    is_abandoned: impl Fn(&Path) -> bool,
) -> Result<Vec<StatusItem>, Error> {
    let detail =
        "a placeholder that a killed run left; the next run or `penfold repair` removes it";
    let left = recorded(store)?
        .into_iter()
        .filter(|path| is_abandoned(path));
    Ok((left.map(|path| StatusItem::new(path.display(), Health::Pending, detail))).collect())
}

#[cfg(test)]
mod tests {
    use penfold_policy::Store;

    use super::*;
    use crate::state::Lease;

    #[test]
    fn contents_go_first_and_only_stale_entries_leave_the_list() {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::at(scratch.path().join("state")).workspace(scratch.path());
        let _lease = Lease::shared(&store).unwrap();
        let at = |name: &str| scratch.path().join(name);
        let (held, left) = (at("a/b/held"), at("c/left"));
        let stale: Vec<_> = (0..=MOST_STALE)
            .map(|it| at(&format!("stale{it}")))
            .collect();
        let made = [with_absent_parents(&held), with_absent_parents(&left)].concat();
        assert_eq!(made, ["a", "a/b", "a/b/held", "c", "c/left"].map(at));
        record(&store, stale.iter().map(PathBuf::as_path)).unwrap();
        record(&store, made.iter().rev().copied()).unwrap();

        let mut asked = Vec::new();
        let items = remove_unused(&store, |path| {
            asked.extend(made.contains(&path).then(|| path.to_owned()));
            Ok::<_, Error>(match made.contains(&path) {
                true if path == held => Removal::InUse,
                true => Removal::Removed,
                false => Removal::NotAPlaceholder,
            })
        });
        assert_eq!(items.unwrap().len(), 2);
        assert_eq!(asked, ["c/left", "c", "a/b/held"].map(at));
        assert_eq!(recorded(&store).unwrap(), made);
    }
}
