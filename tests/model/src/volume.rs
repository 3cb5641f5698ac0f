//! A scratch folder taken for an NTFS volume.
//!
//! The files are real, so that penfold can survey and walk them. Their descriptors are kept here,
//! follow them through renames, and are shared by hard links.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::rights::Mapping;
use crate::{Descriptor, Entry, Kind, Sid, Token, stock};

/// Linux reuses the number of a deleted file at once, so the birth time is part of the key.
type Key = (u64, Option<SystemTime>);

fn key(found: &Metadata) -> Key {
    (found.ino(), found.created().ok())
}

/// A drive. All that lies outside it looks like a system folder.
pub struct Volume {
    /// Whether it keeps ACLs, as NTFS does and FAT does not.
    pub has_acls: bool,
    /// Who is taken to have made the files that turn up, where that token could have.
    pub likely_creator: Option<Token>,
    root: PathBuf,
    descriptors: HashMap<Key, Descriptor>,
}

impl Kind {
    /// What is at a path. A link to a folder inherits as a folder does.
    pub fn at(path: &Path) -> Self {
        if path.is_dir() {
            Self::Folder
        } else {
            Self::File
        }
    }
}

impl Volume {
    /// Fills an empty folder with the [`stock`] drive.
    pub fn stock(root: &Path) -> io::Result<Self> {
        let mut volume = Self {
            has_acls: true,
            likely_creator: None,
            root: root.to_owned(),
            descriptors: HashMap::new(),
        };
        for (folder, descriptor) in stock::folders() {
            fs::create_dir_all(root.join(folder))?;
            volume.set(&root.join(folder), descriptor);
        }
        volume.fill(&volume.home(), stock::PROFILE)?;
        Ok(volume)
    }

    /// Makes files, and the folders that lead to them. A name that ends in a slash is a folder.
    pub fn fill(&self, top: &Path, names: &[&str]) -> io::Result<()> {
        for name in names {
            let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
            fs::create_dir_all(top.join(folder))?;
            if !file.is_empty() {
                fs::write(top.join(name), "# made up\n")?;
            }
        }
        Ok(())
    }

    /// The root of the drive.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The user's profile.
    pub fn home(&self) -> PathBuf {
        self.root.join(stock::HOME)
    }

    /// What a folder holds, in order. A link holds nothing.
    pub fn children(folder: &Path) -> Vec<PathBuf> {
        let listing = fs::read_dir(folder).ok().filter(|_| !folder.is_symlink());
        let entries = listing.into_iter().flatten().flatten();
        let mut children: Vec<_> = entries.map(|entry| entry.path()).collect();
        children.sort();
        children
    }

    /// The folder that holds a path, unless that is the root of the drive.
    pub fn folder_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.parent().filter(|_| path != self.root)
    }

    /// The descriptor at a path. An object that has just turned up gets what it would have inherited.
    pub fn descriptor(&mut self, path: &Path) -> Descriptor {
        if !self.has_acls {
            return Descriptor::default();
        }
        let found = path.symlink_metadata().ok();
        if let Some(known) = found.and_then(|found| self.descriptors.get(&key(&found))) {
            return known.clone();
        }
        let Some(folder) = (self.folder_of(path)).filter(|_| path.starts_with(&self.root)) else {
            return stock::system_folder();
        };
        let (folder, right) = (self.descriptor(folder), Kind::at(path).right_to_add());
        let candidates = [self.likely_creator.clone(), Some(stock::user_token())];
        let could = |token: &Token| token.gets(right, &folder, Mapping::FILE);
        let creator = candidates.into_iter().flatten().find(could);
        let creator = creator.unwrap_or_else(|| stock::elevated_token(Sid::SYSTEM));
        self.note_creation(path, &creator, None)
    }

    /// Gives an object that has just been made its descriptor.
    pub fn note_creation(
        &mut self,
        path: &Path,
        creator: &Token,
        asked: Option<&Descriptor>,
    ) -> Descriptor {
        let folder = self.descriptor(path.parent().unwrap_or(path));
        let new = folder.for_new(Kind::at(path), creator, asked);
        self.store(path, new.clone());
        new
    }

    /// Asks something of the object at a path, together with its folder.
    pub fn with_entry<T>(&mut self, path: &Path, ask: impl FnOnce(Entry<'_>) -> T) -> T {
        let folder = self.folder_of(path).map(|folder| self.descriptor(folder));
        ask(Entry {
            object: &self.descriptor(path),
            folder: folder.as_ref(),
        })
    }

    fn store(&mut self, path: &Path, descriptor: Descriptor) {
        if let Ok(found) = path.symlink_metadata() {
            self.descriptors.insert(key(&found), descriptor);
        }
    }

    /// Stores a descriptor as it is. What the folder holds keeps what it had inherited.
    pub fn set(&mut self, path: &Path, descriptor: Descriptor) {
        for child in Self::children(path) {
            self.descriptor(&child);
        }
        self.store(path, descriptor);
    }

    /// Sets a descriptor as Explorer does: it inherits what is due, and so does all below it.
    pub fn set_and_propagate(&mut self, path: &Path, mut new: Descriptor) {
        if new.protected {
            new.unmark_inherited();
        } else if let Some(folder) = self.folder_of(path).filter(|_| new.dacl.is_some()) {
            new.inherit_from(&self.descriptor(folder), Kind::at(path));
        }
        new.auto_inherited = true;
        self.set(path, new);
        for child in Self::children(path) {
            let old = self.descriptor(&child);
            if !old.protected {
                self.set_and_propagate(&child, old);
            }
        }
    }

    /// Every object on the drive.
    pub fn list(&mut self) -> BTreeMap<PathBuf, Descriptor> {
        let (mut listed, mut pending) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(path) = pending.pop() {
            pending.extend(Self::children(&path));
            let descriptor = self.descriptor(&path);
            listed.insert(path, descriptor);
        }
        listed
    }
}
