//! Removing a tree takes time for each file, and moving it aside does not.

use std::ffi::OsStr;
use std::io;

use rustix::fs::FileType;

use super::folder::Folder;

/// Deeper folders are moved to the top, so that a short turn is not spent on the way down.
const DEEPEST: usize = 4;

pub struct Trash(pub Folder);

impl Trash {
    /// Takes whatever has this name out of a folder, in one step.
    pub fn discard(&self, folder: &Folder, name: impl AsRef<OsStr>) -> io::Result<()> {
        let name = name.as_ref();
        match folder.stat(name) {
            None => Ok(()),
            Some(found) if FileType::from_raw_mode(found.st_mode) == FileType::Directory => {
                folder.rename(name, &self.0, found.st_ino.to_string().as_ref())
            }
            Some(_) => folder.remove_file(name),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.entries().is_ok_and(|mut all| all.next().is_none())
    }

    /// Removes what it can until it is told to stop. One run at a time does this.
    pub fn empty(&self, must_stop: &dyn Fn() -> bool) {
        if self.0.file().try_lock().is_ok() {
            while !self.is_empty() && self.clear(&self.0, 0, must_stop).is_ok() {}
            // Closing unlocks too.
            let _ = self.0.file().unlock();
        }
    }

    fn clear(&self, folder: &Folder, depth: usize, must_stop: &dyn Fn() -> bool) -> io::Result<()> {
        for entry in folder.entries()? {
            let (name, kind) = entry?;
            if must_stop() {
                return Err(io::ErrorKind::Interrupted.into());
            } else if kind != FileType::Directory {
                folder.remove_file(&name)?;
            } else if depth == DEEPEST {
                self.discard(folder, &name)?;
            } else {
                self.clear(&folder.open(&name)?, depth + 1, must_stop)?;
                if !folder.remove_if_empty(&name) {
                    return Err(io::ErrorKind::DirectoryNotEmpty.into());
                }
            }
        }
        Ok(())
    }
}
