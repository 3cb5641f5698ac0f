//! Plain data and pure functions: what a run needs of Windows, decided without asking Windows.

#![forbid(unsafe_code)]

mod ace;
mod canary;
mod dacl;
pub mod elevated;
mod file_id;
mod inherit;
mod invocation;
mod marks;
mod program;
mod record;
mod refusal;
pub mod rights;
mod sid;
mod token;
mod unelevated;
mod variables;
mod walk;

pub use ace::{Ace, AceKind};
pub use canary::{Canary, Effect};
pub use dacl::Dacl;
pub use file_id::unique_id;
pub use inherit::{Place, Sweep};
pub use invocation::{Invocation, environment_block, shell, utf16};
pub use marks::{Edit, Marks, Role};
pub use program::Search;
pub use record::{BadRecord, Record};
pub use refusal::Refusal;
pub use sid::{BadSid, Sid};
pub use token::{Identity, TokenShape};
pub use unelevated::Unelevated;
pub use variables::Variables;
pub use walk::{Node, NodeFacts, Tally, WalkError};
