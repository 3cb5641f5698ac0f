//! SIDs, ACEs and DACLs as data, the entries that a policy needs, and how they are handed down.

mod ace;
mod dacl;
mod edits;
mod file_id;
mod inherit;
mod record;
pub mod rights;
mod sid;
mod walk;

pub use ace::{Ace, AceKind};
pub use dacl::Dacl;
pub use edits::{Edit, PolicyEdits, Role, RootIds};
pub use file_id::unique_id;
pub(super) use inherit::undercuts;
pub use inherit::{Place, Sweep};
pub use record::Record;
pub use sid::{BadSid, Sid};
pub use walk::{Node, NodeFacts, WalkError, WalkStats};
