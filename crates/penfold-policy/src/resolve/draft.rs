//! The rules that are asked for, before they have met each other.

use std::path::{Path, PathBuf};

use crate::paths::PathSet;
use crate::survey::Lookup;
use crate::{Action, FileId, Located, Object, Origin, Placeholder, limits};

/// One rule that a default or the user asks for.
#[derive(Clone, Debug)]
pub(super) struct RuleRequest {
    pub path: PathBuf,
    pub object: Object,
    pub id: Option<FileId>,
    pub action: Action,
    pub origin: Origin,
    pub placeholder: Option<Placeholder>,
}

impl RuleRequest {
    pub fn new(path: &Path, object: Object, action: Action, origin: Origin) -> Self {
        Self {
            path: path.to_owned(),
            object,
            id: None,
            action,
            origin,
            placeholder: None,
        }
    }

    /// Whether it makes a path writable that is not penfold's own temp or caches.
    pub fn is_root(&self) -> bool {
        self.action == Action::Write && self.origin != Origin::Penfold
    }
}

/// What resolution has decided so far.
#[derive(Default)]
pub(super) struct Draft {
    pub requests: Vec<RuleRequest>,
    /// The workspace, and what the settings make writable.
    pub roots: PathSet,
    /// See [`Policy::watched`](crate::Policy).
    pub watched: Vec<PathBuf>,
    pub own_paths: Vec<PathBuf>,
    pub lists: Vec<(&'static str, Vec<PathBuf>)>,
    pub notices: Vec<String>,
}

impl Draft {
    pub fn add(
        &mut self,
        found: &Located,
        action: Action,
        origin: Origin,
        placeholder: Option<Placeholder>,
    ) {
        self.requests.push(RuleRequest {
            id: found.id,
            placeholder,
            ..RuleRequest::new(&found.path, found.object, action, origin)
        });
    }

    /// Adds a rule for each link on the way to a path.
    pub fn add_links(&mut self, found: &Located, action: Action, origin: Origin) {
        let request = |link: &PathBuf| RuleRequest::new(link, Object::Link, action, origin);
        self.requests.extend(found.links.iter().map(request));
    }

    /// Protects or hides a path, and keeps the links that lead to it from being replaced.
    pub fn restrict(
        &mut self,
        found: &Located,
        action: Action,
        origin: Origin,
        placeholder: Option<Placeholder>,
    ) {
        self.add_links(found, Action::Protect, origin);
        let (path, object, action) = match &found.obstacle {
            None if found.object == Object::Link => return,
            None => return self.add(found, action, origin, placeholder),
            // A folder's owner can unlock it, or pass it by in a user namespace.
            Some((path, Object::Folder)) => (path, Object::Folder, action),
            // The path cannot come to exist while the file in its way stays.
            Some((path, object)) if placeholder.is_some() => (path, *object, Action::Protect),
            Some(_) => return,
        };
        (self.requests).push(RuleRequest::new(path, object, action, origin));
    }

    pub fn protect(&mut self, found: &Located, origin: Origin, placeholder: Option<Placeholder>) {
        self.restrict(found, Action::Protect, origin, placeholder);
    }

    /// Protects a name. An absent one gets a placeholder if it is reserved, and is otherwise watched.
    pub fn protect_name(&mut self, found: &Located, origin: Origin, is_reserved: bool) {
        let needs_placeholder = is_reserved || !found.links.is_empty();
        if found.object == Object::Absent && !needs_placeholder && found.obstacle.is_none() {
            self.watched.push(found.path.clone());
        } else {
            let placeholder = needs_placeholder.then_some(Placeholder::Folder);
            self.protect(found, origin, placeholder);
        }
    }

    /// Protects a hook or a settings file, which may be a link into a repository of dotfiles or to
    /// a project's scripts.
    pub fn protect_target(&mut self, Lookup { asked, found }: &Lookup, origin: Origin) {
        // A link to a root, or above one, must not close all of that.
        if self.roots.has_any_in(&found.path) {
            return;
        }
        // A placeholder would be in the way of a checkout that brings the file back.
        if found.object == Object::Absent && self.roots.covers(&found.path) {
            self.watched.push(found.path.clone());
        }
        if found.object != Object::Absent || found.is_locked_away() {
            let mut found = found.clone();
            found.links.retain(|link| link != asked);
            self.protect(&found, origin, None);
        }
    }

    /// Has a run store a list, if it differs from the stored one. What does not fit is left off.
    pub fn remember<'a>(
        &mut self,
        name: &'static str,
        paths: impl IntoIterator<Item = &'a PathBuf>,
        stored: impl IntoIterator<Item = &'a PathBuf>,
    ) {
        let mut bytes = 0;
        let fits = |path: &&PathBuf| {
            bytes += path.as_os_str().len() + 1;
            bytes <= limits::REMEMBERED_BYTES
        };
        let paths: Vec<&PathBuf> = paths.into_iter().take_while(fits).collect();
        if !paths.iter().copied().eq(stored) {
            self.lists
                .push((name, paths.into_iter().cloned().collect()));
        }
    }
}
