//! Folding a kept layer into the one below it, while no run has either mounted.

use std::io;
use std::time::Instant;

use rustix::fs::FileType;

use super::folder::{DEEPEST, Folder};
use super::trash::Trash;

pub struct Merge<'a> {
    pub trash: &'a Trash,
    pub deadline: Instant,
}

impl Merge<'_> {
    /// Empties `newer` into `older`. After each step the two together show what they did before, so
    /// it can stop anywhere: at the deadline, it fails with `TimedOut`.
    pub fn folders(&self, newer: &Folder, older: &Folder, depth: usize) -> io::Result<()> {
        if depth > 2 * DEEPEST {
            return Err(io::ErrorKind::InvalidData.into());
        }
        for entry in newer.entries()? {
            let (name, kind) = entry?;
            if Instant::now() > self.deadline {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let covered = older.kind(&name);
            if kind == FileType::Directory && covered.is_some() {
                let inner = newer.open(&name)?;
                if covered == Some(FileType::Directory) && !inner.is_opaque() {
                    let mut target = older.open(&name)?;
                    self.folders(&inner, &target, depth + 1)?;
                    target.take_mode_of(&inner);
                    newer.remove_if_empty(&name);
                    continue;
                }
                // The file that it covers has been hiding the layers further down.
                inner.make_opaque()?;
            } else if kind == FileType::CharacterDevice {
                older.expect_whiteouts()?;
            }
            if covered.is_some_and(|covered| [kind, covered].contains(&FileType::Directory)) {
                self.trash.discard(older, &name)?;
            }
            newer.rename(&name, older, &name)?;
        }
        Ok(())
    }
}
