//! Going through as much of a tree as can be opened.

use std::path::{Path, PathBuf};

use crate::plan::Node;
use crate::sys::Object;

type Level = (Object, PathBuf, Vec<<Object as Node>::Entry>);

/// Visits each object below a folder before its contents, following no link.
pub(crate) fn each_below(top: &Path, mut visit: impl FnMut(&Object, &Path)) {
    let top = Object::list(top)
        .ok()
        .and_then(|it| listed(it, top.to_owned()));
    let mut levels = Vec::from_iter(top);
    while let Some((folder, path, entries)) = levels.last_mut() {
        let Some(entry) = entries.pop() else {
            levels.pop();
            continue;
        };
        if let Ok(object) = folder.open(&entry) {
            let path = path.join(entry.as_ref());
            visit(&object, &path);
            levels.extend(listed(object, path));
        }
    }
}

fn listed(folder: Object, path: PathBuf) -> Option<Level> {
    let entries = folder.facts().has_children().then(|| folder.entries())?;
    Some((folder, path, entries.ok()?))
}
