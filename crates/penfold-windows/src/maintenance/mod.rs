//! Listing, mending and undoing what penfold has changed on this machine.

mod acls;
mod undo;

use std::path::Path;

use penfold_core::{SetupOptions, StatusItem};
use penfold_policy::Host;

use crate::Error;
use crate::elevated::maintenance::{self as elevated, Maintenance};
use acls::Ledger;
pub(crate) use acls::is_unmounted;
pub(crate) use undo::drop_records_below;

/// Does what `windows-elevated` needs once, after telling `announce` what it will change.
pub fn setup(
    host: &Host,
    options: &SetupOptions,
    announce: &mut dyn FnMut(&str),
) -> Result<Vec<StatusItem>, Error> {
    elevated::setup(host, options, announce)
}

/// Lists every change and its state. Changes nothing.
pub fn status(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let tier = Maintenance::read(host)?;
    Ok([
        tier.status(),
        Ledger::read(host, &tier.companions())?.status()?,
    ]
    .concat())
}

/// Mends set-up, rebuilds the journal, finishes interrupted walks, and mends files that did not
/// inherit.
pub fn repair(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let tier = Maintenance::begin(host)?;
    let items = [
        tier.repair(),
        Ledger::read(host, &tier.companions())?.repair()?,
    ];
    tier.end()?;
    Ok(items.concat())
}

/// Undoes every change in a folder, and every one elsewhere that only its runs have needed.
pub fn forget(host: &Host, workspace: &Path) -> Result<Vec<StatusItem>, Error> {
    let tier = Maintenance::begin(host)?;
    Ledger::read(host, &tier.companions())?
        .forget(workspace, |trees| tier.before_forgetting(workspace, trees))
}

/// Undoes every change. The prompt comes first, so that declining it leaves all as it was.
pub fn uninstall(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let tier = Maintenance::begin(host)?;
    Ok([
        tier.uninstall()?,
        Ledger::read(host, &tier.companions())?.undo_all()?,
    ]
    .concat())
}
