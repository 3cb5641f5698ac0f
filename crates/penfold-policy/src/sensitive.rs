//! The paths that advice never offers to open.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::paths::PathSet;

/// What a policy's advice must leave out.
#[derive(Clone, Debug, Default)]
pub struct SensitivePaths {
    /// The folders from which git runs hooks.
    pub(crate) hook_folders: Vec<PathBuf>,
    /// Looked up at the first denial, so that no start pays for it.
    pub(crate) places: OnceLock<Places>,
}

#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub hooks: PathSet,
    pub programs: PathSet,
    pub logins: PathSet,
}
