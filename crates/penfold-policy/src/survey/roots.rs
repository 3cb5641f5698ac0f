//! What is in the folders that are to be writable.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Lookup, Survey, git};
use crate::locate::Locator;
use crate::paths::PathSet;
use crate::{Error, Located, Object, data, os};

/// One of the default protected names, at the top of a root.
#[derive(Clone, Debug)]
pub struct ProtectedName {
    pub name: &'static str,
    pub is_in_workspace: bool,
    pub found: Located,
    /// The settings files in it that are links.
    pub links: Vec<Lookup>,
}

/// An entry at the top of the workspace.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: PathBuf,
    pub is_an_empty_folder: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The roots that cannot be listed.
    pub locked: Vec<PathBuf>,
    /// The workspace's entries, up to the first that is neither `.git` nor an empty folder.
    pub first_entries: Vec<Entry>,
    /// All but `.git`, which is among the facts about git.
    pub names: Vec<ProtectedName>,
    /// Those of `reserved_if_in_home` that are folders there.
    pub in_home: Vec<&'static str>,
    /// The files that hold the user's hooks for agents.
    pub agent_settings: Vec<Lookup>,
    pub git: git::Facts,
}

impl Facts {
    /// Searches nothing if a root is a folder such as home, which can never be writable.
    pub fn gather(survey: &Survey, locator: &mut Locator<'static>) -> Result<Option<Self>, Error> {
        let Survey {
            host, workspace, ..
        } = survey;
        let asked = survey.config.roots().chain([&survey.entrance.found]);
        let folders = asked.filter(|root| root.object == Object::Folder);
        let roots: PathSet = folders.map(|root| root.path.clone()).collect();
        if !roots.iter().all(|root| host.may_be_a_root(root)) {
            return Ok(None);
        }
        let mut facts = Self {
            first_entries: first_entries(workspace),
            ..Self::default()
        };
        for root in roots.iter() {
            facts
                .locked
                .extend(os::is_locked(root).then(|| root.clone()));
            for name in data::PROTECTED.iter().filter(|name| **name != ".git") {
                let found = locator.locate(&root.join(name))?;
                let is_obeyed = |name: &OsStr| data::SETTINGS_NAMES.iter().any(|it| name == *it);
                let links = match found.object {
                    Object::Folder => locator.links_in(&found.path, is_obeyed),
                    _ => Vec::new(),
                };
                facts.names.push(ProtectedName {
                    name,
                    is_in_workspace: root == workspace,
                    found,
                    links,
                });
            }
        }
        for name in data::RESERVED_IF_IN_HOME {
            let found = locator.locate(&host.home.join(name));
            let is_there = found.is_ok_and(|found| found.object == Object::Folder);
            facts.in_home.extend(is_there.then_some(name));
        }
        let settings = host.expand_all(data::AGENTS_SETTINGS);
        facts.agent_settings = Vec::from_iter(settings.filter_map(|it| locator.look_up(it).ok()));
        facts.git = git::Facts::gather(survey, &roots, locator)?;
        Ok(Some(facts))
    }
}

fn first_entries(workspace: &Path) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (name, is_folder) in os::entries(workspace) {
        let is_git = name == ".git";
        // Only a protected name can be a placeholder, so no other is opened.
        let is_an_empty_folder = is_folder
            && !is_git
            && data::PROTECTED.iter().any(|known| name == *known)
            && os::entries(&workspace.join(&name)).next().is_none();
        entries.push(Entry {
            name: name.into(),
            is_an_empty_folder,
        });
        if !is_git && !is_an_empty_folder {
            break;
        }
    }
    entries
}
