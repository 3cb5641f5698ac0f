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
            assert_eq!(
                contains(&one, &other),
                other.starts_with(&one),
                "{one:?} {other:?}"
            );
        }
    }
}
