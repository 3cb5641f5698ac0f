//! What lets git work under `--git-write` although its config and some tracked files are protected.
//! What may land is decided in [`penfold_core::git`].

mod calls;
mod config;
mod layers;

pub use calls::GitCalls;
pub use layers::Layers;
