//! Folders that are never a writable root.

use std::path::Path;

use crate::{Host, os, paths};

/// What a path is, if that rules it out.
pub(crate) fn refusal(host: &Host, root: &Path) -> Option<&'static str> {
    let lies_in = |list: &[&str]| {
        host.expand_all(list)
            .any(|tree| paths::contains(&tree, root))
    };
    let is_one_of = |list: &[&str]| host.expand_all(list).any(|one| paths::same(&one, root));
    if root.parent().is_none() {
        Some("the root of a file system or drive, and holds your home or the system")
    } else if paths::same(root, &host.home) {
        Some("your home folder")
    } else if paths::contains(root, &host.home) {
        Some("a folder above your home")
    } else if is_one_of(os::SYSTEM_FOLDERS)
        || (lies_in(os::SYSTEM_TREES) && !lies_in(os::NOT_SYSTEM))
    {
        Some("a system folder")
    } else {
        None
    }
}
