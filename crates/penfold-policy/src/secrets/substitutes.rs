//! What a backend gives a command in place of hidden files.

use std::path::{Path, PathBuf};

use crate::{Backend, ToolVariable};

/// What a command gets in place of hidden files.
///
/// A backend with mounts shows each copy at its original's path. Any other sets the
/// [variables](Self::variables) and gives the [notices](Self::notices).
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// The folder for the [files](Self::files), which commands can read and not write. Its name is
    /// a digest of them, so it never changes once it is made. Empty where none is needed.
    pub folder: PathBuf,
    /// The settings files that hold a login, less that login.
    pub copies: Vec<RedactedCopy>,
    /// What a tool needs beside its copy when a variable sends it there.
    pub(super) extra_files: Vec<(PathBuf, String)>,
    pub(super) pointers: Vec<(&'static str, PathBuf)>,
    pub(super) absent: Vec<PathBuf>,
    pub(super) unreached: Vec<String>,
}

/// A settings file without its login.
#[derive(Clone, Debug)]
pub struct RedactedCopy {
    /// The hidden file, with links resolved.
    pub original: PathBuf,
    /// The copy's path below [`Secrets::folder`].
    pub name: PathBuf,
    /// The copy's text.
    pub contents: String,
}

impl Secrets {
    /// The copy of a hidden file.
    pub fn copy_of(&self, original: &Path) -> Option<&RedactedCopy> {
        self.copies.iter().find(|copy| copy.original == original)
    }

    /// The name and text of each file of the [folder](Self::folder).
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        let copies = self.copies.iter().map(|it| (&*it.name, &*it.contents));
        copies.chain(
            self.extra_files
                .iter()
                .map(|(name, text)| (&**name, &**text)),
        )
    }

    /// What sends tools to their copies, or to a place with no login.
    pub fn variables(&self) -> Vec<ToolVariable> {
        let variable = |(name, path): &(&'static str, PathBuf)| ToolVariable {
            name,
            value: path.display().to_string(),
            extends_the_users: false,
        };
        self.pointers.iter().map(variable).collect()
    }

    /// What a command finds at a hidden path, as words to add to the rule that hides it.
    pub(crate) fn describe(&self, path: &Path, backend: Backend) -> String {
        let is_absent = || self.absent.iter().any(|absent| path.starts_with(absent));
        match (self.copy_of(path), has_mounts(backend)) {
            (Some(_), true) => "; a copy without any login shows in its place".to_owned(),
            (Some(copy), false) => {
                let place = self.folder.join(&copy.name);
                format!(
                    "; while a command runs, a copy without any login is at {}",
                    place.display()
                )
            }
            (None, true) if is_absent() => "; it seems not to exist".to_owned(),
            (None, _) => String::new(),
        }
    }

    /// One line for each tool that no variable sends to its copy, and that would not say so itself.
    pub fn notices(&self) -> &[String] {
        &self.unreached
    }
}

/// A weaker backend than `linux` is used on Linux only when it is named.
pub(super) fn has_mounts(backend: Backend) -> bool {
    cfg!(target_os = "linux") && backend != Backend::LinuxLandlock
}
