//! Every look at the disk that hiding secrets needs.

use std::env;
use std::path::{Path, PathBuf};

use crate::locate::{Locator, read_untrusted};
use crate::{Host, Located, Object, Settings, data, paths};

const HIDDEN_HERE: &[&str] = if cfg!(windows) {
    data::HIDDEN_ON_WINDOWS
} else {
    data::HIDDEN_ON_LINUX
};
const LIMIT_MIB: u64 = 1;

/// What is at each path that may hold a secret.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    home: PathBuf,
    workspace: PathBuf,
    stores: Vec<(Located, bool)>,
    pub(super) npmrc: Option<(PathBuf, String)>,
}

impl Facts {
    pub fn gather(host: &Host, workspace: &Path, _: &Settings, locator: &mut Locator<'_>) -> Self {
        let listed = listed_paths(host).into_iter();
        let stores = listed.filter_map(|(path, named)| Some((locator.locate(&path).ok()?, named)));
        let stores = stores.collect();
        let found = locator.locate(&host.home.join(".npmrc")).ok();
        let npmrc = found.filter(|it| it.object == Object::File).and_then(|it| {
            let bytes = read_untrusted(&it.path, LIMIT_MIB).ok()?;
            let text = String::from_utf8_lossy(&bytes);
            let text = text.trim_start_matches('\u{feff}');
            Some((it.path, super::npmrc::harmless_part(text)))
        });
        Self {
            home: host.home.clone(),
            workspace: workspace.to_owned(),
            stores,
            npmrc,
        }
    }

    /// The paths that are hidden unless a rule of the user's opens them.
    pub fn to_hide(&self) -> Vec<Located> {
        let Self {
            home, workspace, ..
        } = self;
        let is_wanted = |(found, is_from_a_variable): &&(Located, bool)| {
            // A variable may be set to `/dev/null`, or to a folder that holds much else.
            let is_too_wide = paths::contains(&found.path, home)
                || (*is_from_a_variable && paths::contains(&found.path, workspace));
            let is_a_device = found.path.starts_with("/dev") && !found.path.starts_with("/dev/shm");
            !is_too_wide && !is_a_device
        };
        let wanted = self.stores.iter().filter(is_wanted);
        wanted.map(|(found, _)| found.clone()).collect()
    }
}

impl Host {
    /// Every default credential store, present or absent, with links resolved.
    pub fn credential_stores(&self) -> Vec<PathBuf> {
        let facts = Facts::gather(
            self,
            &self.home,
            &Settings::default(),
            &mut Locator::default(),
        );
        let stores = facts.stores.into_iter().map(|(found, _)| found.path);
        stores
            .filter(|path| !paths::contains(path, &self.home))
            .collect()
    }
}

/// Each listed path as it is spelt, and whether a variable names it.
fn listed_paths(host: &Host) -> Vec<(PathBuf, bool)> {
    let templates = data::HIDDEN.iter().chain(HIDDEN_HERE);
    let single = templates.filter_map(|one| Some((host.expand(one)?, one.starts_with('$'))));
    let lists = data::HIDDEN_LISTS
        .iter()
        .filter_map(|name| host.environment.get(name));
    let listed = lists
        .flat_map(env::split_paths)
        .filter(|path| path.is_absolute());
    single.chain(listed.map(|path| (path, true))).collect()
}
