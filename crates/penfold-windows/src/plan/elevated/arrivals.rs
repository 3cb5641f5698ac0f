//! What has turned up in a root during a run, and the ACLs that it is left with.
//!
//! A folder from Python's `mkdtemp` has an ACL that admits only its owner, and a file that is moved
//! keeps the entries of its old place. The first shuts out the user and the other account, and
//! either can be written by runs that do not have the root. So both are made to inherit again.
//! A command may also have changed the ACL of a folder of the user's, which gets penfold's part back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::stray::Child;
use super::{Identities, aces};
use crate::plan::{Dacl, Node, Sid};

/// An open file or folder whose owner can be read.
pub trait Owned: Node {
    /// The owner, where the volume keeps one.
    fn owner(&self) -> io::Result<Option<Sid>>;
}

/// The names below a folder that are new, or whose ACL has changed. Each has its spelling, unless it
/// may stand for several objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangedPaths(BTreeMap<Vec<String>, Option<PathBuf>>);

/// What [`ChangedPaths::settle`] found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Settled {
    /// How many objects inherit again.
    pub changed: u64,
    /// Those that could not be read or mended. Most are closed to the user, and only the account
    /// that owns one can open it.
    pub closed: Vec<PathBuf>,
    /// Those that runs without the root can still write.
    pub open: Vec<PathBuf>,
}

/// A folder that is being looked through.
struct Level<N: Node> {
    folder: N,
    /// Its DACL, once that has been settled.
    dacl: Option<Dacl>,
    /// Whether `dacl` is only what it should have, since it is not the user's to change.
    is_refused: bool,
    path: PathBuf,
    key: Vec<String>,
    is_new: bool,
    entries: Vec<N::Entry>,
}

/// A DACL that an object should get.
struct Due {
    dacl: Dacl,
    /// If not, it serves only what the object holds.
    is_required: bool,
}

/// Windows may report a name in the letter case that a program has used for it.
fn key(relative: &Path) -> Vec<String> {
    // A stream shares its object's ACL.
    let folded = |name: &OsStr| {
        let name = name.to_string_lossy();
        name.split(':').next().unwrap_or_default().to_uppercase()
    };
    relative.iter().map(folded).collect()
}

/// `ReadDirectoryChangesW` may also report an 8.3 name, which no listing shows.
fn may_be_short(name: &str) -> bool {
    let mut tails = name.split('~').skip(1);
    name.chars().count() <= 12 && tails.any(|tail| tail.starts_with(|it: char| it.is_ascii_digit()))
}

impl ChangedPaths {
    /// The folder itself, and so all that it holds.
    pub fn everything() -> Self {
        Self([(Vec::new(), None)].into())
    }

    /// Adds a name, which stands for all below it. For an 8.3 name, its folder does.
    pub fn add(&mut self, relative: &Path) {
        let mut key = key(relative);
        let short = key.iter().position(|name| may_be_short(name));
        key.truncate(short.unwrap_or(key.len()));
        if !(0..key.len()).any(|length| self.0.contains_key(&key[..length])) {
            let spelling = short.is_none().then(|| relative.to_owned());
            let known = self.0.entry(key).or_insert_with(|| spelling.clone());
            known.take_if(|known| Some(&*known) != spelling.as_ref());
        }
    }

    /// Drops a name that has gone, so that a long run's scratch files take no room.
    pub fn remove(&mut self, relative: &Path) {
        let key = key(relative);
        if (self.0.get(&key)).is_some_and(|spelling| spelling.as_deref() == Some(relative)) {
            self.0.remove(&key);
        }
    }

    /// Whether there is nothing to settle.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn has_any_in(&self, key: &[String]) -> bool {
        let mut later = self.0.range(key.to_vec()..);
        later.next().is_some_and(|(next, _)| next.starts_with(key))
    }

    /// Makes what the accounts own among these names inherit from its folder. Each name is opened
    /// from its folder, so no link is followed. `lock` keeps other runs' walks out.
    pub fn settle<N: Owned, L>(
        &self,
        (root, path): (N, &Path),
        who: &Identities,
        mut lock: impl FnMut() -> io::Result<L>,
    ) -> io::Result<Settled> {
        let mut settled = Settled::default();
        // After `penfold forget`, nothing in it is penfold's to change.
        let dacl = root.dacl()?;
        if !dacl.as_ref().is_some_and(|it| it.holds(&aces::root(who))) {
            return Ok(settled);
        }
        let mut levels = vec![Level {
            entries: root.entries()?,
            folder: root,
            dacl,
            is_refused: false,
            path: path.to_owned(),
            key: Vec::new(),
            is_new: self.0.contains_key(&[][..]),
        }];
        while let Some(level) = levels.last_mut() {
            let Some(entry) = level.entries.pop() else {
                levels.pop();
                continue;
            };
            let key = match level.is_new {
                true => Vec::new(),
                false => [level.key.clone(), key(entry.as_ref().as_ref())].concat(),
            };
            let is_new = level.is_new || self.0.contains_key(&key);
            if !is_new && !self.has_any_in(&key) {
                continue;
            }
            let path = level.path.join(entry.as_ref());
            let visit = level.folder.open(&entry).and_then(|node| {
                let refused = match is_new {
                    true => settled.settle_one(level, (&node, &path), who, &mut lock)?,
                    false => None,
                };
                let contents = || io::Result::Ok((node.entries()?, node.dacl()?));
                let contents = node.facts().has_children().then(contents).transpose()?;
                Ok((contents.unwrap_or_default(), refused, node))
            });
            match visit {
                Ok(((entries, dacl), refused, folder)) => levels.push(Level {
                    folder,
                    is_refused: refused.is_some(),
                    dacl: refused.or(dacl),
                    path,
                    key,
                    is_new,
                    entries,
                }),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(_) => settled.closed.push(path),
            }
        }
        Ok(settled)
    }
}

impl Settled {
    /// Returns the DACL that a folder could not be given, where only its contents depend on it.
    fn settle_one<N: Owned, L>(
        &mut self,
        level: &Level<N>,
        (node, path): (&N, &Path),
        who: &Identities,
        lock: &mut impl FnMut() -> io::Result<L>,
    ) -> io::Result<Option<Dacl>> {
        let (facts, owner) = (node.facts(), node.owner()?);
        let account = owner.filter(|owner| [who.offline, who.online].contains(owner));
        // The DACL that it should get, and whether it stays open even so.
        let judge = |parent: Option<&Dacl>| -> io::Result<(Option<Due>, bool)> {
            let Some(parent) = parent else {
                return Ok((None, false));
            };
            let dacl = node.dacl()?;
            let child = Child {
                parent,
                dacl: dacl.as_ref(),
                path,
                id: &|| node.id().ok(),
                facts,
                account,
                who,
            };
            let mended = child.mended();
            let dacl = mended.as_ref().or(child.dacl);
            let stays_open = Child { dacl, ..child }.is_open();
            let is_required = mended.is_some();
            let due = mended.or_else(|| child.handing_guards_on());
            Ok((due.map(|dacl| Due { dacl, is_required }), stays_open))
        };
        let (due, stays_open) = judge(level.dacl.as_ref())?;
        self.open.extend(stays_open.then(|| path.to_owned()));
        if due.is_none() {
            return Ok(None);
        }
        // A copy from before the lock could lack a guard that a walk has just handed down.
        let _lock = lock()?;
        let parent = match level.is_refused {
            true => level.dacl.clone(),
            false => level.folder.dacl()?,
        };
        let (Some(due), _) = judge(parent.as_ref())? else {
            return Ok(None);
        };
        match node.set_dacl(&due.dacl) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !due.is_required => {
                Ok(Some(due.dacl))
            }
            written => {
                written?;
                self.changed += 1;
                Ok(None)
            }
        }
    }
}
