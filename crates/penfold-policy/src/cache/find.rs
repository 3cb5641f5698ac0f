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

const LONGEST_PATH: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Sighted {
    pub(super) caches: Vec<Sighting>,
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
    /// Whether a link on the way lies in a folder that has been a workspace.
    pub may_be_planted: bool,
    pub projects_choice: Option<ProjectsChoice>,
}

/// The place that a file of the project sends the tool to instead.
#[derive(Clone, Debug)]
pub(super) struct ProjectsChoice {
    pub file: PathBuf,
    pub path: PathBuf,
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
        let places = os::cache_locations(wiring);
        let (rank, asked) = self.first(places, settings.as_ref())?;
        let found = self.locator.locate(&asked).ok()?;
        let is_this_one = |link: &PathBuf| link.file_name() == asked.file_name();
        if wiring.only_if_linked && !found.links.iter().any(is_this_one) {
            return None;
        }
        let (store, host) = (self.survey.store.store(), &self.survey.host);
        let may_be_planted = (found.links.iter()).any(|link| store.lies_in_a_workspace(host, link));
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
            may_be_planted,
            projects_choice: places[..rank]
                .iter()
                .find_map(|it| self.projects_choice(it, wiring.project_top)),
        })
    }

    fn projects_choice(&mut self, template: &str, top: &str) -> Option<ProjectsChoice> {
        let (name, key) = template.strip_prefix("./")?.split_once('@')?;
        self.project_folders(top).into_iter().find_map(|folder| {
            let file = self.read(paths::join(&folder, name))?;
            let asked = self.place(self.expand(file.get(key)?)?.into(), &folder);
            Some(ProjectsChoice {
                path: self.locator.locate(&asked).ok()?.path,
                file: file.path,
            })
        })
    }

    /// Where a tool looks for the project's settings, the nearest first.
    fn project_folders(&mut self, top: &str) -> Vec<PathBuf> {
        let Survey { cwd, workspace, .. } = self.survey;
        if top.is_empty() {
            let is_searched = |up: &&Path| *up == cwd || paths::contains(workspace, up);
            let folders = paths::ancestors(cwd).take_while(is_searched);
            return folders.map(Path::to_owned).collect();
        }
        let is_the_top = |up: &&Path| {
            let found = self.locator.locate(&paths::join(up, top));
            found.is_ok_and(|found| found.object == Object::File)
        };
        vec![
            paths::ancestors(cwd)
                .find(is_the_top)
                .unwrap_or(cwd)
                .to_owned(),
        ]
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
        let (_, path) = self.first(templates, None)?;
        self.read(path)
    }

    fn read(&mut self, path: PathBuf) -> Option<Settings> {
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

    /// The first of the user's templates that has a value: its place in the list, and that value.
    fn first(
        &mut self,
        templates: &[&str],
        settings: Option<&Settings>,
    ) -> Option<(usize, PathBuf)> {
        let mut users = templates
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.starts_with("./"));
        users.find_map(|(rank, template)| {
            let (file, place) = template.split_at(template.find('@').unwrap_or(0));
            let own = (!file.is_empty()).then(|| self.settings(&[file]));
            let settings = own.as_ref().map_or(settings, Option::as_ref);
            let (start, rest) = place.split_once('/').unwrap_or((place, ""));
            Some((
                rank,
                paths::join_template(&self.start(start, settings)?, rest),
            ))
        })
    }

    /// The folder that the first part of a template stands for.
    fn start(&self, start: &str, settings: Option<&Settings>) -> Option<PathBuf> {
        let (source, selector) = start.split_once('[').unwrap_or((start, ""));
        let selector = selector.trim_end_matches(']');
        let path = match source.split_at_checked(1)? {
            ("$", name) => select(self.environment.get(name)?, selector)?,
            ("@", key) => select(self.expand(settings?.get(key)?)?.as_ref(), selector)?,
            _ => return Some(self.survey.host.home.clone()),
        };
        Some(self.place(path, &self.survey.cwd))
    }

    fn place(&self, path: PathBuf, base: &Path) -> PathBuf {
        let in_home = HOME_NAMES
            .iter()
            .find_map(|name| path.strip_prefix(name).ok());
        in_home.map_or_else(|| base.join(&path), |rest| self.survey.host.home.join(rest))
    }

    /// Fills in each `${NAME}`, or Maven's `${env.NAME}`. With one that is unknown there is no value.
    fn expand(&self, setting: &str) -> Option<String> {
        let home = HOME_NAMES.iter().find(|name| setting.starts_with(**name));
        let (home, rest) = setting.split_at(home.map_or(0, |name| name.len()));
        let mut pieces = rest.split("${");
        let start = format!("{home}{}", pieces.next()?);
        // A run may have written it, and it may go into a variable of the next.
        let is_a_path = |text: &String| text.len() <= LONGEST_PATH && !text.contains('\0');
        pieces.try_fold(Some(start).filter(is_a_path)?, |text, piece| {
            let (name, after) = piece.split_once('}')?;
            let value = self.environment.harmless(name.trim_start_matches("env."))?;
            Some(text + value + after).filter(is_a_path)
        })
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
