//! Listing, mending and undoing what penfold has changed on this machine.

use std::path::Path;

use penfold_core::StatusItem;
use penfold_core::backend::Maintenance as Task;
use penfold_policy::Host;

use crate::acl::inventory::Inventory;
use crate::elevated::maintenance::{Maintenance, setup};
use crate::error::Error;

pub(super) fn perform(host: &Host, task: Task<'_>) -> Result<Vec<StatusItem>, Error> {
    match task {
        Task::Setup(options, announce) => setup(host, options, announce),
        Task::Status => status(host),
        Task::Repair => repair(host),
        Task::Forget(workspace) => forget(host, workspace),
        Task::Uninstall => uninstall(host),
    }
}

/// Lists every change and its state. Changes nothing.
fn status(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let backend = Maintenance::read(host)?;
    Ok([
        backend.status(),
        Inventory::read(host, &backend.companions())?.status()?,
    ]
    .concat())
}

/// Mends set-up, rebuilds the journal, finishes interrupted walks, and mends files that did not
/// inherit.
fn repair(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let backend = Maintenance::begin(host)?;
    let items = [
        backend.repair(),
        Inventory::read(host, &backend.companions())?.repair()?,
    ];
    backend.end()?;
    Ok(items.concat())
}

/// Undoes every change in a folder, and every one elsewhere that only its runs have needed.
fn forget(host: &Host, workspace: &Path) -> Result<Vec<StatusItem>, Error> {
    let backend = Maintenance::begin(host)?;
    Inventory::read(host, &backend.companions())?.forget(workspace, |trees| {
        backend.before_forgetting(workspace, trees)
    })
}

/// Undoes every change. The prompt comes first, so that declining it leaves all as it was.
fn uninstall(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let backend = Maintenance::begin(host)?;
    Ok([
        backend.uninstall()?,
        Inventory::read(host, &backend.companions())?.undo_all()?,
    ]
    .concat())
}
