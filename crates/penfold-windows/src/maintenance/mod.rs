//! Listing, mending and undoing what penfold has changed on this machine.

mod acls;
mod undo;

use std::path::Path;

use penfold_policy::{Host, SetupOptions, StatusItem};

use crate::Error;
use acls::Ledger;
pub(crate) use undo::drop_records_below;

/// Does what `windows-elevated` needs once, after telling `announce` what it will change.
pub fn setup(
    _host: &Host,
    _options: &SetupOptions,
    _announce: &mut dyn FnMut(&str),
) -> Result<Vec<StatusItem>, Error> {
    Err(Error::NotSetUp)
}

/// Lists every change and its state. Changes nothing.
pub fn status(host: &Host) -> Result<Vec<StatusItem>, Error> {
    Ledger::read(host, &[])?.status()
}

/// Rebuilds the journal, finishes interrupted walks, and mends files that did not inherit.
pub fn repair(host: &Host) -> Result<Vec<StatusItem>, Error> {
    Ledger::read(host, &[])?.repair()
}

/// Undoes every change in a folder, and every one elsewhere that only its runs have needed.
pub fn forget(host: &Host, workspace: &Path) -> Result<Vec<StatusItem>, Error> {
    Ledger::read(host, &[])?.forget(workspace)
}

/// Undoes every change.
pub fn uninstall(host: &Host) -> Result<Vec<StatusItem>, Error> {
    Ledger::read(host, &[])?.undo_all()
}
