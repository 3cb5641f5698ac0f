//! Taking over what version 0.1.0 kept.
//!
//! It had one layer, `kept`, which lay over the user's caches, and numbered slots beside it.

use std::io;
use std::path::Path;

use super::areas::Areas;
use super::folder::Folder;
use super::kept::Kept;
use super::slot::{Slot, UPPER};
use super::sort::Writer;

/// Does nothing while a run of that version is alive.
pub fn migrate(old: &Path, kept: &Kept, areas: &Areas) -> io::Result<()> {
    let slots = Slot::paths(old).map(|path| Slot::try_lock(path).ok().flatten());
    let Some(slots) = slots
        .collect::<Option<Vec<Slot>>>()
        .filter(|it| !it.is_empty())
    else {
        return Ok(());
    };
    let root = Folder::at(old)?;
    if root.stat("kept".as_ref()).is_some() {
        kept.keep(
            (&root, "kept"),
            Writer::OldVersion,
            &kept.catalog()?.entries,
            areas,
        )?;
    }
    for slot in slots.iter().filter(|slot| slot.work(0).exists()) {
        let writer = Writer::Interrupted(slot.start()?);
        kept.keep(
            (&slot.folder, UPPER),
            writer,
            &kept.catalog()?.entries,
            areas,
        )?;
    }
    let numbers = (0..slots.len()).rev().map(|number| number.to_string());
    let mut names = ["compared".to_owned()].into_iter().chain(numbers);
    names.try_for_each(|name| kept.trash.discard(&root, name))
}
