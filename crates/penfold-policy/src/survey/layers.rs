//! The three layers of settings: the user's file, the workspace's file and the flags.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::{Surveyor, why_missing};
use crate::{Action, ConfigFile, Error, Located, Object, Origin, Placeholder, Settings, paths};

const MOST_PATHS: usize = 20_000;

const UNEXPANDED: &str =
    "it does not exist, and patterns and variables are not expanded; name each path";

impl Surveyor {
    pub(super) fn read_layers(&mut self) -> Result<(), Error> {
        let workspace = self.survey.workspace.clone();
        let users = self.read_users_config()?;
        let mut workspaces = self.read_workspaces_config()?;
        if let Some(file) = &mut workspaces {
            file.keep_only_what_tightens(&mut self.survey.notices);
        }
        for (file, origin) in [
            (users, Origin::UserConfig),
            (workspaces, Origin::WorkspaceConfig),
        ] {
            if let Some(ConfigFile { path, settings }) = file {
                self.survey.config_files.push((origin, path));
                self.add_layer(settings, origin, Some(&workspace))?;
            }
        }
        let here = self.survey.host.current_dir.clone();
        self.add_layer(
            self.survey.request.flags.clone(),
            Origin::Flag,
            here.as_deref(),
        )
    }

    fn read_users_config(&mut self) -> Result<Option<ConfigFile>, Error> {
        let Some(asked) = &self.survey.request.config else {
            return ConfigFile::read(&self.survey.host.config_file());
        };
        let path = self.survey.host.absolute(asked)?;
        let Some(file) = ConfigFile::read(&path)? else {
            let source = io::Error::new(io::ErrorKind::NotFound, "it does not exist");
            return Err(Error::UnreadableConfig { path, source });
        };
        let found = self.locate_grant(&path)?;
        self.survey.own_paths.push(found.path.clone());
        self.restrict(found, Action::Protect, Origin::Penfold, None);
        Ok(Some(file))
    }

    /// A run can plant a link here, and a parse error would quote from the file that it leads to.
    fn read_workspaces_config(&mut self) -> Result<Option<ConfigFile>, Error> {
        let path = self.survey.workspace.join(".penfold").join("config.toml");
        let found = self.locator.locate(&path)?;
        match found.object {
            Object::Absent => Ok(None),
            _ if !paths::contains(&self.survey.workspace, &found.path) => Err(Error::BadPath {
                role: "the workspace's config",
                path,
                problem: "it is a link to a file outside the workspace; put the file itself there",
            }),
            _ => {
                let file = ConfigFile::read(&path)?;
                if !found.links.is_empty() {
                    self.restrict(found, Action::Protect, Origin::ProtectedName, None);
                }
                Ok(file)
            }
        }
    }

    fn add_layer(
        &mut self,
        mut layer: Settings,
        origin: Origin,
        base: Option<&Path>,
    ) -> Result<(), Error> {
        let count = count_paths(&layer) + count_paths(&self.survey.settings);
        if count > MOST_PATHS {
            return Err(Error::TooManyPaths {
                count,
                limit: MOST_PATHS,
            });
        }
        for (key, action, list) in [
            ("writable_roots", Action::Write, &mut layer.writable_roots),
            ("read", Action::Read, &mut layer.read),
            ("protect", Action::Protect, &mut layer.protect),
            ("hide", Action::Hide, &mut layer.hide),
        ] {
            for asked in std::mem::take(list) {
                let path = self.survey.host.absolute_from(base, &asked)?;
                list.extend(self.add_path(key, &path, action, origin)?);
            }
        }
        for asked in &mut layer.network.sockets {
            *asked = self.survey.host.absolute_from(base, asked)?;
            let found = self.locate_grant(asked)?;
            match found.object {
                Object::File if cfg!(unix) && found.path.is_file() => self.unusable(
                    "a socket",
                    asked,
                    "it is a regular file; name the socket",
                    origin,
                )?,
                Object::File => {
                    self.show_links(&found, origin);
                    self.survey.sockets.push(found.path);
                }
                Object::Folder => {
                    self.unusable("a socket", asked, "it is a folder; name the socket", origin)?
                }
                _ => self.unusable("a socket", asked, why_missing(&found), origin)?,
            }
        }
        self.survey.settings.extend(layer);
        Ok(())
    }

    /// Returns the resolved path, unless it is ignored.
    fn add_path(
        &mut self,
        key: &str,
        path: &Path,
        action: Action,
        origin: Origin,
    ) -> Result<Option<PathBuf>, Error> {
        let widens = matches!(action, Action::Read | Action::Write);
        let found = if widens {
            self.locate_grant(path)?
        } else {
            self.locator.locate(path)?
        };
        let resolved = found.path.clone();
        if origin == Origin::WorkspaceConfig && !paths::contains(&self.survey.workspace, &resolved)
        {
            self.survey.notices.push(format!(
                "ignoring {} in `{key}` of the workspace's config: it is outside the workspace",
                resolved.display()
            ));
            return Ok(None);
        }
        if action == Action::Hide && resolved.parent().is_none() {
            let problem = "nothing could run; hide the folders in it instead";
            return Err(Error::BadPath {
                role: "a hidden path",
                path: resolved,
                problem,
            });
        }
        if widens && origin != Origin::Flag && looks_unexpanded(&found) {
            return self
                .unusable("a granted path", path, UNEXPANDED, origin)
                .map(|()| None);
        } else if !widens && looks_unexpanded(&found) {
            return Err(Error::BadPath {
                role: if action == Action::Hide {
                    "a hidden path"
                } else {
                    "a protected path"
                },
                path: resolved,
                problem: UNEXPANDED,
            });
        }
        if !widens {
            let placeholder = (action == Action::Protect && found.object != Object::File)
                .then_some(Placeholder::Folder);
            self.restrict(found, action, origin, placeholder);
        } else if self.can_grant(&found, action) {
            self.show_links(&found, origin);
            self.wish(found, action, origin, None);
        } else {
            let role = if action == Action::Write {
                "a writable root"
            } else {
                "a readable path"
            };
            self.unusable(role, path, why_missing(&found), origin)?;
            return Ok(None);
        }
        Ok(Some(resolved))
    }

    /// A grant would be of no use if the link that names it lay in a hidden folder.
    fn show_links(&mut self, found: &Located, origin: Origin) {
        // On Windows, passing through a folder takes no right.
        for link in found.links.iter().filter(|_| cfg!(unix)) {
            self.wish_for_link(link.clone(), Action::Read, origin);
        }
    }

    /// An absent path needs no object where it only lifts a restriction.
    fn can_grant(&self, found: &Located, action: Action) -> bool {
        match found.object {
            Object::Link => false,
            Object::Absent if action == Action::Write => {
                let mut roots = self
                    .survey
                    .wishes
                    .iter()
                    .filter(|w| w.action == Action::Write);
                roots.any(|root| {
                    root.object == Object::Folder && paths::contains(&root.path, &found.path)
                })
            }
            _ => true,
        }
    }

    /// One config file serves many workspaces and moments, so a path that it names may be missing.
    fn unusable(
        &mut self,
        role: &'static str,
        path: &Path,
        problem: &'static str,
        origin: Origin,
    ) -> Result<(), Error> {
        let error = Error::BadPath {
            role,
            path: path.to_owned(),
            problem,
        };
        if origin == Origin::Flag {
            return Err(error);
        }
        self.survey.notices.push(format!("in your config, {error}"));
        Ok(())
    }
}

/// Such a rule would guard nothing, while its author relied on it.
fn looks_unexpanded(found: &Located) -> bool {
    let absent = found.path.iter().rev().take(found.absent_components);
    let mut names = absent.map(OsStr::as_encoded_bytes);
    let has_a_choice = |name: &[u8]| b"{,}".iter().all(|byte| name.contains(byte));
    names.any(|name| {
        name.contains(&b'*') || name.contains(&b'?') || name.starts_with(b"$") || has_a_choice(name)
    })
}

fn count_paths(layer: &Settings) -> usize {
    let lists = [
        &layer.writable_roots,
        &layer.read,
        &layer.protect,
        &layer.hide,
        &layer.network.sockets,
    ];
    lists.iter().map(|list| list.len()).sum()
}
