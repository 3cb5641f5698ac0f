//! Package caches: the user's are read, and what a run adds is kept for its workspace.
//!
//! A backend lays an overlay on the caches that it can, and names those in `overlaid`. Every other
//! tool is moved to a folder of the workspace's by [variables](crate::Policy::tool_variables).

mod detect;
mod resolve;
mod settings;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod variables;

pub(crate) use detect::{DetectedCache, detect};
pub(crate) use resolve::resolve;
pub use resolve::{Cache, CacheArea};
pub use variables::ToolVariable;
