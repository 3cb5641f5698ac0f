//! Tools that cannot read through to a second cache are given what the project's lock file names.

use std::path::{Path, PathBuf};

use data_encoding::{BASE64, HEXLOWER};

use super::cargo;

/// How many entries of the starting folder are tried as a project's folder.
const MOST_SUBFOLDERS: usize = 64;

/// How one tool's lock file leads to files of its cache.
pub struct LockFormat {
    cache: &'static str,
    file_name: &'static str,
    /// Where this folder lies beside the lock file, the project needs nothing from the cache.
    installed: Option<&'static str>,
    /// The files in which a cache would hold the locked packages. The text is untrusted.
    pub files: fn(lock: &str, cache: &Path) -> Vec<PathBuf>,
}

const FORMATS: [LockFormat; 2] = [
    LockFormat {
        cache: cargo::NAME,
        file_name: "Cargo.lock",
        installed: None,
        files: cargo::files,
    },
    LockFormat {
        cache: "npm",
        file_name: "package-lock.json",
        installed: Some("node_modules"),
        files: npm_files,
    },
];

impl LockFormat {
    pub fn of(cache: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.cache == cache)
    }

    /// The nearest lock file at or above a folder, or else those one folder below it.
    pub fn find(&self, start: &Path) -> Vec<PathBuf> {
        let is_a_project = |folder: &Path| folder.join(self.file_name).is_file();
        let projects: Vec<PathBuf> = match start.ancestors().find(|up| is_a_project(up)) {
            Some(nearest) => vec![nearest.to_owned()],
            None => (start.read_dir().into_iter().flatten().flatten())
                .take(MOST_SUBFOLDERS)
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path())
                .filter(|folder| is_a_project(folder))
                .collect(),
        };
        let is_installed = |folder: &Path| {
            self.installed
                .is_some_and(|name| folder.join(name).is_dir())
        };
        let in_need = projects.iter().filter(|folder| !is_installed(folder));
        in_need.map(|folder| folder.join(self.file_name)).collect()
    }
}

/// npm stores each archive under its digest, and finds it by the lock file's `integrity` alone.
fn npm_files(lock: &str, cache: &Path) -> Vec<PathBuf> {
    let file = |word: &str| {
        let digest = BASE64.decode(word.strip_prefix("sha512-")?.as_bytes());
        let hex = HEXLOWER.encode(&digest.ok()?);
        let parts = [hex.get(..2)?, hex.get(2..4)?, hex.get(4..)?];
        let folders = ["_cacache", "content-v2", "sha512"].into_iter();
        Some(cache.join(PathBuf::from_iter(folders.chain(parts))))
    };
    lock.split(['"', ' ']).filter_map(file).collect()
}
