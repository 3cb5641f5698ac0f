//! A descriptor for each file, which follows it through renames and is shared by its hard links.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penfold_model::rights::{Mapping, WRITE_DAC};
use penfold_model::{Descriptor, Entry, Kind, Sid, Token, stock};

/// Linux reuses the number of a deleted file at once, so the birth time is part of the key.
type Key = (u64, Option<SystemTime>);

/// The machine's drive. All that lies outside it looks like a system folder.
pub struct Files {
    /// Whether volumes say that they keep ACLs, as NTFS does and FAT does not.
    pub has_acls: bool,
    pub(crate) listings: usize,
    /// The latest command, whose children may make files without the fakes.
    pub(super) likely_creator: Option<Token>,
    pub(super) root: PathBuf,
    pub(super) letter: char,
    descriptors: HashMap<Key, Descriptor>,
}

fn key(found: &Metadata) -> Key {
    (found.ino(), found.created().ok())
}

pub(super) fn kind(path: &Path) -> Kind {
    if path.is_dir() {
        Kind::Folder
    } else {
        Kind::File
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let entries = entries.filter(|_| !folder.is_symlink());
    entries.map(|entry| entry.path()).collect()
}

impl Files {
    pub(super) fn stock(root: &Path, letter: char) -> Self {
        let mut files = Self {
            has_acls: true,
            listings: 0,
            likely_creator: None,
            root: root.to_owned(),
            letter,
            descriptors: HashMap::new(),
        };
        for (folder, descriptor) in stock::folders().expect("stock ACLs are valid") {
            files.create_folder(&root.join(folder), descriptor);
        }
        for name in stock::PROFILE {
            let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
            let folder = root.join(stock::HOME).join(folder);
            fs::create_dir_all(&folder).expect("the scratch drive is writable");
            if !file.is_empty() {
                fs::write(folder.join(file), "# made up\n").expect("the new folder is writable");
            }
        }
        files
    }

    pub(super) fn create_folder(&mut self, path: &Path, descriptor: Descriptor) {
        fs::create_dir_all(path).expect("the scratch drive is writable");
        self.store(path, descriptor);
    }

    /// How Windows programs spell a path.
    pub fn windows_path(&self, path: &Path) -> String {
        let spelled = match path.strip_prefix(&self.root) {
            Ok(rest) => format!("{}:/{}", self.letter, rest.display()),
            Err(_) => format!("Z:{}", path.display()),
        };
        spelled.replace('/', "\\")
    }

    pub(super) fn folder_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.parent().filter(|_| path != self.root)
    }

    /// The descriptor at a path. One that no fake saw being made gets what it would have inherited.
    pub fn descriptor(&mut self, path: &Path) -> Descriptor {
        let found = path.symlink_metadata().ok();
        if let Some(known) = found.and_then(|found| self.descriptors.get(&key(&found))) {
            return known.clone();
        }
        let Some(folder) = self
            .folder_of(path)
            .filter(|_| path.starts_with(&self.root))
        else {
            return stock::system_folder().expect("stock ACLs are valid");
        };
        let (folder, kind) = (self.descriptor(folder), kind(path));
        let installer = stock::elevated_token(Sid::SYSTEM);
        let candidates = [self.likely_creator.clone(), Some(stock::user_token())];
        let could = |token: &Token| token.gets(kind.right_to_add(), &folder, Mapping::FILE);
        let creator = candidates.into_iter().flatten().find(could);
        let new = folder.for_new(kind, &creator.unwrap_or(installer), None);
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

    pub(super) fn store(&mut self, path: &Path, descriptor: Descriptor) {
        if let Ok(found) = path.symlink_metadata() {
            self.descriptors.insert(key(&found), descriptor);
        }
    }

    /// Stores a descriptor as it is. What the folder holds keeps what it had inherited.
    pub fn set(&mut self, path: &Path, descriptor: Descriptor) {
        for child in children(path) {
            self.descriptor(&child);
        }
        self.store(path, descriptor);
    }

    /// Stores a descriptor, with the inherited entries that are due.
    pub(super) fn set_inheriting(&mut self, path: &Path, mut descriptor: Descriptor) {
        if descriptor.protected {
            descriptor.unmark_inherited();
        } else if let Some(folder) = self.folder_of(path).filter(|_| descriptor.dacl.is_some()) {
            descriptor.inherit_from(&self.descriptor(folder), kind(path));
        }
        descriptor.auto_inherited = true;
        self.set(path, descriptor);
    }

    /// Does what `SetSecurityInfo` does, which passes over the objects that its caller cannot change.
    pub(crate) fn set_and_propagate(&mut self, path: &Path, new: Descriptor, by: Option<&Token>) {
        self.set_inheriting(path, new);
        for child in children(path) {
            let old = self.descriptor(&child);
            if !old.protected && by.is_none_or(|by| by.gets(WRITE_DAC, &old, Mapping::FILE)) {
                self.set_and_propagate(&child, old, by);
            }
        }
    }

    /// Every object on the drive, each folder before its contents.
    pub fn list(&mut self) -> Vec<(PathBuf, Descriptor)> {
        let (mut listed, mut pending) = (Vec::new(), vec![self.root.clone()]);
        while let Some(path) = pending.pop() {
            pending.extend(children(&path));
            let descriptor = self.descriptor(&path);
            listed.push((path, descriptor));
        }
        listed
    }

    pub(super) fn describe(&mut self) -> Vec<(String, String)> {
        let listed = self.list().into_iter();
        let describe = |(path, descriptor): (PathBuf, _)| {
            let mut contents = DefaultHasher::new();
            fs::read(&path).ok().hash(&mut contents);
            let name = format!("file {}", self.windows_path(&path));
            (name, format!("{descriptor} #{:x}", contents.finish()))
        };
        listed.map(describe).collect()
    }
}
