//! Folders that are never a writable root.

use std::path::Path;

use crate::{Error, Host, Survey, os, paths};

pub(crate) fn check(survey: &Survey, root: &Path) -> Result<(), Error> {
    let is_own = survey
        .own_paths
        .iter()
        .any(|own| paths::contains(own, root));
    let what = refusal(&survey.host, root).or(is_own.then_some("penfold's own config or state"));
    what.map_or(Ok(()), |what| {
        Err(Error::RefusedRoot {
            path: root.to_owned(),
            what,
        })
    })
}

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
