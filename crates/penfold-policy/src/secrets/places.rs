//! From the templates of the data file to paths.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use foldhash::HashSet;

use crate::{Host, data, os, paths};

/// A path that a template stands for, as it is spelt.
pub struct Place {
    pub path: PathBuf,
    /// A variable may have been set by a workspace's `.env`, and to anything.
    pub is_from_a_variable: bool,
}

/// Expands templates for one host.
pub struct Places<'a> {
    host: &'a Host,
    /// The template of each folder that a variable has moved, and where to.
    moved: Vec<(&'static str, PathBuf)>,
    /// The entries of home, where only what exists is wanted.
    in_home: Option<HashSet<OsString>>,
}

impl<'a> Places<'a> {
    pub fn new(host: &'a Host) -> Self {
        let mut moved = Vec::new();
        for (from, to) in pairs(data::MOVED_FOLDERS) {
            // Tools follow the command's value of a variable that is pinned for penfold.
            let name = to.trim_start_matches('$');
            let commands = host
                .environment
                .pinned(name)
                .and(host.environment.get(name));
            for place in host
                .expand(to)
                .into_iter()
                .chain(commands.map(PathBuf::from))
            {
                let entry = (from, place);
                if entry.1.is_absolute()
                    && host.expand(from).as_ref() != Some(&entry.1)
                    && !moved.contains(&entry)
                {
                    moved.push(entry);
                }
            }
        }
        Self {
            host,
            moved,
            in_home: None,
        }
    }

    /// One listing then saves a look at each place of a tool that is not in use.
    pub fn leave_out_what_home_lacks(&mut self) {
        let names = os::entries(&self.host.home).map(|(name, _)| name.to_ascii_lowercase());
        self.in_home = Some(names.collect()).filter(|all: &HashSet<_>| !all.is_empty());
    }

    fn is_left_out(&self, template: &str) -> bool {
        let top = || template.strip_prefix("~/")?.split('/').next();
        let lacks = |names: &HashSet<OsString>| {
            top().is_some_and(|top| !names.contains(&OsStr::new(top).to_ascii_lowercase()))
        };
        self.in_home.as_ref().is_some_and(lacks)
    }

    /// The usual place of each template, and after it any that a variable gives it.
    pub fn of(&self, templates: &[&str]) -> Vec<Place> {
        let mut places = Vec::new();
        for template in templates.iter().filter(|it| !self.is_left_out(it)) {
            places.extend(self.host.expand(template).map(|path| Place {
                path,
                is_from_a_variable: template.starts_with('$'),
            }));
            places.extend(self.moved.iter().filter_map(|(from, to)| {
                let rest = template.strip_prefix(from)?;
                let rest = if rest.is_empty() {
                    rest
                } else {
                    rest.strip_prefix('/')?
                };
                Some(Place {
                    path: paths::join_template(to, rest),
                    is_from_a_variable: true,
                })
            }));
        }
        places
    }
}

/// The entries of a list of `LEFT=RIGHT`.
pub fn pairs(list: &'static [&'static str]) -> impl Iterator<Item = (&'static str, &'static str)> {
    list.iter().filter_map(|entry| entry.split_once('='))
}
