//! Finding repositories up to two folders below a root, without listing its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::data;
use crate::os::{self, Folder};

/// A folder with more entries than this has its subfolders remembered for the next run.
const LARGE_FOLDER: usize = 2000;

/// A search below one root.
pub(super) struct Search<'a> {
    root: &'a Path,
    folder: Folder,
    hints: &'a mut Hints,
}

/// The subfolders of large folders. They are only candidates: each is checked, and they are used
/// only when the folder's link count shows that there is no other.
pub(super) struct Hints {
    pub paths: BTreeSet<PathBuf>,
    pub changed: bool,
}

impl<'a> Search<'a> {
    /// Also returns the folders that are locked against the search.
    pub fn repositories_below(root: &'a Path, hints: &'a mut Hints) -> Vec<PathBuf> {
        let Ok(folder) = Folder::open(root) else {
            return Vec::new();
        };
        let mut search = Self {
            root,
            folder,
            hints,
        };
        let mut found = Vec::new();
        for child in search.subfolders(Path::new("")) {
            let grandchildren = search.subfolders(&child);
            if grandchildren.is_empty()
                && search.folder.count_subfolders(&child) != Some(0)
                && os::is_locked(&root.join(&child))
            {
                found.push(root.join(&child));
            }
            for candidate in grandchildren.into_iter().chain([child]) {
                if search.folder.holds(&candidate.join(".git")) {
                    found.push(root.join(candidate));
                }
            }
        }
        found
    }

    fn subfolders(&mut self, parent: &Path) -> Vec<PathBuf> {
        let count = self.folder.count_subfolders(parent);
        let mut found = match count {
            Some(0) => Vec::new(),
            _ => count
                .and_then(|count| self.guess(parent, count))
                .unwrap_or_else(|| self.list(parent, count)),
        };
        found.retain(|path| !path.ends_with(".git"));
        found
    }

    fn guess(&self, parent: &Path, count: usize) -> Option<Vec<PathBuf>> {
        let absolute = self.root.join(parent);
        let below = self.hints.paths.range(absolute.clone()..);
        let mut names: BTreeSet<&Path> = below
            .map_while(|hint| hint.strip_prefix(&absolute).ok())
            .filter(|name| name.components().count() == 1)
            .collect();
        if names.is_empty() {
            return None;
        }
        // Stand-ins come and go.
        names.extend(data::PROTECTED.iter().map(Path::new));
        let folders: Vec<PathBuf> = names
            .iter()
            .map(|name| parent.join(name))
            .filter(|path| self.folder.count_subfolders(path).is_some())
            .collect();
        (folders.len() == count).then_some(folders)
    }

    fn list(&mut self, parent: &Path, count: Option<usize>) -> Vec<PathBuf> {
        let (mut folders, mut files) = (Vec::new(), 0);
        for (name, is_folder) in self.folder.entries(parent) {
            if is_folder {
                folders.push(parent.join(name));
            } else {
                files += 1;
            }
            // Stopping at `count` in a small folder would save nothing, and could miss an entry
            // when another run has just added a stand-in.
            if files > LARGE_FOLDER
                && count == Some(folders.len())
                && count == self.folder.count_subfolders(parent)
            {
                break;
            }
        }
        if files > LARGE_FOLDER && count.is_some() {
            for folder in &folders {
                self.hints.changed |= self.hints.paths.insert(self.root.join(folder));
            }
        }
        folders
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn hints_never_hide_a_repository() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path();
        for number in 0..LARGE_FOLDER + 10 {
            fs::write(root.join(number.to_string()), "").unwrap();
        }
        let mut hints = Hints {
            paths: BTreeSet::from([root.join("0"), root.join("gone")]),
            changed: false,
        };
        let mut expected = Vec::new();
        for name in ["a", "b/c", "b/d", "e"] {
            fs::create_dir_all(root.join(name).join(".git")).unwrap();
            fs::create_dir_all(root.join("too/far/down/.git")).unwrap();
            expected.push(root.join(name));
            for _ in 0..2 {
                let mut found = Search::repositories_below(root, &mut hints);
                found.sort();
                assert_eq!(found, expected);
            }
        }
    }
}
