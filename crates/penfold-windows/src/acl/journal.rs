//! The record of every ACL that penfold has changed for this user: one small file for each edit.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use penfold_core::state::remove_tree;
use penfold_policy::Store;

use crate::error::Error;
use crate::plan::{BadRecord, Edit, Record};
use crate::state_file::{self, in_place_of_a_folder};

/// The journal of one user.
#[derive(Clone, Debug)]
pub(crate) struct Journal {
    folder: PathBuf,
}

/// While this lives, no other penfold of the user changes an ACL, a placeholder or the journal.
#[derive(Debug)]
pub(crate) struct Turn {
    _lock: File,
}

/// All that the journal holds.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// In the order of their paths.
    pub records: Vec<Record>,
    /// Files that are zeroed, cut short or garbled.
    pub damaged: Vec<PathBuf>,
}

impl Journal {
    pub fn of(store: &Store) -> Self {
        Self {
            folder: store.folder().join("journal"),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn wait_for_turn(&self) -> Result<Turn, Error> {
        self.lock()
            .map_err(Error::file("lock the journal in", &self.folder))
    }

    pub fn lock(&self) -> io::Result<Turn> {
        state_file::lock(&self.folder, "lock").map(|file| Turn { _lock: file })
    }

    /// The record of an edit, unless it is missing or damaged.
    pub fn find(&self, edit: &Edit) -> Result<Option<Record>, Error> {
        read(&self.folder.join(Record::new(edit, false).file_name()))
    }

    pub fn contents(&self) -> Result<Contents, Error> {
        let failed = Error::file("list the journal in", &self.folder);
        let mut contents = Contents::default();
        let entries = match self.folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(contents),
            other => other.map_err(&failed)?,
        };
        for entry in entries {
            let path = entry.map_err(&failed)?.path();
            if path
                .extension()
                .is_some_and(|extension| extension == "json")
            {
                match read(&path)? {
                    Some(record) => contents.records.push(record),
                    None => contents.damaged.push(path),
                }
            }
        }
        contents
            .records
            .sort_by(|a, b| penfold_policy::paths::compare(&a.path, &b.path));
        Ok(contents)
    }

    /// Returns once the record is on the disk.
    pub fn write(&self, turn: &Turn, record: &Record) -> Result<(), Error> {
        let bytes = serde_json::to_vec(record).map_err(io::Error::from);
        let bytes = bytes.map_err(Error::file("journal the change to", &record.path))?;
        self.replace(turn, &self.folder.join(record.file_name()), &bytes, record)
    }

    /// Where a record's hard-linked files are listed.
    pub fn links_file(&self, record: &Record) -> PathBuf {
        self.folder.join(record.file_name()).with_extension("links")
    }

    /// Replaces one of a record's files in one step.
    pub fn replace(
        &self,
        _turn: &Turn,
        path: &Path,
        bytes: &[u8],
        record: &Record,
    ) -> Result<(), Error> {
        let draft = self.folder.join("draft");
        let write = || {
            let mut file = in_place_of_a_folder(&draft, File::create)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            drop(file);
            if path.is_dir() {
                remove_tree(path)?;
            }
            penfold_core::state::replace_file(&draft, path)
        };
        write().map_err(Error::file("journal the change to", &record.path))
    }

    /// Removes the records of a tree that has been deleted.
    pub fn remove_below(&self, folder: &Path) -> Result<(), Error> {
        let (turn, records) = (self.wait_for_turn()?, self.contents()?.records);
        let mut below =
            (records.iter()).filter(|it| penfold_policy::paths::contains(folder, &it.path));
        below.try_for_each(|record| self.remove(&turn, record))
    }

    pub fn remove(&self, _turn: &Turn, record: &Record) -> Result<(), Error> {
        let files = [
            self.links_file(record),
            self.folder.join(record.file_name()),
        ];
        (files.iter()).try_for_each(|path| remove_tree(path).map_err(Error::file("remove", path)))
    }
}

fn read(path: &Path) -> Result<Option<Record>, Error> {
    let bytes = match state_file::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound || path.is_dir() => return Ok(None),
        other => other.map_err(Error::file("read", path))?,
    };
    match Record::parse(&bytes) {
        Ok(record) => Ok(Some(record)),
        Err(BadRecord::Damaged) => Ok(None),
        Err(BadRecord::Newer(version)) => {
            let path = path.to_owned();
            Err(penfold_policy::Error::NewerState { path, version }.into())
        }
    }
}
