//! Every disk read that a policy needs.

mod defaults;
mod git;
mod git_config;
mod git_hooks;
mod git_memory;
mod layers;
mod linked;
mod nested;
mod own_programs;
mod submodules;

use std::path::{Path, PathBuf};

use crate::locate::Locator;
use crate::{
    Action, Error, FileId, Host, Located, Mode, Object, Origin, Placeholder, Request, Settings,
    Store, WorkspaceStore, cache, os, paths, secrets,
};

/// A rule that was asked for, before it has met the others.
#[derive(Clone, Debug)]
pub(crate) struct Wish {
    pub path: PathBuf,
    pub object: Object,
    pub id: Option<FileId>,
    pub action: Action,
    pub origin: Origin,
    pub placeholder: Option<Placeholder>,
}

impl Wish {
    pub fn is_asked_root(&self) -> bool {
        self.action == Action::Write && self.origin != Origin::Penfold
    }
}

/// A link on the way to something that the policy grants.
#[derive(Clone, Debug)]
pub(crate) struct FollowedLink {
    pub asked: PathBuf,
    pub link: PathBuf,
    pub target: PathBuf,
    /// Whether it lies in a folder that has been a workspace.
    pub was_writable: bool,
}

/// The settings, and what is on disk at every path that they or the defaults name.
#[derive(Clone, Debug)]
pub struct Survey {
    pub(crate) host: Host,
    pub(crate) request: Request,
    pub(crate) settings: Settings,
    pub(crate) config_files: Vec<(Origin, PathBuf)>,
    pub(crate) workspace: PathBuf,
    pub(crate) cwd: PathBuf,
    pub(crate) store: WorkspaceStore,
    /// Penfold's config and state, which no root may lie in.
    pub(crate) own_paths: Vec<PathBuf>,
    pub(crate) wishes: Vec<Wish>,
    pub(crate) links: Vec<FollowedLink>,
    pub(crate) repositories: Vec<PathBuf>,
    pub(crate) git_folders: Vec<PathBuf>,
    pub(crate) foreign_git_folders: Vec<PathBuf>,
    pub(crate) open_git_dirs: Vec<crate::GitDir>,
    pub(crate) absent_commondirs: Vec<PathBuf>,
    pub(crate) linked_worktrees: Vec<PathBuf>,
    pub(crate) unreserved: Vec<PathBuf>,
    pub(crate) sockets: Vec<PathBuf>,
    pub(crate) caches: cache::Sighted,
    pub(crate) secrets: secrets::Facts,
    pub(crate) notices: Vec<String>,
}

impl Survey {
    /// Reads the config files and looks at the disk. Changes nothing.
    pub fn take(host: &Host, request: &Request) -> Result<Self, Error> {
        let mut surveyor = Surveyor::new(host, request)?;
        surveyor.find_workspace()?;
        surveyor.read_layers()?;
        surveyor.guard_own_folders()?;
        let Survey {
            workspace,
            settings,
            ..
        } = &surveyor.survey;
        surveyor.survey.secrets =
            secrets::Facts::gather(host, workspace, settings, &mut surveyor.locator);
        for found in surveyor.survey.secrets.to_hide() {
            surveyor.restrict(found, Action::Hide, Origin::Credentials, None);
        }
        match surveyor.protect_roots() {
            // Read-only mode has no roots, and looks at them only to name remedies.
            Err(_) if surveyor.survey.mode() == Mode::ReadOnly => {
                surveyor.survey.wishes.retain(|wish| !wish.is_asked_root())
            }
            other => other?,
        }
        surveyor.guard_own_programs();
        surveyor.survey.caches = cache::Sighted::look(&surveyor.survey, &mut surveyor.locator)?;
        Ok(surveyor.survey)
    }

    /// Reads the config files only, which works in any folder.
    pub fn of_settings(host: &Host, request: &Request) -> Result<Self, Error> {
        let mut surveyor = Surveyor::new(host, request)?;
        surveyor.find_workspace()?;
        surveyor.read_layers()?;
        Ok(surveyor.survey)
    }

    /// What was ignored, and why.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The settings of every layer together, with absolute paths.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The config files that were read, in order.
    pub fn config_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.config_files.iter().map(|(_, file)| file)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.settings.mode.unwrap_or_default()
    }

    pub(crate) fn git_write(&self) -> bool {
        self.settings.git_write == Some(true) && self.mode() == Mode::WorkspaceWrite
    }
}

struct Surveyor {
    survey: Survey,
    locator: Locator<'static>,
    store: Store,
}

impl Surveyor {
    fn new(host: &Host, request: &Request) -> Result<Self, Error> {
        let survey = Survey {
            host: host.clone(),
            request: request.clone(),
            settings: Settings::default(),
            config_files: Vec::new(),
            workspace: PathBuf::new(),
            cwd: PathBuf::new(),
            store: WorkspaceStore::default(),
            own_paths: Vec::new(),
            wishes: Vec::new(),
            links: Vec::new(),
            repositories: Vec::new(),
            git_folders: Vec::new(),
            foreign_git_folders: Vec::new(),
            open_git_dirs: Vec::new(),
            absent_commondirs: Vec::new(),
            linked_worktrees: Vec::new(),
            unreserved: Vec::new(),
            sockets: Vec::new(),
            caches: cache::Sighted::default(),
            secrets: secrets::Facts::default(),
            notices: Vec::new(),
        };
        let mut locator = Locator::default();
        Ok(Self {
            survey,
            store: host.store_by(&mut locator)?,
            locator,
        })
    }

    fn find_workspace(&mut self) -> Result<(), Error> {
        let Survey { host, request, .. } = &self.survey;
        let here = host.absolute(Path::new("."));
        let cwd = request.cwd.as_deref().map(|path| host.absolute(path));
        let asked = match &request.workspace {
            Some(path) => host.absolute(path)?,
            None => self.current_directory_as_the_shell_spells_it()?,
        };
        let workspace = self.locate_grant(&asked)?;
        require_folder("the workspace", &asked, &workspace)?;
        self.survey.cwd = if let Some(cwd) = cwd.transpose()? {
            let found = self.locator.locate(&cwd)?;
            require_folder("the starting folder", &cwd, &found)?;
            found.path
        } else {
            let here = here.and_then(|here| self.locator.locate(&here)).ok();
            here.map(|here| here.path)
                .filter(|here| paths::contains(&workspace.path, here))
                .unwrap_or_else(|| workspace.path.clone())
        };
        self.survey.store = self.store.workspace(&workspace.path);
        self.survey.workspace = workspace.path.clone();
        self.wish(workspace, Action::Write, Origin::Workspace, None);
        Ok(())
    }

    /// The system forgets the links that `cd` followed, and a run may have planted one.
    fn current_directory_as_the_shell_spells_it(&mut self) -> Result<PathBuf, Error> {
        let host = &self.survey.host;
        let actual = host.current_dir.clone().ok_or(Error::NoCurrentDirectory)?;
        let mut leads_here =
            |pwd: &PathBuf| self.locator.locate(pwd).is_ok_and(|p| p.path == actual);
        Ok(host
            .expand("$PWD")
            .filter(|pwd| leads_here(pwd))
            .unwrap_or(actual))
    }

    fn locate_template(&mut self, template: &str) -> Option<Located> {
        self.locator
            .locate(&self.survey.host.expand(template)?)
            .ok()
    }

    /// Locates something that widens the policy, and notes the links that led there.
    fn locate_grant(&mut self, asked: &Path) -> Result<Located, Error> {
        let found = self.locator.locate(asked)?;
        for link in &found.links {
            let was_writable = self.store.lies_in_a_workspace(&self.survey.host, link);
            self.survey.links.push(FollowedLink {
                asked: asked.to_owned(),
                link: link.clone(),
                target: found.path.clone(),
                was_writable,
            });
        }
        Ok(found)
    }

    /// Protects or hides a path, and keeps the links that lead to it from being replaced.
    fn restrict(
        &mut self,
        mut found: Located,
        action: Action,
        origin: Origin,
        placeholder: Option<Placeholder>,
    ) {
        for link in std::mem::take(&mut found.links) {
            self.pin_link(link, origin);
        }
        match found.obstacle.take() {
            None if found.object != Object::Link => self.wish(found, action, origin, placeholder),
            // A folder's owner can unlock it, or pass it by in a user namespace.
            Some((path, Object::Folder)) => {
                (found.path, found.object) = (path, Object::Folder);
                self.wish(found, action, origin, None);
            }
            // The path cannot come to exist while the file in its way stays.
            Some((path, object)) if placeholder.is_some() => {
                (found.path, found.object) = (path, object);
                self.wish(found, Action::Protect, origin, None);
            }
            _ => {}
        }
    }

    /// A run can lock a folder against the next survey, and its owner can unlock it again.
    fn protect_if_locked(&mut self, folder: &Path) -> bool {
        let found = os::is_locked(folder)
            .then(|| self.locator.locate(folder).ok())
            .flatten();
        found
            .map(|found| self.restrict(found, Action::Protect, Origin::Locked, None))
            .is_some()
    }

    fn pin_link(&mut self, path: PathBuf, origin: Origin) {
        self.wish_for_link(path, Action::Protect, origin);
    }

    fn wish_for_link(&mut self, path: PathBuf, action: Action, origin: Origin) {
        self.survey.wishes.push(Wish {
            path,
            object: Object::Link,
            id: None,
            action,
            origin,
            placeholder: None,
        });
    }

    fn wish(
        &mut self,
        found: Located,
        action: Action,
        origin: Origin,
        placeholder: Option<Placeholder>,
    ) {
        self.survey.wishes.push(Wish {
            path: found.path,
            object: found.object,
            id: found.id,
            action,
            origin,
            placeholder,
        });
    }
}

fn require_folder(role: &'static str, asked: &Path, found: &Located) -> Result<(), Error> {
    let problem = match found.object {
        Object::Folder => return Ok(()),
        Object::File => "it is a file; name a folder",
        Object::Absent | Object::Link => why_missing(found),
    };
    Err(Error::BadPath {
        role,
        path: asked.to_owned(),
        problem,
    })
}

pub(crate) fn why_missing(found: &Located) -> &'static str {
    match found.object {
        Object::Link => "its links form a loop; mend them",
        _ if found.links.is_empty() => "it does not exist; create it or correct the path",
        _ => "the link leads to nothing; create its target or correct the path",
    }
}
