//! A scratch folder that Wine sees as a drive of its own.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A drive letter that leads to a folder.
pub struct Letter {
    /// In upper case.
    pub letter: char,
    link: PathBuf,
}

impl Letter {
    fn claim(devices: &Path, folder: &Path) -> io::Result<Self> {
        let link_of = |letter| devices.join(format!("{letter}:"));
        let is_claimed = |letter: &char| symlink(folder, link_of(*letter)).is_ok();
        let letter = ('d'..='y').rev().find(is_claimed);
        let letter = letter.ok_or_else(|| io::Error::other("every drive letter is taken"))?;
        Ok(Self {
            letter: letter.to_ascii_uppercase(),
            link: link_of(letter),
        })
    }
}

impl Drop for Letter {
    fn drop(&mut self) {
        // What is left here, `scripts/wine-rig` removes the next time.
        drop(fs::remove_file(&self.link));
    }
}

pub struct Drive {
    own: Letter,
    folder: PathBuf,
    devices: PathBuf,
}

impl Drive {
    pub fn new(rig: &Path) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in("", rig.join("drives"))?.keep();
        let devices = rig.join("prefix/dosdevices");
        Ok(Self {
            own: Letter::claim(&devices, &folder)?,
            folder,
            devices,
        })
    }

    pub fn letter(&self) -> char {
        self.own.letter
    }

    /// A further letter.
    pub fn letter_for(&self, folder: &Path) -> io::Result<Letter> {
        // Wine remembers each drive's inode for a second. Held open, it goes to no other test's folder.
        std::mem::forget(fs::File::open(folder)?);
        Letter::claim(&self.devices, folder)
    }

    pub fn root(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Drive {
    fn drop(&mut self) {
        // The root stays: Wine knows a drive by its inode, and would take a new owner of that for it.
        for entry in self.folder.read_dir().into_iter().flatten().flatten() {
            drop(fs::remove_dir_all(entry.path()));
        }
    }
}
