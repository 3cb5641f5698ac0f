//! The walk that takes a [`Sweep`] through a tree, on a disk or in a test.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use penfold_policy::FileId;

use super::inherit::{is_grant, undercuts};
use super::{Ace, Dacl, Place, Sweep};

/// How many objects are changed before other runs get the lock.
const BATCH: usize = 256;

/// What the walk needs to know of an open object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeFacts {
    /// Whether it inherits as a folder does. A junction does.
    pub is_folder: bool,
    /// Whether it is a symbolic link or a junction, which is never entered.
    pub is_link: bool,
    /// How many hard links it has.
    pub links: u32,
}

impl NodeFacts {
    /// Whether there is a tree below it.
    pub fn has_children(&self) -> bool {
        self.is_folder && !self.is_link
    }
}

/// An open file or folder.
pub trait Node: Sized {
    /// A line of a folder's listing, which gives a name.
    type Entry: AsRef<OsStr>;

    /// What it is.
    fn facts(&self) -> NodeFacts;
    /// What tells it from every other file.
    fn id(&self) -> io::Result<FileId>;
    /// Its DACL. `None` is a NULL DACL.
    fn dacl(&self) -> io::Result<Option<Dacl>>;
    /// Stores exactly this DACL, on this object alone.
    fn set_dacl(&self, dacl: &Dacl) -> io::Result<()>;
    /// What a folder holds.
    fn entries(&self) -> io::Result<Vec<Self::Entry>>;
    /// Opens one of those from this folder, not by its path, following no link.
    fn open(&self, entry: &Self::Entry) -> io::Result<Self>;
}

/// What a walk met.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WalkStats {
    /// The objects below the top.
    pub visited: u64,
    /// Those whose DACL was rewritten.
    pub changed: u64,
    /// Files that are hard-linked from outside, and so stay read-only. Filled in at the end.
    pub linked: Vec<PathBuf>,
    /// Objects that stay read-only, because they refuse to inherit.
    pub closed: u64,
    /// Objects that the user may not list or change.
    pub refused: u64,
    /// Those of them whose DACL is known to need a change.
    pub unwritten: u64,
    /// How far the walk has come, if every subfolder is as large as its neighbours.
    pub thousandths: u64,
}

impl WalkStats {
    /// What a root's walk could not make writable, and what to do about it.
    pub fn left_read_only(&self) -> Option<String> {
        let kinds = [
            (
                self.linked.len() as u64,
                "hard-linked from elsewhere (replace them with copies)",
            ),
            (
                self.closed,
                "set not to inherit (`penfold repair` opens them)",
            ),
            (
                self.refused,
                "not yours to change (take ownership, then `penfold repair`)",
            ),
        ];
        let present = kinds.into_iter().filter(|(count, _)| *count > 0);
        let listed: Vec<String> = present
            .map(|(count, kind)| format!("{count} {kind}"))
            .collect();
        (!listed.is_empty()).then(|| format!("some files stay read-only: {}", listed.join(", ")))
    }
}

/// The object at which a walk had to stop.
#[derive(Debug)]
pub enum WalkError {
    /// A call on it failed.
    Failed(PathBuf, io::Error),
    /// It lies in a protected tree, and has no DACL that could hold the guard.
    NullDacl(PathBuf),
}

struct Level<N: Node> {
    folder: N,
    path: PathBuf,
    /// Those that are still to be entered.
    subfolders: Vec<N::Entry>,
    total: usize,
}

impl<N: Node> Level<N> {
    /// The progress through this folder, given that through the subfolder that was entered last.
    fn thousandths(&self, below: u64) -> u64 {
        let finished = (self.total - self.subfolders.len()).saturating_sub(1);
        (finished as u64 * 1000 + below) / self.total.max(1) as u64
    }
}

struct Walk<'a> {
    sweep: Sweep<'a>,
    stats: WalkStats,
    /// For a file with several links, how many of them have been met, and the first.
    sightings: HashMap<FileId, (u32, PathBuf)>,
}

impl Sweep<'_> {
    /// Settles everything below `top`, and writes only what differs, so that a second walk takes up
    /// the work of an interrupted one. `lock` keeps other walks out until its result is dropped.
    pub fn run<N: Node, L>(
        self,
        top: N,
        path: &Path,
        mut lock: impl FnMut(&WalkStats) -> io::Result<L>,
    ) -> Result<WalkStats, WalkError> {
        let mut walk = Walk {
            sweep: self,
            stats: WalkStats::default(),
            sightings: HashMap::new(),
        };
        let mut levels = vec![walk.enter(top, path.to_owned(), &mut lock)?];
        while let Some(level) = levels.last_mut() {
            let Some(entry) = level.subfolders.pop() else {
                levels.pop();
                continue;
            };
            let path = level.path.join(entry.as_ref());
            if let Some(folder) = walk.excuse(level.folder.open(&entry), &path)? {
                walk.stats.thousandths = levels
                    .iter()
                    .rfold(0, |below, level| level.thousandths(below));
                levels.push(walk.enter(folder, path, &mut lock)?);
            }
        }
        let outside = walk.sightings.into_values().map(|(_, path)| path);
        walk.stats.linked = outside.collect();
        Ok(walk.stats)
    }
}

impl Walk<'_> {
    /// The folder is settled before it is listed, so what appears in it later inherits by itself.
    fn enter<N: Node, L>(
        &mut self,
        folder: N,
        path: PathBuf,
        lock: &mut impl FnMut(&WalkStats) -> io::Result<L>,
    ) -> Result<Level<N>, WalkError> {
        let mut pending = Vec::new();
        if folder.facts().has_children() {
            pending = self.excuse(folder.entries(), &path)?.unwrap_or_default();
        }
        let mut subfolders = Vec::new();
        while !pending.is_empty() {
            let _lock = lock(&self.stats).map_err(at(&path))?;
            // Read under the lock: a stale copy would undo what another walk has just handed down.
            let parent = folder.dacl().map_err(at(&path))?;
            for entry in pending.split_off(pending.len().saturating_sub(BATCH)) {
                let path = path.join(entry.as_ref());
                let Some(node) = self.excuse(folder.open(&entry), &path)? else {
                    continue;
                };
                self.settle(parent.as_ref(), &node, &path)?;
                if node.facts().has_children() {
                    subfolders.push(entry);
                }
            }
        }
        Ok(Level {
            folder,
            path,
            total: subfolders.len(),
            subfolders,
        })
    }

    fn settle(
        &mut self,
        parent: Option<&Dacl>,
        node: &impl Node,
        path: &Path,
    ) -> Result<(), WalkError> {
        self.stats.visited += 1;
        let old = match self.excuse(node.dacl(), path)? {
            Some(Some(old)) => old,
            Some(None) if self.sweep.guards() => return Err(WalkError::NullDacl(path.to_owned())),
            _ => return Ok(()),
        };
        let place = self.place(node, path).map_err(at(path))?;
        let new = self.sweep.settle(parent, &old, place);
        let grants = |dacl: &Dacl| dacl.aces.iter().any(is_grant);
        self.stats.closed +=
            u64::from(new.protected && !grants(&new) && parent.is_some_and(grants));
        if new == old {
            return Ok(());
        }
        let is_ours = |ace: &Ace| !ace.is_deny() && self.sweep.is_ours(ace);
        let is_needed = |denial: &Ace| {
            let mut held = old.aces.iter();
            held.any(|grant| is_ours(grant) || undercuts(grant, denial))
        };
        let mut gained = (new.aces.iter()).filter(|ace| ace.is_deny() && !old.aces.contains(ace));
        let is_a_hole = gained.any(is_needed);
        let written = node.set_dacl(&new);
        self.stats.unwritten += u64::from(written.is_err());
        // To pass over this one would leave it writable inside a protected path.
        if is_a_hole && !self.sweep.is_undo() {
            written.map_err(at(path))?;
        } else if self.excuse_refusal(written, path)?.is_none() {
            return Ok(());
        }
        self.stats.changed += 1;
        Ok(())
    }

    fn place<'p>(&mut self, node: &impl Node, path: &'p Path) -> io::Result<Place<'p>> {
        let facts = node.facts();
        let is_linked = !facts.is_folder && facts.links > 1;
        let mut may_be_outside = false;
        if is_linked {
            let id = node.id()?;
            let (met, _) = self.sightings.entry(id).or_insert((0, path.to_owned()));
            *met += 1;
            may_be_outside = *met < facts.links;
            if !may_be_outside {
                self.sightings.remove(&id);
            }
        }
        Ok(Place {
            path,
            is_folder: facts.is_folder,
            is_linked,
            may_be_outside,
        })
    }

    /// What the user may not even look at could be open to a command, whose account may own it.
    fn excuse<T>(&mut self, result: io::Result<T>, path: &Path) -> Result<Option<T>, WalkError> {
        match result {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && self.sweep.closes() => {
                Err(at(path)(error))
            }
            result => self.excuse_refusal(result, path),
        }
    }

    /// A tree in use loses files during a walk, and may hold some that are not the user's.
    fn excuse_refusal<T>(
        &mut self,
        result: io::Result<T>,
        path: &Path,
    ) -> Result<Option<T>, WalkError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.stats.refused += 1;
                Ok(None)
            }
            Err(error) => Err(at(path)(error)),
        }
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> WalkError {
    move |source| WalkError::Failed(path.to_owned(), source)
}
