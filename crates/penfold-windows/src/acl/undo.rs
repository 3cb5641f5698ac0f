//! Leaving each ACL as it was before penfold.

use std::path::{Path, PathBuf};

use penfold_core::{Health, StatusItem};
use penfold_policy::{WorkspaceStore, paths};

use super::editor::Progress;
use super::inventory::{Inventory, covers};
use super::progress;
use super::target::is_unmounted;
use crate::error::Error;
use crate::plan::elevated::companions_shown_by;
use crate::plan::{Ace, Node, Record, Role, Sweep, WalkStats};
use crate::sys::Object;

impl Inventory {
    /// The folder is cleared whatever the journal says, which also serves a workspace that was moved.
    /// `prepare` is given the trees to be restored, once no run can be affected.
    pub fn forget(
        &self,
        workspace: &Path,
        prepare: impl FnOnce(&[PathBuf]) -> Result<Vec<StatusItem>, Error>,
    ) -> Result<Vec<StatusItem>, Error> {
        let is_own = |kept: &WorkspaceStore| paths::same(kept.workspace(), workspace);
        let (own, others): (Vec<_>, Vec<_>) =
            self.workspaces.iter().partition(|(kept, _)| is_own(kept));
        let is_shared = |path: &Path| {
            others
                .iter()
                .flat_map(|(_, marked)| marked)
                .any(|other| paths::same(other, path))
        };
        let marked = own
            .iter()
            .flat_map(|(_, marked)| marked)
            .filter(|path| !is_shared(path));
        self.undo(
            marked.cloned().chain([workspace.to_owned()]).collect(),
            true,
            prepare,
        )
    }

    pub fn undo_all(&self) -> Result<Vec<StatusItem>, Error> {
        self.undo(
            self.records
                .iter()
                .map(|record| record.path.clone())
                .collect(),
            false,
            |_| Ok(Vec::new()),
        )
    }

    /// With `whole_trees`, a path stands for all below it even where no record reaches there.
    fn undo(
        &self,
        mut paths: Vec<PathBuf>,
        whole_trees: bool,
        prepare: impl FnOnce(&[PathBuf]) -> Result<Vec<StatusItem>, Error>,
    ) -> Result<Vec<StatusItem>, Error> {
        let is_a_tree = |path: &Path| {
            whole_trees
                || self
                    .records
                    .iter()
                    .any(|record| record.path == path && record.edit().is_inherited())
        };
        paths.sort_by(|a, b| paths::compare(a, b));
        paths.dedup_by(|later, top| {
            paths::same(top, later) || (paths::contains(top, later) && is_a_tree(top))
        });

        // A live run would lose its guards.
        let is_affected = |marked: &[PathBuf]| {
            marked
                .iter()
                .any(|one| paths.iter().any(|top| paths::contains(top, one)))
        };
        let affected: Vec<_> = self
            .workspaces
            .iter()
            .filter(|(_, marked)| is_affected(marked))
            .map(|(kept, _)| kept)
            .collect();
        let _leases: Vec<_> = affected
            .iter()
            .map(|kept| penfold_core::state::Lease::exclusive(kept))
            .collect::<Result<_, _>>()?;
        let mut items = prepare(&paths)?;
        self.rebuild_journal()?;
        self.remove_placeholders(|kept| affected.iter().any(|one| one.folder() == kept.folder()))?;

        let is_undone = |record: &&Record| {
            paths
                .iter()
                .any(|top| covers(top, is_a_tree(top), &record.path))
        };
        let (undone, kept): (Vec<_>, Vec<_>) = self.records.iter().partition(is_undone);
        let is_spared =
            |ace: &&Ace| ace.is_deny() && !undone.iter().any(|it| it.aces.contains(ace));
        let kept = kept.iter().flat_map(|record| &record.aces);
        let spared: Vec<Ace> = kept.filter(is_spared).cloned().collect();

        let mut progress = progress::bar(true);
        for top in &paths {
            let undone = self.undo_one(top, is_a_tree(top), &spared, &mut progress);
            items.extend(undone.unwrap_or_else(|error| {
                Some(StatusItem::new(top.display(), Health::Broken, error))
            }));
        }
        Ok(items)
    }

    fn undo_one(
        &self,
        top: &Path,
        is_a_tree: bool,
        spared: &[Ace],
        progress: Progress<'_>,
    ) -> Result<Option<StatusItem>, Error> {
        let item = |health, detail: &str| Ok(Some(StatusItem::new(top.display(), health, detail)));
        if is_unmounted(top) {
            return item(
                Health::Pending,
                "its volume is not mounted; mount it and run this again",
            );
        }
        let is_covered = |record: &&Record| covers(top, is_a_tree, &record.path);
        let records: Vec<&Record> = self.records.iter().filter(is_covered).collect();
        let mut aces = [&self.companions[..], &companions_on(top)].concat();
        aces.extend(
            records
                .iter()
                .flat_map(|record| &record.aces)
                .filter(|ace| !ace.sid.is_synthetic())
                .cloned(),
        );

        // Should this be interrupted, no run will take what is left for finished.
        let journal = &self.editor.journal;
        let lock = journal.lock()?;
        records
            .iter()
            .try_for_each(|record| self.editor.note(&lock, &record.edit(), false))?;
        drop(lock);
        let sweep = Sweep::undo(&aces).sparing(spared);
        let (mut stats, is_gone) = match self.editor.undo(top, sweep, is_a_tree, progress) {
            Err(Error::Replaced(_)) => (WalkStats::default(), true),
            other => (other?, !top.exists()),
        };
        if stats.unwritten > 0 {
            return item(
                Health::Broken,
                &format!(
                    "{} ACLs below it could not be restored; take ownership of them and run this again",
                    stats.unwritten
                ),
            );
        }
        stats.changed += self.retire(&records, sweep)?;
        let is_lost = records.iter().any(|record| record.role == Role::Root) && is_gone;
        match stats.changed {
            0 if is_lost => item(
                Health::Changed,
                "it is gone; if it was moved, run `penfold forget` on its new path",
            ),
            0 => Ok(None),
            count => item(Health::Changed, &format!("restored {count} ACLs")),
        }
    }
}

/// A root that was moved still shows whose it was after `uninstall`, when no record does.
fn companions_on(top: &Path) -> Vec<Ace> {
    let dacl = Object::inspect(top).and_then(|top| top.dacl());
    let dacl = dacl.ok().flatten();
    dacl.as_ref()
        .and_then(companions_shown_by)
        .unwrap_or_default()
}
