//! The hooks that git would run and the files that its config includes.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Repository;
use super::config::GitConfig;
use super::reader::Reader;
use crate::locate::read_untrusted;
use crate::survey::Lookup;
use crate::{Error, Located, Object, os, paths};

const GLOBAL_CONFIGS: [&str; 5] = [
    "$GIT_CONFIG_SYSTEM",
    "$GIT_CONFIG_GLOBAL",
    "$XDG_CONFIG_HOME/git/config",
    "~/.config/git/config",
    "~/.gitconfig",
];

/// Git's own limit on nested includes.
const MOST_INCLUDES: usize = 10;

/// The hooks of githooks(5) that hook managers install.
const MANAGED_HOOKS: &str = "applypatch-msg commit-msg post-applypatch post-checkout post-commit \
    post-merge post-rewrite pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push \
    pre-rebase prepare-commit-msg";

/// What a path is to git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The git folder's own `hooks`.
    OwnHooks,
    /// The git folder's own `config`.
    OwnConfig,
    /// A folder whose files run as hooks.
    HookFolder,
    /// A file that a config includes.
    Include,
    /// A script or config that an installed hook obeys if it is there.
    HookBody,
}

/// What one config, with all that it includes, makes git read or run.
#[derive(Clone, Debug, Default)]
pub struct Trusted {
    pub paths: Vec<(Role, Located)>,
    /// The hooks that are links, and the global config files.
    pub files: Vec<Lookup>,
    /// Whether the config and all that it names could be read.
    pub is_complete: bool,
}

/// What the hooks in one folder lead to.
#[derive(Default)]
pub(super) struct HookFolder {
    links: Vec<Lookup>,
    /// The files that their managers obey, from the top of the working tree.
    bodies: BTreeSet<PathBuf>,
}

impl Reader<'_> {
    pub(super) fn read_global_config(&mut self) -> Result<(), Error> {
        let (host, mut trusted) = (&self.survey.host, Trusted::default());
        let templates = [os::SYSTEM_GIT_CONFIGS, &GLOBAL_CONFIGS].concat();
        let mut configs = Vec::new();
        for path in host.expand_all(&templates) {
            let Ok(file) = self.locator.look_up(path) else {
                continue;
            };
            if file.found.object == Object::File {
                configs.push((file.asked.clone(), self.config(&file.asked)?));
            }
            trusted.files.push(file);
        }
        let of_variables = Rc::new(GitConfig::of_variables(&host.environment));
        configs.push((
            "GIT_CONFIG_COUNT or GIT_CONFIG_PARAMETERS".into(),
            of_variables,
        ));
        self.global_hooks = self.read_includes(configs, &mut trusted)?;
        // Only the absolute ones lead anywhere without a working tree.
        for (file, named) in self.global_hooks.clone() {
            self.add_hooks_path(None, &file, &named, &mut trusted)?;
        }
        self.facts.global = trusted;
        Ok(())
    }

    pub(super) fn read_trusted(
        &mut self,
        worktree: &Path,
        repository: &Repository,
    ) -> Result<(), Error> {
        let (common, mut trusted) = (&repository.common.path, Trusted::default());
        let hooks = self.locator.locate(&common.join("hooks"))?;
        self.add_hook_folder(Some(worktree), Role::OwnHooks, hooks, &mut trusted)?;
        let config = self.locator.locate(&common.join("config"))?;
        let has_config = config.object == Object::File;
        trusted.paths.push((Role::OwnConfig, config));

        let mut configs = Vec::new();
        for file in [
            common.join("config"),
            repository.gitdir.path.join("config.worktree"),
        ] {
            configs.push((file.clone(), self.config(&file)?));
        }
        let named = self.read_includes(configs, &mut trusted)?;
        for (file, named) in named.into_iter().chain(self.global_hooks.clone()) {
            self.add_hooks_path(Some(worktree), &file, &named, &mut trusted)?;
        }
        let is_locked = |found: &Located| {
            found.is_locked_away() || (found.object == Object::Folder && os::is_locked(&found.path))
        };
        let files = trusted.files.iter().map(|file| &file.found);
        let mut all = trusted.paths.iter().map(|(_, found)| found).chain(files);
        trusted.is_complete = has_config && !all.any(is_locked);
        self.facts.trusted.insert(worktree.to_owned(), trusted);
        Ok(())
    }

    /// Notes what the configs include, and returns each `core.hooksPath` with the file that has it.
    fn read_includes(
        &mut self,
        mut configs: Vec<(PathBuf, Rc<GitConfig>)>,
        trusted: &mut Trusted,
    ) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
        let (mut hooks, mut seen) = (Vec::new(), BTreeSet::new());
        for _ in 0..=MOST_INCLUDES {
            for (file, config) in std::mem::take(&mut configs) {
                self.count(&file, config.hooks.len())?;
                hooks.extend(config.hooks.iter().map(|it| (file.clone(), it.clone())));
                let base = file.parent().filter(|base| base.is_absolute());
                for named in &config.includes {
                    for (path, found) in self.interpolate(base, &file, named)? {
                        if seen.insert(found.path.clone()) {
                            configs.push((path.clone(), self.config(&path)?));
                        }
                        trusted.paths.push((Role::Include, found));
                    }
                }
            }
        }
        Ok(hooks)
    }

    fn add_hooks_path(
        &mut self,
        worktree: Option<&Path>,
        file: &Path,
        named: &Path,
        trusted: &mut Trusted,
    ) -> Result<(), Error> {
        for (path, found) in self.interpolate(worktree, file, named)? {
            self.add_hook_folder(worktree, Role::HookFolder, found, trusted)?;
            // Husky's hooks in `_` run the scripts of the same names in the folder above.
            let above = path.parent().filter(|_| path.ends_with("_"));
            let Some(above) = above.and_then(|above| self.follow(above)) else {
                continue;
            };
            let mut tops = worktree.into_iter().chain([&*self.survey.workspace]);
            if !tops.any(|top| paths::contains(&above.path, top)) {
                self.add_hook_folder(worktree, Role::HookFolder, above, trusted)?;
                continue;
            }
            for name in MANAGED_HOOKS.split(' ') {
                let found = self.follow(&above.path.join(name));
                (trusted.paths).extend(found.map(|found| (Role::HookBody, found)));
            }
        }
        Ok(())
    }

    fn add_hook_folder(
        &mut self,
        worktree: Option<&Path>,
        role: Role,
        found: Located,
        trusted: &mut Trusted,
    ) -> Result<(), Error> {
        if found.object == Object::Folder {
            let entry = self.hook_folders.entry(found.path.clone());
            let folder = entry.or_insert_with(|| {
                Rc::new(HookFolder {
                    links: self.locator.links_in(&found.path, |_| true),
                    bodies: bodies_of_hooks_in(&found.path),
                })
            });
            let folder = Rc::clone(folder);
            self.count(&found.path, folder.links.len() + folder.bodies.len())?;
            trusted.files.extend(folder.links.iter().cloned());
            for body in folder
                .bodies
                .iter()
                .filter_map(|it| Some(worktree?.join(it)))
            {
                (trusted.paths).extend(self.follow(&body).map(|found| (Role::HookBody, found)));
            }
        }
        trusted.paths.push((role, found));
        Ok(())
    }

    /// What a value of git-config(1)'s type `pathname` can mean, as spelt and as found.
    fn interpolate(
        &mut self,
        base: Option<&Path>,
        file: &Path,
        named: &Path,
    ) -> Result<Vec<(PathBuf, Located)>, Error> {
        let places = match named.to_str().and_then(|it| it.strip_prefix("%(prefix)/")) {
            Some(rest) => Vec::from_iter(self.git_prefixes().iter().map(|it| it.join(rest))),
            None => Vec::from_iter(match self.survey.host.absolute_from(base, named) {
                // Past a limit, which is noted below.
                Err(Error::Io { .. }) => Some(named.to_owned()),
                other => other.ok(),
            }),
        };
        let mut all = Vec::new();
        for path in places {
            all.extend(self.follow_named(file, &path)?.map(|found| (path, found)));
        }
        Ok(all)
    }

    /// Where each git on the `PATH` is installed.
    fn git_prefixes(&mut self) -> BTreeSet<PathBuf> {
        let search_path = self.survey.host.environment.get("PATH").unwrap_or_default();
        let folders = env::split_paths(search_path).filter(|folder| folder.is_absolute());
        let programs = folders.map(|folder| folder.join(format!("git{}", env::consts::EXE_SUFFIX)));
        let found = programs.filter_map(|program| self.follow(&program));
        let found = found.filter(|found| found.object == Object::File);
        let tops = found.filter_map(|found| Some(found.path.parent()?.parent()?.to_owned()));
        // Git for Windows starts from a wrapper above its prefix.
        let below: &[&str] = match cfg!(windows) {
            true => &["", "mingw64", "clangarm64"],
            false => &[""],
        };
        (tops.flat_map(|top| below.iter().map(move |rest| top.join(rest)))).collect()
    }
}

/// The stubs of pre-commit and Lefthook hold no commands: those are in files of the working tree.
fn bodies_of_hooks_in(folder: &Path) -> BTreeSet<PathBuf> {
    let is_managed = |name: &OsStr| MANAGED_HOOKS.split(' ').any(|hook| name == hook);
    let mut bodies = BTreeSet::new();
    for (name, _) in os::entries(folder).filter(|(name, _)| is_managed(name)) {
        let bytes = read_untrusted(&folder.join(name), 1).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        if text.contains("hook-impl") {
            let words = text.split([' ', '\r', '\n', ')']);
            let mut named = words.filter_map(|word| word.strip_prefix("--config="));
            let named = named.next().unwrap_or(".pre-commit-config.yaml");
            bodies.insert(named.trim_matches(['"', '\'']).into());
        }
        // https://lefthook.dev/configuration/
        for stem in ["lefthook", "lefthook-local"] {
            if text.contains("lefthook") {
                bodies.insert(format!(".{stem}").into());
                for start in ["", ".", ".config/"] {
                    let endings = ["yml", "yaml", "toml", "json", "jsonc"];
                    bodies.extend(endings.map(|end| format!("{start}{stem}.{end}").into()));
                }
            }
        }
    }
    bodies
}
