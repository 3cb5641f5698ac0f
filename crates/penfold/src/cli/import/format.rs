//! The parts of Codex's `config.toml` that concern its sandbox.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// Keys that penfold does not understand, kept so that it can name them.
type Other = BTreeMap<String, IgnoredAny>;

pub const EVERYTHING: &str = ":root";
pub const WORKSPACE: &str = ":workspace_roots";
/// The earlier name of [`WORKSPACE`], which Codex still reads.
const PROJECT: &str = ":project_roots";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CodexConfig {
    pub sandbox_mode: Option<SandboxMode>,
    pub sandbox_workspace_write: Option<WorkspaceWrite>,
    pub profile: Option<String>,
    pub profiles: BTreeMap<String, ConfigProfile>,
    pub default_permissions: Option<String>,
    pub permissions: BTreeMap<String, Profile>,
    pub features: Features,
    pub shell_environment_policy: Other,
    pub windows: Windows,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorkspaceWrite {
    pub writable_roots: Vec<String>,
    pub network_access: bool,
    pub exclude_tmpdir_env_var: bool,
    pub exclude_slash_tmp: bool,
    #[serde(flatten)]
    pub other: Other,
}

#[derive(Deserialize)]
pub struct ConfigProfile {
    pub sandbox_mode: Option<SandboxMode>,
}

#[derive(Default, Deserialize)]
pub struct Windows {
    pub sandbox: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
pub struct Features {
    pub network_proxy: Option<NetworkProxy>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "true, false, or a table of network rules")]
pub enum NetworkProxy {
    Switch(bool),
    Table(Network),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub extends: Option<String>,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    pub workspace_roots: BTreeMap<String, bool>,
    #[serde(deserialize_with = "file_rules")]
    pub filesystem: BTreeMap<Place, Access>,
    pub network: Network,
    #[serde(flatten)]
    pub other: Other,
}

/// A path or a `:name`, and a path below it, which is `.` for the place itself.
pub type Place = (String, String);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Read,
    Write,
    #[serde(alias = "none")]
    Deny,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Network {
    pub enabled: Option<bool>,
    pub domains: BTreeMap<String, Permission>,
    pub unix_sockets: BTreeMap<String, Permission>,
    #[serde(flatten)]
    pub other: Other,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    Allow,
    #[serde(alias = "none")]
    Deny,
}

impl Profile {
    /// `:workspace` or `:read-only`, by what each gives the workspace.
    pub fn built_in(workspace: Access) -> Self {
        let rules = [(EVERYTHING, Access::Read), (WORKSPACE, workspace)];
        Self {
            filesystem: rules.map(|(place, access)| (whole(place), access)).into(),
            ..Self::default()
        }
    }

    /// Takes from a parent whatever this profile does not set itself.
    pub fn inherit(&mut self, parent: Self) {
        fill(&mut self.workspace_roots, parent.workspace_roots);
        fill(&mut self.filesystem, parent.filesystem);
        fill(&mut self.other, parent.other);
        let (network, parent) = (&mut self.network, parent.network);
        network.enabled = network.enabled.or(parent.enabled);
        fill(&mut network.domains, parent.domains);
        fill(&mut network.unix_sockets, parent.unix_sockets);
        fill(&mut network.other, parent.other);
    }
}

impl Network {
    pub fn is_blank(&self) -> bool {
        self.domains.is_empty() && self.unix_sockets.is_empty() && self.other.is_empty()
    }
}

pub fn whole(place: &str) -> Place {
    (place.to_owned(), ".".to_owned())
}

fn fill<K: Ord, V>(own: &mut BTreeMap<K, V>, mut inherited: BTreeMap<K, V>) {
    inherited.append(own);
    *own = inherited;
}

fn file_rules<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Place, Access>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "a file rule is \"read\", \"write\", \"deny\", or a table of those"
    )]
    enum Entry {
        Whole(Access),
        Below(BTreeMap<String, Access>),
    }
    #[derive(Deserialize)]
    struct Table {
        /// Penfold searches to any depth, which hides no less.
        #[serde(rename = "glob_scan_max_depth")]
        _depth: Option<IgnoredAny>,
        #[serde(flatten)]
        entries: BTreeMap<String, Entry>,
    }
    let mut rules = BTreeMap::new();
    for (place, entry) in Table::deserialize(deserializer)?.entries {
        let place = if place == PROJECT { WORKSPACE } else { &place };
        match entry {
            Entry::Whole(access) => rules.extend([(whole(place), access)]),
            Entry::Below(paths) => {
                let placed = |(path, access)| ((place.to_owned(), path), access);
                rules.extend(paths.into_iter().map(placed));
            }
        }
    }
    Ok(rules)
}
