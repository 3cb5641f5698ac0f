//! The survey's look for the user's caches.

use std::env;
use std::ffi::{OsStr, OsString};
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
    /// Whether a file of the project names it, which a run may have written.
    pub is_the_projects_choice: bool,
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
    read: Vec<(OsString, Option<Settings>)>,
}

impl Finder<'_> {
    fn look(&mut self, wiring: &'static CacheWiring) -> Option<Sighting> {
        let settings = self.settings(wiring.settings);
        let places = os::cache_locations(wiring).iter().copied();
        let (template, asked) = self.first(places.clone(), settings.as_ref())?;
        let found = self.locator.locate(&asked).ok()?;
        let is_this_one = |link: &PathBuf| link.file_name() == asked.file_name();
        if wiring.only_if_linked && !found.links.iter().any(is_this_one) {
            return None;
        }
        let is_in_the_project = |template: &str| template.starts_with("./");
        let is_the_projects_choice = is_in_the_project(template) && {
            let users = self.first(
                places.filter(|it| !is_in_the_project(it)),
                settings.as_ref(),
            );
            users.is_none_or(|(_, users)| users != asked)
        };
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
            is_the_projects_choice,
        })
    }

    /// `~/.npmrc`, unless the user has pointed npm at another file.
    fn npmrc(&mut self) -> Option<Settings> {
        let is_pointer = |(name, _): (&OsStr, _)| name.eq_ignore_ascii_case(data::NPMRC_VARIABLE);
        self.settings(&[data::NPMRC_PATH])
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

    /// The first of these files that has a place, whether or not it exists.
    fn settings(&mut self, templates: &[&str]) -> Option<Settings> {
        let (_, path) = self.first(templates.iter().copied(), None)?;
        if let Some((_, file)) = self
            .read
            .iter()
            .find(|(known, _)| known == path.as_os_str())
        {
            return file.clone();
        }
        let found = self.locator.locate(&path).ok()?;
        let file = (found.object == Object::File)
            .then(|| Settings::read(found.path))
            .flatten();
        self.read.push((path.into(), file.clone()));
        file
    }

    /// The first template that has a value, and that value.
    fn first<'t>(
        &mut self,
        mut templates: impl Iterator<Item = &'t str>,
        settings: Option<&Settings>,
    ) -> Option<(&'t str, PathBuf)> {
        templates.find_map(|template| {
            let (file, place) = template.split_at(template.find('@').unwrap_or(0));
            let own = (!file.is_empty()).then(|| self.settings(&[file]));
            let settings = own.as_ref().map_or(settings, Option::as_ref);
            let (start, rest) = place.split_once('/').unwrap_or((place, ""));
            let start = self.start(start, settings)?;
            Some((template, paths::join_template(&start, rest)))
        })
    }

    /// The folder that the first part of a template stands for.
    fn start(&self, start: &str, settings: Option<&Settings>) -> Option<PathBuf> {
        let home = &self.survey.host.home;
        let (source, selector) = start.split_once('[').unwrap_or((start, ""));
        let value = match source.split_at_checked(1)? {
            ("$", name) => self.environment.get(name)?,
            ("@", key) => settings?.get(key)?.as_ref(),
            (".", _) => return Some(self.survey.cwd.clone()),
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
