//! Seeded projects with the ACLs and links that real ones collect, and seeded policies for them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use fastrand::Rng;

use super::{Allowed, Confinement};
use crate::rights::DELETE;
use crate::{Ace, Descriptor, Effect, Operation, Volume, stock};

/// Two projects in the profile, and one at the top of the drive, where all users may write.
const PLACES: [&str; 3] = ["Users/ann/project", "Users/ann/src/other", "work/app"];

const REPOSITORY: [&str; 5] = [
    ".git/HEAD",
    ".git/config",
    ".git/hooks/pre-commit",
    ".git/objects/ab/cdef",
    ".git/refs/heads/",
];

const EXTRAS: [&str; 4] = [
    ".vscode/tasks.json",
    ".mcp.json",
    ".codex/",
    ".claude/hooks/stop",
];

/// Entries that tools and people add to an object.
const ODD_ENTRIES: [&str; 5] = [
    "(A;OICI;0x1200a9;;;BU)",
    "(A;OICI;0x1301bf;;;WD)",
    "(A;OICI;0x1f01ff;;;BU)",
    "(A;OICIIO;0x10000000;;;CO)",
    "(D;OICI;0x10116;;;S-1-5-21-1111-2222-3333-1002)",
];

/// What Python's `mkdtemp` asks for.
pub const PRIVATE: &str = "D:P(A;OICI;0x1f01ff;;;SY)(A;OICI;0x1f01ff;;;BA)(A;OICI;0x1f01ff;;;OW)";

/// The flags of one run.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each is the flag of that name")]
pub struct RunOptions {
    pub workspace: PathBuf,
    pub read_only: bool,
    pub git_write: bool,
    pub net: bool,
    pub write: Vec<PathBuf>,
    pub protect: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
}

pub(super) struct Projects {
    tops: Vec<PathBuf>,
    /// Every file and folder in them that a flag may name.
    paths: Vec<PathBuf>,
    /// What commands have made, and left open to their user.
    pub made: Vec<PathBuf>,
}

fn one_in(odds: u8, random: &mut Rng) -> bool {
    random.u8(..odds) == 0
}

impl Projects {
    pub fn plant(volume: &mut Volume, random: &mut Rng) -> io::Result<Self> {
        let mut projects = Self {
            tops: PLACES.map(|place| volume.root().join(place)).into(),
            paths: Vec::new(),
            made: Vec::new(),
        };
        for top in projects.tops.clone() {
            fs::create_dir_all(&top)?;
            if one_in(4, random) {
                predate_automatic_inheritance(volume, &top);
            }
            projects.grow(volume, random, &top, 3)?;
            for extra in EXTRAS.into_iter().filter(|_| one_in(3, random)) {
                volume.fill(&top, &[extra])?;
            }
        }
        for _ in 0..random.u8(..3) {
            projects.link(volume, random)?;
        }
        Ok(projects)
    }

    fn grow(
        &mut self,
        volume: &mut Volume,
        random: &mut Rng,
        folder: &Path,
        depth: u8,
    ) -> io::Result<()> {
        if one_in(if depth == 3 { 2 } else { 8 }, random) {
            volume.fill(folder, &REPOSITORY)?;
            fs::write(folder.join(REPOSITORY[0]), "ref: refs/heads/main\n")?;
        }
        for number in 0..random.u8(2..4) {
            let path = folder.join(format!("n{number}"));
            let is_folder = depth > 0 && random.bool();
            match is_folder {
                true => fs::create_dir(&path),
                false => fs::write(&path, ""),
            }?;
            if one_in(8, random) {
                make_odd(volume, random, &path);
            }
            if is_folder {
                self.grow(volume, random, &path, depth - 1)?;
            }
            self.paths.push(path);
        }
        Ok(())
    }

    fn pick(&self, random: &mut Rng, suits: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let all = self.tops.iter().chain(&self.paths);
        let suitable: Vec<_> = all.filter(|path| suits(path)).collect();
        random.choice(suitable).cloned()
    }

    /// Links to the user's documents, as a package manager links to its store.
    fn link(&mut self, volume: &mut Volume, random: &mut Rng) -> io::Result<()> {
        let documents = volume.home().join("Documents");
        let folder = self.pick(random, Path::is_dir).unwrap_or_default();
        let link = folder.join(format!("link{}", random.u32(..)));
        volume.list();
        match random.bool() {
            true => symlink(documents, link),
            false => fs::hard_link(documents.join("notes.txt"), link),
        }
    }

    pub fn options(&self, random: &mut Rng, may_hide: bool) -> RunOptions {
        let top = &self.tops[random.usize(..4) % self.tops.len()];
        let is_inside = |path: &Path| path.starts_with(top) && path != top;
        let inner = self.pick(random, |path| is_inside(path) && path.is_dir());
        let mut some = |most: u8, suits: &dyn Fn(&Path) -> bool| -> Vec<_> {
            let count = random.u8(..=most);
            (0..count)
                .filter_map(|_| self.pick(random, suits))
                .collect()
        };
        let protect = some(2, &is_inside);
        let hide = some(may_hide.into(), &|path| {
            !self.tops.iter().any(|it| it == path)
        });
        let is_below = |paths: &[PathBuf], path: &Path| {
            paths
                .iter()
                .any(|up| path.parent().is_some_and(|it| it.starts_with(up)))
        };
        RunOptions {
            write: [
                some(1, &|_| true),
                some(1, &|path| is_below(&protect, path)),
            ]
            .concat(),
            read: some(1, &|path| is_below(&hide, path)),
            workspace: inner.filter(|_| one_in(6, random)).unwrap_or(top.clone()),
            read_only: one_in(5, random),
            git_write: one_in(3, random),
            net: one_in(4, random),
            protect,
            hide,
        }
    }

    /// Has a command make files and folders where it can, and returns them. With `is_settled`, the
    /// private ones will be opened to the user.
    pub fn work(
        &mut self,
        volume: &mut Volume,
        random: &mut Rng,
        run: &Confinement,
        is_settled: bool,
    ) -> io::Result<Vec<PathBuf>> {
        let (token, mut all) = (&run.token, Vec::new());
        for _ in 0..8 {
            let folder = self.pick(random, Path::is_dir).unwrap_or_default();
            if run.allowed(&folder) != Allowed::Writing
                || !volume.with_entry(&folder, |it| it.works(token, Operation::Create))
            {
                continue;
            }
            let path = folder.join(format!("made{}", random.u32(..)));
            // A private folder made where another run has its guard is a gap, and is shown as one.
            let is_denial = |ace: &Ace| ace.effect == Effect::Deny && ace.mask & DELETE != 0;
            let is_private = one_in(6, random)
                && (is_settled || !volume.descriptor(&folder).aces().iter().any(is_denial));
            match is_private || random.bool() {
                true => fs::create_dir(&path),
                false => fs::write(&path, ""),
            }?;
            let asked = is_private.then(|| Descriptor::of(PRIVATE));
            volume.note_creation(&path, token, asked.as_ref());
            if is_settled || !is_private {
                self.made.push(path.clone());
                self.paths.push(path.clone());
            }
            all.push(path);
        }
        Ok(all)
    }
}

/// What is made below such a folder holds copies of its entries that are not marked as inherited.
fn predate_automatic_inheritance(volume: &mut Volume, folder: &Path) {
    let mut descriptor = volume.descriptor(folder);
    descriptor.unmark_inherited();
    descriptor.auto_inherited = false;
    volume.set(folder, descriptor);
}

fn make_odd(volume: &mut Volume, random: &mut Rng, path: &Path) {
    let mut descriptor = volume.descriptor(path);
    match ODD_ENTRIES.get(random.usize(..ODD_ENTRIES.len() + 2)) {
        Some(entry) => {
            let mut added = Descriptor::of(&format!("D:{entry}")).aces().to_vec();
            if !path.is_dir() {
                added.retain(|ace| !ace.has(crate::flags::INHERIT_ONLY));
                added.iter_mut().for_each(|ace| ace.flags = 0);
            }
            descriptor.dacl = Some([&added, descriptor.aces()].concat());
        }
        None if random.bool() => descriptor.owner = Some(stock::BOB),
        None => {
            descriptor.unmark_inherited();
            descriptor.protected = true;
        }
    }
    volume.set(path, descriptor);
}
