//! The walk, on seeded trees in memory.

#![expect(clippy::unwrap_used, reason = "a broken fixture fails the test")]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use penfold_policy::FileId;
use penfold_windows::plan::{
    Ace, Dacl, Node, NodeFacts, Place, Sid, Sweep, WalkError, WalkStats, rights,
};

/// Names that start with `d` are folders.
#[derive(Default)]
struct Disk {
    dacls: RefCell<BTreeMap<PathBuf, Dacl>>,
    /// Every write to this path is refused.
    foreign: RefCell<PathBuf>,
    writes: Cell<u64>,
}

struct Open<'a>(&'a Disk, PathBuf);

fn is_folder(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"d"))
}

impl Node for Open<'_> {
    type Entry = PathBuf;

    fn facts(&self) -> NodeFacts {
        NodeFacts {
            is_folder: is_folder(&self.1),
            is_link: false,
            links: 1,
        }
    }

    fn id(&self) -> io::Result<FileId> {
        unreachable!("no file here has a second link")
    }

    fn dacl(&self) -> io::Result<Option<Dacl>> {
        Ok(self.0.dacls.borrow().get(&self.1).cloned())
    }

    fn set_dacl(&self, dacl: &Dacl) -> io::Result<()> {
        if *self.0.foreign.borrow() == self.1 {
            return Err(ErrorKind::PermissionDenied.into());
        }
        self.0.writes.update(|count| count + 1);
        self.0
            .dacls
            .borrow_mut()
            .insert(self.1.clone(), dacl.clone());
        Ok(())
    }

    fn entries(&self) -> io::Result<Vec<PathBuf>> {
        let dacls = self.0.dacls.borrow();
        Ok(dacls
            .keys()
            .filter(|path| path.parent() == Some(&self.1))
            .map(|path| path.file_name().unwrap().into())
            .collect())
    }

    fn open(&self, entry: &PathBuf) -> io::Result<Self> {
        Ok(Self(self.0, self.1.join(entry)))
    }
}

impl Disk {
    /// Each object inherits as Windows would have it, with or without the flag that says so.
    fn random(random: &mut Rng) -> Self {
        let (disk, is_flagged) = (Self::default(), random.bool());
        let mut paths: Vec<PathBuf> = ["d", "d/d", "d/d/d", "d/d/d/f", "d/d/f", "d/f"]
            .map(PathBuf::from)
            .into();
        for number in 0..12 {
            let folder = random
                .choice(
                    paths
                        .iter()
                        .filter(|path| is_folder(path))
                        .collect::<Vec<_>>(),
                )
                .unwrap();
            paths.push(folder.join(format!("{}{number}", ["d", "f"][number % 2])));
        }
        for (path, number) in paths.into_iter().zip(0..) {
            let flags = if is_folder(&path) { random.u8(..4) } else { 0 };
            let own = Ace::allow(Sid::new(5, &[21, number]), rights::READ).with_flags(flags);
            let mut dacl = Dacl {
                auto_inherited: is_flagged,
                ..Dacl::new(vec![own])
            };
            if let Some(parent) = disk.dacls.borrow().get(path.parent().unwrap()) {
                let kept = if is_flagged { u8::MAX } else { !Ace::INHERITED };
                let inherited = parent
                    .aces
                    .iter()
                    .filter_map(|ace| ace.inherited_by(is_folder(&path)));
                dacl.aces.extend(inherited.map(|ace| Ace {
                    flags: ace.flags & kept,
                    ..ace
                }));
            }
            disk.dacls.borrow_mut().insert(path, dacl);
        }
        disk
    }

    fn edit(&self, path: &str, change: impl FnOnce(&Dacl) -> Dacl) {
        let mut dacls = self.dacls.borrow_mut();
        let dacl = dacls.get_mut(Path::new(path)).unwrap();
        *dacl = change(dacl);
    }

    /// Stops after this many batches.
    fn walk(&self, sweep: Sweep<'_>, top: &str, mut batches: u32) -> Result<WalkStats, WalkError> {
        let lock = |_: &WalkStats| {
            batches
                .checked_sub(1)
                .map(|left| batches = left)
                .ok_or(ErrorKind::Interrupted.into())
        };
        sweep.run(Open(self, top.into()), top.as_ref(), lock)
    }

    fn apply(&self, (top, ace): &(&str, Ace), batches: u32) -> Result<WalkStats, WalkError> {
        let aces = std::slice::from_ref(ace);
        self.edit(top, |dacl| dacl.with(aces));
        self.walk(Sweep::apply(aces), top, batches)
    }

    /// What the first entry that applies to a synthetic SID says.
    fn is_writable(&self, path: &Path) -> bool {
        let dacls = self.dacls.borrow();
        let mut aces = dacls[path].aces.iter();
        aces.find(|ace| ace.sid.is_synthetic() && !ace.has(Ace::INHERIT_ONLY))
            .is_some_and(|ace| !ace.is_deny())
    }
}

/// A root, a guard inside it, and a root inside that.
fn edits() -> [(&'static str, Ace); 3] {
    let root = |top: &str| {
        Ace::allow(Sid::for_root(top.as_ref(), None), rights::MODIFY)
            .with_flags(Ace::WHOLE_TREE | Ace::INHERIT_ONLY)
    };
    let guard =
        Ace::deny(Sid::for_guard("d/d".as_ref()), rights::CHANGE).with_flags(Ace::WHOLE_TREE);
    [("d", root("d")), ("d/d", guard), ("d/d/d", root("d/d/d"))]
}

#[test]
fn the_nearest_edit_decides_in_any_order_and_undoing_is_exact() {
    let mut random = Rng::with_seed(4);
    for _ in 0..500 {
        let (disk, mut edits) = (Disk::random(&mut random), edits());
        let before = disk.dacls.borrow().clone();
        random.shuffle(&mut edits);
        for edit in &edits {
            // This walk may be interrupted.
            let _ = disk.apply(edit, random.u32(..4));
        }
        random.shuffle(&mut edits);
        for edit in &edits {
            disk.apply(edit, u32::MAX).unwrap();
        }
        for path in before.keys().filter(|path| !is_folder(path)) {
            let expected = !path.starts_with("d/d") || path.starts_with("d/d/d");
            assert_eq!(
                disk.is_writable(path),
                expected,
                "{path:?}: {}",
                disk.dacls.borrow()[path]
            );
        }
        let place = Place {
            path: "d".as_ref(),
            is_folder: true,
            is_linked: false,
            may_be_outside: false,
        };
        disk.edit("d", |dacl| Sweep::undo(&[]).settle(None, dacl, place));
        disk.walk(Sweep::undo(&[]), "d", u32::MAX).unwrap();
        assert_eq!(*disk.dacls.borrow(), before);
    }
}

#[test]
fn a_resumed_walk_writes_each_object_once() {
    let disk = Disk::random(&mut Rng::with_seed(5));
    let [root, ..] = edits();
    assert!(disk.apply(&root, 2).is_err());
    let written_first = disk.writes.get();
    let stats = disk.apply(&root, u32::MAX).unwrap();
    assert!(written_first > 0 && stats.changed > 0);
    assert_eq!(disk.writes.get(), stats.visited);
}

#[test]
fn a_file_that_cannot_be_changed_may_stay_closed_but_never_open() {
    let [root, guard, _] = edits();
    let (closed, open) = (
        Disk::random(&mut Rng::with_seed(6)),
        Disk::random(&mut Rng::with_seed(6)),
    );
    closed.foreign.replace("d/d/f".into());
    assert_eq!(closed.apply(&root, u32::MAX).unwrap().refused, 1);
    closed.apply(&guard, u32::MAX).unwrap();

    open.apply(&root, u32::MAX).unwrap();
    open.foreign.replace("d/d/f".into());
    let stopped = open.apply(&guard, u32::MAX);
    assert!(matches!(stopped, Err(WalkError::Failed(at, _)) if at == Path::new("d/d/f")));
}
