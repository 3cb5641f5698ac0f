//! Commits, trees and blobs, each checked against its id, since a command can rewrite any of them.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, Read, Write};
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_object::bstr::{BString, ByteSlice};
use gix_object::tree::EntryKind;
use gix_object::{CommitRefIter, Kind, TagRefIter, TreeRefIter, compute_hash};

use super::files::{Content, LIMIT_MIB};
use super::reader::{Reader, Running};
use super::version::Version;

const MOST_NESTED_TAGS: usize = 8;
const MOST_CACHED_ENTRIES: usize = 200_000;
/// A few trees that name each other many times can describe any number of paths.
const MOST_COMPARED_ENTRIES: usize = 2_000_000;

pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub time: i64,
}

/// A path at which two commits hold different files.
pub struct Difference {
    pub path: BString,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

type Tree = BTreeMap<BString, Version>;

/// Each method gives `None` for an object that is absent, too large, or not what its id says.
pub struct Objects {
    git: Running,
    pub hash: gix_hash::Kind,
    trees: HashMap<ObjectId, Rc<Tree>>,
    cached_entries: usize,
}

impl Objects {
    pub fn open(reader: &Reader) -> io::Result<Self> {
        Ok(Self {
            git: reader.start(&["cat-file", "--batch"])?,
            hash: reader.hash,
            trees: HashMap::new(),
            cached_entries: 0,
        })
    }

    /// The answer is a line with the id, the kind and the size, then the bytes; see git-cat-file(1).
    fn read(&mut self, id: ObjectId) -> Option<(Kind, Vec<u8>)> {
        self.git
            .input
            .write_all(format!("{id}\n").as_bytes())
            .ok()?;
        let mut line = String::new();
        self.git.output.read_line(&mut line).ok()?;
        let mut fields = line.split_whitespace().skip(1);
        let kind = Kind::from_bytes(fields.next()?.as_bytes()).ok()?;
        let size: u64 = fields.next()?.parse().ok()?;
        let mut answer = (&mut self.git.output).take(size.saturating_add(1));
        if size > LIMIT_MIB << 20 {
            return io::copy(&mut answer, &mut io::sink()).ok().and(None);
        }
        let mut bytes = Vec::new();
        answer.read_to_end(&mut bytes).ok()?;
        bytes.pop();
        (compute_hash(self.hash, kind, &bytes).ok()? == id).then_some((kind, bytes))
    }

    pub fn content(&mut self, version: Version) -> Option<Content> {
        let (kind, (_, bytes)) = (version.kind, self.read(version.id)?);
        Some(Content { kind, bytes })
    }

    /// The commit with this id, or the one that a tag with this id leads to.
    pub fn commit(&mut self, mut id: ObjectId) -> Option<Commit> {
        for _ in 0..MOST_NESTED_TAGS {
            let (kind, bytes) = self.read(id)?;
            if kind == Kind::Commit {
                let fields = || CommitRefIter::from_bytes(&bytes, self.hash);
                return Some(Commit {
                    id,
                    tree: fields().tree_id().ok()?,
                    parents: fields().parent_ids().collect(),
                    time: fields().committer().map_or(0, |who| who.seconds()),
                });
            }
            let tag = (kind == Kind::Tag).then(|| TagRefIter::from_bytes(&bytes, self.hash));
            id = tag?.target_id().ok()?;
        }
        None
    }

    fn tree(&mut self, id: ObjectId) -> Option<Rc<Tree>> {
        if let Some(tree) = self.trees.get(&id) {
            return Some(Rc::clone(tree));
        }
        let (_, bytes) = self.read(id).filter(|(kind, _)| *kind == Kind::Tree)?;
        let entries = TreeRefIter::from_bytes(&bytes, self.hash).map(|entry| {
            let entry = entry.ok()?;
            let (kind, id) = (entry.mode.kind(), entry.oid.to_owned());
            Some((entry.filename.to_owned(), Version { kind, id }))
        });
        let tree = Rc::new(entries.collect::<Option<Tree>>()?);
        if self.cached_entries > MOST_CACHED_ENTRIES {
            (self.trees, self.cached_entries) = Default::default();
        }
        self.cached_entries += tree.len();
        self.trees.insert(id, Rc::clone(&tree));
        Some(tree)
    }

    /// The file that a tree holds at a path, if any.
    pub fn file(&mut self, tree: ObjectId, path: &[u8]) -> Option<Option<Version>> {
        let (kind, id) = (EntryKind::Tree, tree);
        let mut found = Some(Version { kind, id });
        for name in path.split_str("/") {
            found = match found.filter(|found| found.kind == EntryKind::Tree) {
                Some(folder) => self.tree(folder.id)?.get(name.as_bstr()).copied(),
                None => None,
            };
        }
        Some(found.filter(Version::is_a_file))
    }

    /// The files that differ between two commits, among the paths and folders that are of interest.
    pub fn compare(
        &mut self,
        commits: [ObjectId; 2],
        is_of_interest: impl Fn(&[u8]) -> bool,
    ) -> Option<Vec<Difference>> {
        let mut top = |id: ObjectId| match id.is_null() {
            true => Some(None),
            false => self.commit(id).map(|commit| Some(commit.tree)),
        };
        let mut pending = vec![(Vec::new(), [top(commits[0])?, top(commits[1])?])];
        let (mut differences, mut room) = (Vec::new(), MOST_COMPARED_ENTRIES);
        while let Some((folder, trees)) = pending.pop() {
            let [old, new] = trees.map(|id| id.map_or(Some(Rc::default()), |id| self.tree(id)));
            let (old, new) = (old?, new?);
            let added = new.keys().filter(|name| !old.contains_key(*name));
            for name in old.keys().chain(added) {
                room = room.checked_sub(1 + folder.len() / 256)?;
                let sides = [old.get(name).copied(), new.get(name).copied()];
                let path = [&folder, name.as_slice()].concat();
                if sides[0] == sides[1] || !is_of_interest(&path) {
                    continue;
                }
                let trees = sides.map(|side| side.filter(|it| it.kind == EntryKind::Tree));
                if trees != [None, None] {
                    pending.push(([&path[..], b"/"].concat(), trees.map(|it| Some(it?.id))));
                }
                let [old, new] = sides.map(|side| side.filter(Version::is_a_file));
                let path = path.into();
                differences.extend((old != new).then_some(Difference { path, old, new }));
            }
        }
        Some(differences)
    }
}
