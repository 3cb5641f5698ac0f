//! The ACLs that penfold changes on the disk: making, journalling, guarding and undoing them.

pub mod descent;
pub mod guard;
pub mod journal;
pub mod ledger;
mod linked;
pub mod marking;
mod placeholder;
pub mod progress;
pub mod remembered;
pub mod target;
mod undo;
