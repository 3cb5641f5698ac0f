//! The survey's look for the user's caches.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::settings::Settings;
use crate::data::{self, CacheWiring};
use crate::locate::Locator;
use crate::{Environment, Error, Located, Object, Survey, os, paths};

/// How settings files name the home folder.
const HOME_NAMES: [&str; 3] = ["~", "${HOME}", "${user.home}"];

#[derive(Clone, Debug, Default)]
pub struct Sighted {
    pub(super) caches: Vec<Sighting>,
    pub(super) npmrc: Option<Settings>,
}

/// Where one tool would look for its cache, and what is there.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub wiring: &'static CacheWiring,
    /// As the tool spells it, links and all.
    pub asked: PathBuf,
    pub found: Located,
    pub settings: Option<Settings>,
    pub has_sign: bool,
    pub has_rival: bool,
}

impl Sighted {
    pub fn look(survey: &Survey, locator: &mut Locator<'static>) -> Result<Self, Error> {
        let (entries, changes) = (&survey.settings.env, &survey.request.variables);
        let callers = &survey.host.environment;
        let changed = (!entries.is_empty() || !changes.is_empty())
            .then(|| callers.for_command(entries, changes))
            .transpose()?;
        let mut finder = Finder {
            survey,
            environment: changed.as_ref().unwrap_or(callers),
            locator,
            read: Vec::new(),
        };
        let caches = data::CACHES.iter().filter_map(|wiring| finder.look(wiring));
        Ok(Self {
            caches: caches.collect(),
            npmrc: finder.npmrc(),
        })
    }
}

struct Finder<'a> {
    survey: &'a Survey,
    environment: &'a Environment,
    locator: &'a mut Locator<'static>,
    /// Several caches share a settings file.
    read: Vec<(&'static [&'static str], Option<Settings>)>,
}

impl Finder<'_> {
    fn look(&mut self, wiring: &'static CacheWiring) -> Option<Sighting> {
        let settings = self.settings(wiring.settings);
        let asked = self.first(os::cache_locations(wiring), settings.as_ref())?;
        let found = self.locator.locate(&asked).ok()?;
        let exists = found.object == Object::Folder;
        let has_sign =
            self.is_in_project(wiring.sign) || (!exists && self.is_on_path(wiring.program));
        Some(Sighting {
            has_rival: (has_sign || exists) && self.is_in_project(wiring.rival),
            wiring,
            asked,
            found,
            settings,
            has_sign,
        })
    }

    /// `~/.npmrc`, unless the user has pointed npm at another file.
    fn npmrc(&self) -> Option<Settings> {
        let is_pointer = |(name, _): (&OsStr, _)| name.eq_ignore_ascii_case(data::NPMRC_VARIABLE);
        let mut read = self.read.iter();
        let (_, file) = read.find(|(templates, _)| templates.contains(&data::NPMRC_PATH))?;
        file.clone()
            .filter(|_| !self.environment.iter().any(is_pointer))
    }

    fn is_in_project(&self, name: &str) -> bool {
        !name.is_empty() && self.survey.cwd.join(name).symlink_metadata().is_ok()
    }

    fn is_on_path(&self, program: &str) -> bool {
        let path = self.environment.get("PATH").filter(|_| !program.is_empty());
        let mut folders = path.into_iter().flat_map(env::split_paths);
        folders.any(|folder| folder.join(program).symlink_metadata().is_ok())
    }

    fn settings(&mut self, templates: &'static [&'static str]) -> Option<Settings> {
        if let Some((_, file)) = self.read.iter().find(|(known, _)| *known == templates) {
            return file.clone();
        }
        let path = self.first(templates, None)?;
        let found = self.locator.locate(&path).ok()?;
        let file = (found.object == Object::File)
            .then(|| Settings::read(found.path))
            .flatten();
        self.read.push((templates, file.clone()));
        file
    }

    fn first(&self, templates: &[&str], settings: Option<&Settings>) -> Option<PathBuf> {
        templates.iter().find_map(|template| {
            let (start, rest) = template.split_once('/').unwrap_or((template, ""));
            Some(paths::join_template(&self.start(start, settings)?, rest))
        })
    }

    /// The folder that the first part of a template stands for.
    fn start(&self, start: &str, settings: Option<&Settings>) -> Option<PathBuf> {
        let home = &self.survey.host.home;
        let (source, selector) = start.split_once('[').unwrap_or((start, ""));
        let value = match source.split_at_checked(1)? {
            ("$", name) => self.environment.get(name)?,
            ("@", key) => settings?.get(key)?.as_ref(),
            _ => return Some(home.clone()),
        };
        let path = select(value, selector.trim_end_matches(']'))?;
        let in_home = HOME_NAMES
            .iter()
            .find_map(|name| path.strip_prefix(name).ok());
        Some(in_home.map_or_else(|| self.survey.cwd.join(&path), |rest| home.join(rest)))
    }
}

fn select(value: &OsStr, selector: &str) -> Option<PathBuf> {
    let path = match selector {
        "" => value.into(),
        "0" => env::split_paths(value).next()?,
        property => {
            let mut options = value.to_str()?.split_whitespace().rev();
            let text =
                options.find_map(|option| option.strip_prefix(property)?.strip_prefix('='))?;
            text.trim_matches('"').into()
        }
    };
    (path != Path::new("")).then_some(path)
}
