//! The caller's surroundings.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::locate::Locator;
use crate::{Environment, Error, Store, locate, os, paths, roots};

/// The user's home, the current directory and the variables that a policy starts from.
#[derive(Clone, Debug)]
pub struct Host {
    /// The user's home, with links resolved.
    pub home: PathBuf,
    /// The current directory, unless it has been removed.
    pub current_dir: Option<PathBuf>,
    /// All of the caller's variables, secrets included.
    pub environment: Environment,
}

impl Host {
    /// The name of PID 1 in a run that has its own, by which it is known even without its variables.
    pub const SUPERVISOR_NAME: &CStr = c"penfold-init";

    /// The surroundings of this process.
    pub fn current() -> Result<Self, Error> {
        let home = env::home_dir().filter(|home| home.is_absolute());
        Ok(Self {
            home: locate(&home.ok_or(Error::NoHome)?)?.path,
            current_dir: env::current_dir().ok(),
            environment: env::vars_os().collect(),
        })
    }

    /// Whether this process is itself confined by penfold.
    pub fn is_inside_a_run(&self) -> bool {
        let is_ours = |name: Vec<u8>| name.trim_ascii_end() == Self::SUPERVISOR_NAME.to_bytes();
        self.environment.get(Environment::INSIDE).is_some()
            || (cfg!(unix) && fs::read("/proc/1/comm").is_ok_and(is_ours))
    }

    /// Where the user's config file is looked for.
    pub fn config_file(&self) -> PathBuf {
        self.first_of(os::CONFIG_FOLDERS).join("config.toml")
    }

    /// What penfold keeps for this user.
    pub fn store(&self) -> Result<Store, Error> {
        self.store_by(&mut Locator::default())
    }

    pub(crate) fn store_by(&self, locator: &mut Locator<'_>) -> Result<Store, Error> {
        let found = locator.locate(&self.first_of(os::STATE_FOLDERS))?;
        Ok(Store::at(found.path))
    }

    /// Whether a folder could be granted as a writable root.
    pub fn may_be_a_root(&self, folder: &Path) -> bool {
        roots::refusal(self, folder).is_none()
    }

    /// Makes a path absolute as a flag's value is: from `~`, or from the current directory.
    pub fn absolute(&self, path: &Path) -> Result<PathBuf, Error> {
        self.absolute_from(self.current_dir.as_deref(), path)
    }

    pub(crate) fn absolute_from(&self, base: Option<&Path>, path: &Path) -> Result<PathBuf, Error> {
        if path.as_os_str().is_empty() {
            Err(Error::EmptyPath)
        } else if let Ok(rest) = path.strip_prefix("~") {
            Ok(self.home.join(rest))
        } else if path.is_absolute() {
            Ok(path.to_owned())
        } else {
            Ok(base.ok_or(Error::NoCurrentDirectory)?.join(path))
        }
    }

    /// A path of the data files: `~/rest`, `$NAME/rest` or `/rest`.
    pub fn expand(&self, template: &str) -> Option<PathBuf> {
        let (first, rest) = template.split_once('/').unwrap_or((template, ""));
        let start = match (first, first.strip_prefix('$')) {
            ("~", _) => &self.home,
            (_, Some(name)) => Path::new(self.environment.get(name)?),
            _ => return Some(PathBuf::from(template)),
        };
        start
            .is_absolute()
            .then(|| paths::join_template(start, rest))
    }

    pub(crate) fn expand_all(&self, templates: &[&str]) -> impl Iterator<Item = PathBuf> {
        templates.iter().filter_map(|entry| self.expand(entry))
    }

    fn first_of(&self, templates: &[&str]) -> PathBuf {
        let first = self.expand_all(templates).next();
        first.unwrap_or_else(|| self.home.join("penfold"))
    }
}
