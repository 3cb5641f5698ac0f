//! The entries that a policy's roots and protected paths need, in either backend.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use penfold_policy::{Access, FileId, Object, Placeholder, Policy, paths};
use serde::{Deserialize, Serialize};

use super::{Ace, Dacl, Sid, rights};
use crate::plan::Refusal;

/// A logon token holds at most 1,024 SIDs. This leaves room for those that a backend adds.
const MOST_SIDS: usize = 1000;

/// The unique ID of each root that exists. On ReFS it is not the one that the survey could read.
pub type RootIds = BTreeMap<PathBuf, FileId>;

/// Why an object gets entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It is a writable root.
    Root,
    /// It is read-only inside a root.
    Guard,
    /// It leads to a guarded path, and must keep its name.
    Pin,
    /// A backend has its own reason.
    Other,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Entries that one object must bear as its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    /// The object, with no link before its last component.
    #[serde(serialize_with = "paths::serialize")]
    pub path: PathBuf,
    /// The object that must be found there, where that matters.
    #[serde(skip)]
    pub id: Option<FileId>,
    /// Why.
    pub role: Role,
    /// The entries. They lose their inheritance flags on anything but a folder.
    pub aces: Vec<Ace>,
    /// What to put there while the path is absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placeholder: Option<Placeholder>,
}

impl Edit {
    /// An edit of whatever is at a path.
    pub fn new(path: &Path, role: Role, aces: Vec<Ace>) -> Self {
        Self {
            path: path.to_owned(),
            id: None,
            role,
            aces,
            placeholder: None,
        }
    }

    fn root(path: &Path, id: Option<FileId>, is_folder: bool) -> Self {
        let sid = Sid::for_root(path, id);
        // The root itself cannot be deleted, or moved into another root.
        let mut aces = vec![Ace::allow(sid, rights::MODIFY & !rights::DELETE)];
        if is_folder {
            aces.push(
                Ace::allow(sid, rights::MODIFY).with_flags(Ace::WHOLE_TREE | Ace::INHERIT_ONLY),
            );
        }
        Self {
            id,
            ..Self::new(path, Role::Root, aces)
        }
    }

    fn guard(path: &Path) -> Self {
        let ace = Ace::deny(Sid::for_guard(path), rights::CHANGE).with_flags(Ace::WHOLE_TREE);
        Self::new(path, Role::Guard, vec![ace])
    }

    fn pin(path: &Path) -> Self {
        Self::new(
            path,
            Role::Pin,
            vec![Ace::deny(Sid::for_pin(path), rights::DELETE)],
        )
    }

    /// The edits that an object shows to have been made. A synthetic SID follows from the path, so
    /// no journal is needed. `companions` are what a backend adds to a root.
    pub fn found_on(
        path: &Path,
        id: FileId,
        is_folder: bool,
        dacl: &Dacl,
        companions: &[Ace],
    ) -> Vec<Self> {
        let root = |id| {
            let mut edit = Self::root(path, id, is_folder);
            edit.aces.extend(
                companions
                    .iter()
                    .filter(|ace| dacl.aces.contains(ace))
                    .cloned(),
            );
            edit
        };
        let possible = [
            root(Some(id)),
            root(None),
            Self::guard(path),
            Self::pin(path),
        ];
        possible
            .into_iter()
            .filter(|edit| dacl.holds(&edit.aces_for(is_folder)))
            .collect()
    }

    /// Whether any of its entries is handed down.
    pub fn is_inherited(&self) -> bool {
        self.aces.iter().any(|ace| ace.has(Ace::WHOLE_TREE))
    }

    /// The entries as a folder, or anything else, bears them.
    pub fn aces_for(&self, is_folder: bool) -> Vec<Ace> {
        let aces = self.aces.iter().cloned();
        if is_folder {
            return aces.collect();
        }
        let applying = aces.filter(|ace| !ace.has(Ace::INHERIT_ONLY));
        applying.map(|ace| ace.with_flags(0)).collect()
    }

    /// The edit as a line of `penfold plan`.
    pub fn step(&self) -> String {
        let verb = match self.role {
            Role::Root => "make writable",
            Role::Guard => "guard",
            Role::Pin => "pin the name of",
            Role::Other => "mark",
        };
        let placeholder = match self.placeholder {
            Some(Placeholder::Folder) => ", with a placeholder folder while it is absent",
            Some(Placeholder::File(_)) => ", with a placeholder file while it is absent",
            None => "",
        };
        let aces: String = self.aces.iter().map(Ace::to_string).collect();
        format!("{verb} {} by {aces}{placeholder}", self.path.display())
    }
}

/// The edits of one run, and the synthetic SIDs that its token needs for them to count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PolicyEdits {
    /// In the order of their paths: a folder before its contents.
    pub edits: Vec<Edit>,
    /// One for each edit.
    pub sids: Vec<Sid>,
}

impl PolicyEdits {
    /// A root's SID is granted the tree, and a protected path's SID is denied it. An entry stays
    /// between runs and means nothing to a token that lacks its SID.
    pub fn new(policy: &Policy, ids: &RootIds) -> Result<Self, Refusal> {
        let mut edits = Vec::new();
        for rule in policy.boundaries() {
            if rule.access == Access::Write {
                edits.push(Edit::root(
                    &rule.path,
                    ids.get(&rule.path).copied().or(rule.id),
                    rule.object == Object::Folder,
                ));
            } else if rule.surrounding == Access::Write {
                edits.push(Edit {
                    placeholder: rule.placeholder,
                    ..Edit::guard(&rule.path)
                });
            }
        }
        edits.extend(policy.pinned_folders().into_iter().map(Edit::pin));
        if edits.len() > MOST_SIDS {
            return Err(Refusal::TooManySids {
                count: edits.len(),
                limit: MOST_SIDS,
            });
        }
        edits.sort_by(|a, b| paths::compare(&a.path, &b.path));
        let sids = edits.iter().map(|edit| edit.aces[0].sid).collect();
        Ok(Self { edits, sids })
    }
}
