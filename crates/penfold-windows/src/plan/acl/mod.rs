//! SIDs, ACEs and DACLs as data, the entries that a policy needs, and how they are handed down.

mod ace;
mod dacl;
mod file_id;
mod inherit;
mod marks;
mod record;
pub mod rights;
mod sid;
mod walk;

pub use ace::{Ace, AceKind};
pub use dacl::Dacl;
pub use file_id::unique_id;
pub(super) use inherit::undercuts;
pub use inherit::{Place, Sweep};
pub use marks::{Edit, Marks, Role, RootIds};
pub use record::{BadRecord, Record};
pub use sid::{BadSid, Sid};
pub use walk::{Node, NodeFacts, Tally, WalkError};
