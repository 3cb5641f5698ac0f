//! Penfold's own small files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use penfold_core::state::{remove_tree, replace_file};
use penfold_policy::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::plan::elevated::{decode, encode};

/// Far more than any of them takes. A larger one is cut short, and so counts as damaged.
const LARGEST: u64 = 16 << 20;

/// The real user's own files for `windows-elevated`.
pub(crate) fn elevated_folder(store: &Store) -> PathBuf {
    store.folder().join("elevated")
}

/// Unlike `fs::read`, this has a limit, and does not first ask for the file's size and ID.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(path)?.take(LARGEST).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What [`save`] has stored. A file that is missing or damaged holds the default.
pub(crate) fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    decode(&read(path).unwrap_or_default()).unwrap_or_default()
}

/// Replaces a file in one step. The caller keeps other writers out.
pub(crate) fn save(path: &Path, contents: &impl Serialize) -> Result<(), Error> {
    let draft = path.with_extension("draft");
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| in_place_of_a_folder(&draft, |draft| fs::write(draft, encode(contents))))
        .and_then(|()| in_place_of_a_folder(path, |path| replace_file(&draft, path)))
        .map_err(Error::file("write", path))
}

/// Waits for an exclusive lock, which ends when the file is closed or its process dies.
pub(crate) fn lock(folder: &Path, name: &str) -> io::Result<File> {
    let (path, mut options) = (folder.join(name), File::options());
    options.read(true).append(true).create(true);
    let open = || in_place_of_a_folder(&path, |path| options.open(path));
    let file = open().or_else(|_| fs::create_dir_all(folder).and_then(|()| open()))?;
    file.lock()?;
    Ok(file)
}

/// Makes or writes one of penfold's own files, also where damage has left a folder of that name.
pub(crate) fn in_place_of_a_folder<'a, T>(
    path: &'a Path,
    make: impl Fn(&'a Path) -> io::Result<T>,
) -> io::Result<T> {
    match make(path) {
        Err(_) if path.is_dir() => remove_tree(path).and_then(|()| make(path)),
        made => made,
    }
}
