//! Package caches: the user's are read, and what a run adds is kept for its workspace.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::data::CacheWiring;
use crate::{Environment, paths};

/// One tool's cache.
#[derive(Clone, Debug, Serialize)]
pub struct Cache {
    /// The tool.
    pub name: &'static str,
    /// The user's cache, if it exists and is readable.
    #[serde(skip)]
    pub users: Option<PathBuf>,
    /// The workspace's cache, for a backend that moves the tool by its variables.
    #[serde(serialize_with = "paths::serialize")]
    pub own: PathBuf,
    #[serde(skip)]
    redirect: Vec<(&'static str, String)>,
    #[serde(skip)]
    always: Vec<(&'static str, String)>,
}

impl Cache {
    pub(crate) fn new(
        wiring: &CacheWiring,
        users: Option<PathBuf>,
        caches: &Path,
        caller: &Environment,
    ) -> Self {
        let own = caches.join(wiring.name);
        let users_text = users.as_deref().unwrap_or(&own).to_string_lossy();
        let fill = |(name, template): &(&'static str, &str)| {
            let callers = caller.get(name).unwrap_or_default().to_string_lossy();
            let value = template
                .replace("{own}", &own.to_string_lossy())
                .replace("{users}", &users_text)
                .replace("{caller}", &callers);
            (*name, value)
        };
        let read_through = wiring.read_through.iter().filter(|_| users.is_some());
        Self {
            name: wiring.name,
            redirect: wiring
                .redirect
                .iter()
                .chain(read_through)
                .map(fill)
                .collect(),
            always: wiring.always.iter().map(fill).collect(),
            users,
            own,
        }
    }

    /// The variables to set, in order. `overlaid` says that the user's cache is writable in place.
    pub fn variables(&self, overlaid: bool) -> impl Iterator<Item = (&str, &str)> {
        let redirect = self.redirect.iter().filter(move |_| !overlaid);
        redirect
            .chain(&self.always)
            .map(|(name, value)| (*name, value.as_str()))
    }
}
