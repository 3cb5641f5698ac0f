//! The journal beside the ACLs as they are now.

use std::path::{Path, PathBuf};

use penfold_core::state::remove_tree;
use penfold_core::{Health, StatusItem};
use penfold_policy::{Host, WorkspaceStore, paths};

use super::editor::{self, AclEditor};
use super::linked::Linked;
use super::placeholder::Placeholders;
use super::target::is_unmounted;
use super::{progress, remembered, target};
use crate::error::Error;
use crate::plan::{Ace, Edit, Node, Record, Role, Sweep};
use crate::sys::Object;

/// Every change that can be found.
pub(crate) struct Inventory {
    pub editor: AclEditor,
    /// Each workspace, with the paths that its runs have marked.
    pub workspaces: Vec<(WorkspaceStore, Vec<PathBuf>)>,
    /// The journal's records and the recovered ones, in the order of their paths.
    pub records: Vec<Record>,
    /// Entries for real SIDs that are penfold's wherever they are found.
    pub companions: Vec<Ace>,
    recovered: Vec<Record>,
    damaged: Vec<PathBuf>,
}

impl Inventory {
    /// Edits that the journal has lost are recovered from the objects themselves.
    pub fn read(host: &Host, companions: &[Ace]) -> Result<Self, Error> {
        let store = host.store()?;
        let editor = AclEditor::new(&store);
        let contents = editor.journal.contents()?;
        let mut inventory = Self {
            editor,
            workspaces: Vec::new(),
            records: contents.records,
            companions: companions.to_vec(),
            recovered: Vec::new(),
            damaged: contents.damaged,
        };
        for kept in store.workspaces()? {
            let mut marked = remembered::marked(&kept)?;
            marked.push(kept.workspace().to_owned());
            marked.retain(|path| path.is_absolute());
            marked.iter().for_each(|path| inventory.recover(path));
            inventory.workspaces.push((kept, marked));
        }
        for path in remembered::SharedPaths::read(&store)?.paths {
            inventory.recover(&path);
        }
        Ok(inventory)
    }

    fn recover(&mut self, path: &Path) {
        let Ok(Some(object)) = target::open(path, Object::inspect) else {
            return;
        };
        let (Ok(Some(dacl)), Ok(id)) = (object.dacl(), object.id()) else {
            return;
        };
        let is_folder = object.facts().has_children();
        let mut found = Edit::found_on(path, id, is_folder, &dacl, &self.companions);
        // What `--hide` and `--read` leave has no synthetic SID.
        if found.is_empty() && !self.records.iter().any(|it| paths::same(&it.path, path)) {
            let alone = |ace: &Ace| Edit::new(path, Role::Other, vec![ace.clone()]);
            found.extend(self.companions.iter().map(alone).filter(|edit| {
                let own = edit.aces_for(is_folder);
                !own.is_empty() && dacl.holds(&own)
            }));
        }
        for edit in found {
            let start = self
                .records
                .partition_point(|record| paths::compare(&record.path, path).is_lt());
            let mut here = self.records[start..]
                .iter()
                .take_while(|record| paths::same(&record.path, path));
            if !here.any(|record| record.aces.first() == edit.aces.first()) {
                self.records.insert(start, Record::new(&edit, false));
                self.recovered.push(Record::new(&edit, false));
            }
        }
    }

    pub fn status(&self) -> Result<Vec<StatusItem>, Error> {
        let mut items: Vec<StatusItem> = self
            .records
            .iter()
            .map(|record| self.examine(record))
            .collect();
        if !self.damaged.is_empty() {
            let detail = format!(
                "{} of its records are damaged; `penfold repair` rebuilds them",
                self.damaged.len()
            );
            items.push(StatusItem::new(
                self.editor.journal.folder().display(),
                Health::Broken,
                detail,
            ));
        }
        for (kept, _) in &self.workspaces {
            items.extend(penfold_core::placeholder::status(
                kept,
                Placeholders::is_abandoned,
            )?);
        }
        Ok(items)
    }

    fn examine(&self, record: &Record) -> StatusItem {
        let (health, state) = match is_borne(record) {
            Err(error) => (Health::Broken, error.to_string()),
            Ok(_) if is_unmounted(&record.path) => {
                (Health::Pending, "its volume is not mounted".to_owned())
            }
            Ok(_) if self.recovered.contains(record) => (
                Health::Broken,
                "not in the journal; `penfold repair` adds it".to_owned(),
            ),
            Ok(None) => (Health::Ok, "nothing is there now".to_owned()),
            Ok(Some(false)) => (
                Health::Ok,
                "no longer on the object; the next run that needs it puts it back".to_owned(),
            ),
            Ok(Some(true)) if record.walked => (Health::Ok, "in place".to_owned()),
            Ok(Some(true)) => (
                Health::Pending,
                "its walk has not finished; the next run or `penfold repair` takes it up"
                    .to_owned(),
            ),
        };
        let aces: String = record.aces.iter().map(Ace::to_string).collect();
        StatusItem::new(
            record.path.display(),
            health,
            format!("{} {aces}: {state}", record.role),
        )
    }

    pub fn repair(&self) -> Result<Vec<StatusItem>, Error> {
        let mut items = self.rebuild_journal()?;
        items.extend(self.remove_placeholders(|_| true)?);
        let mut progress = progress::bar(true);
        for record in self
            .records
            .iter()
            .filter(|record| !is_unmounted(&record.path))
        {
            let item = |health, detail| StatusItem::new(record.path.display(), health, detail);
            match self.mend(record, &mut progress) {
                Ok(None) => {}
                Ok(Some(done)) => items.push(item(Health::Changed, done)),
                Err(error) => items.push(item(Health::Broken, error.to_string())),
            }
        }
        Ok(items)
    }

    /// Puts the recovered records in place of the damaged ones.
    pub fn rebuild_journal(&self) -> Result<Vec<StatusItem>, Error> {
        if self.damaged.is_empty() && self.recovered.is_empty() {
            return Ok(Vec::new());
        }
        let journal = &self.editor.journal;
        let lock = journal.lock()?;
        for file in &self.damaged {
            remove_tree(file).map_err(Error::file("remove", file))?;
        }
        self.recovered
            .iter()
            .try_for_each(|record| journal.write(&lock, record))?;
        let detail = format!("rebuilt {} records from the ACLs", self.recovered.len());
        Ok(vec![StatusItem::new(
            journal.folder().display(),
            Health::Changed,
            detail,
        )])
    }

    pub fn remove_placeholders(
        &self,
        is_chosen: impl Fn(&WorkspaceStore) -> bool,
    ) -> Result<Vec<StatusItem>, Error> {
        let mut items = Vec::new();
        for (kept, _) in self.workspaces.iter().filter(|(kept, _)| is_chosen(kept)) {
            let (editor, store) = (self.editor.clone(), kept.clone());
            items.extend(Placeholders { editor, store }.remove_unused()?);
        }
        Ok(items)
    }

    /// Says what was done, if anything.
    fn mend(
        &self,
        record: &Record,
        progress: editor::Progress<'_>,
    ) -> Result<Option<String>, Error> {
        let edit = record.edit();
        // Only a root is meant to be open all the way down.
        let sweep = if edit.role == Role::Other {
            Sweep::apply(&edit.aces)
        } else {
            Sweep::mend(&edit.aces)
        };
        let journal = &self.editor.journal;
        let stats = match is_borne(record)? {
            Some(true) if !edit.is_inherited() => {
                return self
                    .editor
                    .note(&journal.lock()?, &edit, true)
                    .map(|()| None);
            }
            Some(true) => self.editor.finish(&edit, sweep, progress)?,
            // An interrupted undo may have left copies below.
            _ => {
                let stats = self
                    .editor
                    .walk(&edit.path, Sweep::apply(&edit.aces), progress)?;
                let others = self.records.iter().filter(|other| *other != record);
                let denials = others.flat_map(|it| &it.aces).filter(|ace| ace.is_deny());
                let spared: Vec<Ace> = denials.cloned().collect();
                self.retire(&[record], Sweep::undo(&edit.aces).sparing(&spared))?;
                stats
            }
        };
        let left = stats.left_read_only().filter(|_| edit.role == Role::Root);
        let left = left.map_or_else(String::new, |left| format!("; {left}"));
        Ok((stats.changed > 0 || !record.walked).then(|| {
            format!(
                "mended {} of {} ACLs below it{left}",
                stats.changed, stats.visited
            )
        }))
    }

    /// Removes records whose trees are clear, after clearing the files that were linked into those
    /// trees from elsewhere. Returns how many of these have changed.
    pub(super) fn retire(&self, records: &[&Record], sweep: Sweep<'_>) -> Result<u64, Error> {
        let journal = &self.editor.journal;
        let kept: Vec<_> = (self.records.iter().filter(|it| !records.contains(it))).collect();
        // Such a file is cleared with that record, and must keep its entries until then.
        let closes_a_tree =
            |it: &Record| (it.aces.iter()).any(|ace| ace.is_deny() && ace.has(Ace::OBJECT_INHERIT));
        let is_marked =
            |path: &PathBuf| (kept.iter()).any(|it| covers(&it.path, closes_a_tree(it), path));
        let mut changed = 0;
        for record in records {
            let linked = Linked::of(journal, record)?;
            let closing = kept.iter().filter(|it| closes_a_tree(it));
            let own = linked.without(closing.map(|it| Linked::of(journal, it)))?;
            for name in own.names(&record.path)?.iter().filter(|it| !is_marked(it)) {
                changed += match self.editor.undo(name, sweep, false, &mut |_, _| Ok(())) {
                    Err(Error::Replaced(_)) => 0,
                    undone => undone?.changed,
                };
            }
            let lock = journal.lock()?;
            // Another tree that holds one of them hands its entries down again at its next run.
            for other in kept.iter().filter(|_| !linked.is_empty()) {
                if linked.shares_any_with(&Linked::of(journal, other)?) {
                    self.editor.note(&lock, &other.edit(), false)?;
                }
            }
            journal.remove(&lock, record)?;
        }
        Ok(changed)
    }
}

pub(super) fn covers(top: &Path, is_a_tree: bool, path: &Path) -> bool {
    match is_a_tree {
        true => paths::contains(top, path),
        false => paths::same(top, path),
    }
}

/// Whether the object has the record's entries. `None` if it is absent.
fn is_borne(record: &Record) -> Result<Option<bool>, Error> {
    if is_unmounted(&record.path) {
        return Ok(None);
    }
    match target::open(&record.path, Object::inspect) {
        // A link leads elsewhere now, so the object that was marked is not at this path.
        Err(Error::Replaced(_)) => Ok(None),
        object => object?
            .map(|object| editor::bears(&record.edit(), &object))
            .transpose(),
    }
}
