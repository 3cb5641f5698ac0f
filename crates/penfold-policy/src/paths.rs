//! Comparing and printing paths by the rules of this system.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use serde::Serializer;

use crate::os;

/// Orders paths so that a folder comes directly before its contents.
pub fn compare(left: &Path, right: &Path) -> Ordering {
    os::compare(left, right)
}

/// Whether two paths are the same name.
pub fn same(left: &Path, right: &Path) -> bool {
    compare(left, right).is_eq()
}

/// Whether `path` is `folder` or lies below it.
pub fn contains(folder: &Path, path: &Path) -> bool {
    if cfg!(windows) {
        return path.ancestors().any(|ancestor| same(folder, ancestor));
    }
    // A start asks this thousands of times, and parsing components is slow.
    let [folder, path] = [folder, path].map(|path| path.as_os_str().as_encoded_bytes());
    matches!(
        (folder.last(), path.strip_prefix(folder)),
        (_, Some([])) | (Some(b'/'), Some(_)) | (Some(_), Some([b'/', ..]))
    )
}

/// A path and each folder above it, as [`Path::ancestors`] gives them for a surveyed path.
pub fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    #[cfg(unix)]
    return std::iter::successors(Some(path), |path| os::parent(path));
    #[cfg(windows)]
    path.ancestors()
}

/// What is left of a surveyed path after a folder that [`contains`] it.
pub fn below<'a>(folder: &Path, path: &'a Path) -> Option<&'a Path> {
    #[cfg(unix)]
    return contains(folder, path).then(|| os::after(folder, path));
    #[cfg(windows)]
    path.strip_prefix(folder).ok()
}

/// As [`Path::join`], with one allocation.
pub fn join(folder: &Path, rest: impl AsRef<Path>) -> PathBuf {
    let lengths = [folder, rest.as_ref()].map(|part| part.as_os_str().len());
    let mut path = PathBuf::with_capacity(lengths[0] + 1 + lengths[1]);
    path.push(folder);
    path.push(rest);
    path
}

/// Adds the rest of a data file's path, which has forward slashes on every system.
pub(crate) fn join_template(folder: &Path, rest: &str) -> PathBuf {
    match rest {
        "" => folder.to_owned(),
        _ if cfg!(windows) => join(folder, rest.replace('/', "\\")),
        _ => join(folder, rest),
    }
}

/// Serialises a path as text, replacing what is not Unicode.
pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Serialises paths as [`serialize`] does.
pub fn serialize_all<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_containment_go_by_components() {
        const NAMES: [&str; 5] = ["a", "a-b", "ab", "a-longer-name", "a-longer-name.b"];
        let mut random = fastrand::Rng::with_seed(3);
        let mut path = || -> PathBuf {
            let names = (0..random.usize(..4)).map(|_| NAMES[random.usize(..5)]);
            ["/"].into_iter().chain(names).collect()
        };
        for _ in 0..2000 {
            let (one, other) = (path(), path());
            assert_eq!(compare(&one, &other), one.cmp(&other), "{one:?} {other:?}");
            assert_eq!(below(&one, &other), other.strip_prefix(&one).ok());
            assert!(ancestors(&one).eq(one.ancestors()), "{one:?}");
            assert_eq!(
                contains(&one, &other),
                other.starts_with(&one),
                "{one:?} {other:?}"
            );
        }
    }
}
