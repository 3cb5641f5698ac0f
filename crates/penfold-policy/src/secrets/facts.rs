//! What the disk holds at the paths that may hold secrets.

use std::fmt;
use std::path::{Path, PathBuf};

use super::tools::Tool;
use crate::Located;

/// What is at each path that may hold a secret.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub(super) home: PathBuf,
    pub(super) workspace: PathBuf,
    /// The writable roots that were asked for, the workspace first.
    pub(super) roots: Vec<PathBuf>,
    pub(super) stores: Vec<Store>,
    pub(super) settings_files: Vec<SettingsFile>,
    /// Once the choice is made, only those in a root.
    pub(super) agent_folders: Vec<PathBuf>,
    /// What an agent's commands need of its records. A link there is not followed.
    pub(super) agent_resources: Vec<Located>,
    /// A variable of `login_variables`, and a login of its tool that exists.
    pub(super) login_variables: Vec<(&'static str, PathBuf)>,
    pub(super) uses_bun: bool,
    /// Whether the backend can show a copy at the path of the file that it hides.
    pub(super) has_mounts: bool,
    /// A folder that was too large to look through for `.env` files.
    pub(super) crowded: Option<PathBuf>,
}

/// A path that is hidden by default, whether or not it exists.
#[derive(Clone, Debug)]
pub(super) struct Store {
    pub found: Located,
    pub kind: Kind,
    pub is_from_a_variable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Reading it is refused.
    Secret,
    /// It should seem absent.
    Login,
    AgentRecord,
    /// A `.env` file of home or of another project.
    EnvFile,
}

/// A file that may hold both settings and a login.
#[derive(Clone)]
pub(super) struct SettingsFile {
    pub tool: &'static Tool,
    /// As the tool spells it.
    pub asked: PathBuf,
    pub found: Located,
    pub is_from_a_variable: bool,
    /// Whether the tool reads it only because another file includes it.
    pub is_included: bool,
    pub is_hidden: bool,
    /// `None` if it is absent, too large or cannot be read.
    pub text: Option<String>,
}

impl SettingsFile {
    /// Where a path that this git config includes leads.
    pub fn included(&self, spelt: &str, home: &Path) -> PathBuf {
        match spelt.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => self.asked.with_file_name(spelt),
        }
    }
}

impl fmt::Debug for SettingsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.asked.fmt(f)
    }
}
