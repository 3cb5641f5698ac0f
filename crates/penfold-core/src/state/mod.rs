//! Writing, locking and removing what penfold keeps for a user.

mod lease;
mod replace;
mod store;
mod tree;

pub use lease::Lease;
pub use replace::replace_file;
pub use store::{remove_store, remove_workspace, space_used, write_list};
pub use tree::{ensure_folder, remove_tree};
