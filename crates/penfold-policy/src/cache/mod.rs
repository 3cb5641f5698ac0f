//! Package caches: the user's are read, and what a run adds is kept for its workspace.
//!
//! A backend lays an overlay on the caches that it can, and names those in `overlaid`. Every other
//! tool is moved to a folder of the workspace's by [variables](Policy::tool_variables), after that
//! folder has been [seeded](Policy::seed_caches).

mod cargo;
mod find;
mod locked;
mod seed;
mod settings;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub(crate) use find::Sighted;
pub use variables::ToolVariable;

use crate::data::CacheWiring;
use crate::{Access, Action, Object, Policy, Rule, paths};
use find::Sighting;
use settings::Settings;

/// A variable may name one of these as a cache, and a run has its own.
const SHARED_FOLDERS: [&str; 2] = ["/tmp", "/dev/shm"];

/// One tool's cache.
#[derive(Clone, Debug, Serialize)]
pub struct Cache {
    /// The tool.
    pub name: &'static str,
    /// The user's cache, if it exists, is read-only and may be overlaid.
    #[serde(skip)]
    pub users: Option<PathBuf>,
    /// The workspace's cache, for a backend that moves the tool by its variables.
    #[serde(serialize_with = "paths::serialize")]
    pub own: PathBuf,
    /// Whether the policy already lets the command write where the tool looks.
    #[serde(skip)]
    is_writable: bool,
    /// Whether the policy lets an overlay cover that place.
    #[serde(skip)]
    may_overlay: bool,
    #[serde(skip)]
    sighting: Sighting,
}

impl Cache {
    /// Files of the user's cache that change when the user's own tool writes to it.
    pub fn signs_of_activity(&self) -> impl Iterator<Item = PathBuf> {
        // The system would take `..` from a link's target.
        let in_users = |name: &&str| match (self.users.as_ref()?, name.strip_prefix("../")) {
            (_, Some(beside)) => Some(self.sighting.asked.with_file_name(beside)),
            (users, None) => Some(users.join(name)),
        };
        self.wiring().activity.iter().filter_map(in_users)
    }

    /// Whether this project uses the tool, and nothing shows when the user's own has been at work.
    pub fn changes_unseen(&self) -> bool {
        self.sighting.has_sign && self.wiring().activity.is_empty()
    }

    /// Whether a folder at its top is one whole, which must not be mixed with the user's.
    pub fn holds_installs(&self) -> bool {
        self.wiring().holds_installs
    }

    fn wiring(&self) -> &'static CacheWiring {
        self.sighting.wiring
    }

    /// Whether the tool can write where it would outside. An absent cache can be made in an overlay.
    fn stays(&self, overlaid: &[&Path]) -> bool {
        let holds_it = |cache: &&Path| paths::contains(cache, &self.sighting.found.path);
        self.is_writable || (self.may_overlay && overlaid.iter().any(holds_it))
    }
}

impl Sighted {
    /// Gives a policy whose rules are decided its caches.
    pub fn add_to(self, policy: &mut Policy) {
        let folder = policy.store.caches();
        let caches = self.caches.into_iter().map(|mut sighting| {
            let is_hidden = |file: &mut Settings| policy.access(&file.path) == Access::None;
            sighting.settings.take_if(is_hidden);
            (sighting.projects_choice).take_if(|it| policy.access(&it.file) == Access::None);
            let path = &sighting.found.path;
            let access = policy.access(path);
            let is_writable = |path: &PathBuf| policy.access(path) == Access::Write;
            let may_be_planted =
                sighting.may_be_planted || sighting.found.links.iter().any(is_writable);
            let may_overlay =
                access == Access::Read && !may_be_planted && is_only_a_cache(policy, path);
            let is_usable = may_overlay && sighting.found.object == Object::Folder;
            Cache {
                name: sighting.wiring.name,
                users: is_usable.then(|| path.clone()),
                own: paths::join_template(&folder, sighting.wiring.name),
                is_writable: access == Access::Write,
                may_overlay,
                sighting,
            }
        });
        policy.caches = caches.collect();
    }
}

/// In an overlay, a write that should be refused would seem to succeed, and a socket is dead.
fn is_only_a_cache(policy: &Policy, folder: &Path) -> bool {
    let is_protection = |rule: &&Rule| rule.action == Action::Protect;
    let protected = policy.rules.iter().filter(is_protection);
    let mut others = [&policy.home, &policy.workspace]
        .into_iter()
        .chain(&policy.network.sockets)
        .chain(&policy.own_paths)
        .chain(protected.map(|rule| &rule.path))
        .map(PathBuf::as_path)
        .chain(SHARED_FOLDERS.map(Path::new));
    policy.rule_for(folder).filter(is_protection).is_none()
        && !paths::contains(&policy.workspace, folder)
        && !others.any(|path| paths::contains(folder, path))
}
