//! The few values of git's config that decide which files git runs or trusts. See git-config(1).

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use gix_config::File;
use gix_config::file::Metadata;

use crate::locate::read_untrusted;
use crate::{Environment, os};

const LIMIT_MIB: u64 = 4;

/// Paths named by one config file, as it spells them.
#[derive(Default)]
pub(super) struct GitConfig {
    pub hooks: Vec<PathBuf>,
    /// Conditional ones too, since the condition may hold tomorrow.
    pub includes: Vec<PathBuf>,
    pub worktree: Option<PathBuf>,
    pub submodules: Vec<PathBuf>,
}

/// A file that is absent or out of reach names nothing, to git as well.
pub(super) fn read_config(path: &Path) -> io::Result<Vec<u8>> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    read_untrusted(path, LIMIT_MIB).or_else(|error| match error.kind() {
        NotFound | NotADirectory | PermissionDenied => Ok(Vec::new()),
        _ => Err(error),
    })
}

impl GitConfig {
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let file = File::from_bytes_no_includes(bytes, Metadata::api(), Default::default())
            .map_err(|_| io::Error::other("it is not valid git config"))?;
        let values = |section: &str, key: &str| -> Vec<PathBuf> {
            let sections = file.sections_by_name(section).into_iter().flatten();
            let values = sections.flat_map(|section| section.values(key));
            values.filter_map(|value| path_in(&value)).collect()
        };
        Ok(Self {
            hooks: values("core", "hooksPath"),
            includes: [values("include", "path"), values("includeIf", "path")].concat(),
            worktree: values("core", "worktree").pop(),
            submodules: values("submodule", "path"),
        })
    }

    /// What `GIT_CONFIG_COUNT` gives, and `git -c`, which passes it on quoted as for a shell.
    pub fn of_variables(environment: &Environment) -> Self {
        let count = environment.get("GIT_CONFIG_COUNT");
        let count = count.and_then(|count| count.to_str()?.trim().parse().ok());
        let counted = (0..count.unwrap_or(0_usize)).map_while(|number| {
            let part = |name| environment.get(format!("GIT_CONFIG_{name}_{number}"));
            let (key, value) = (part("KEY")?, part("VALUE")?);
            Some([key.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat())
        });
        let quoted = environment.get("GIT_CONFIG_PARAMETERS").unwrap_or_default();
        let mut config = Self::default();
        for entry in counted.chain(shlex::bytes::Shlex::new(quoted.as_encoded_bytes())) {
            let lower = entry.to_ascii_lowercase();
            let after = |key: &[u8]| {
                let start = lower.windows(key.len()).position(|part| part == key)?;
                path_in(&entry[start + key.len()..])
            };
            if lower.starts_with(b"core.hookspath=") {
                config.hooks.extend(after(b"="));
            } else if lower.starts_with(b"include.path=") || lower.starts_with(b"includeif.") {
                config.includes.extend(after(b".path="));
            }
        }
        config
    }
}

fn path_in(value: &[u8]) -> Option<PathBuf> {
    let value = value.strip_prefix(b":(optional)").unwrap_or(value);
    (!value.is_empty()).then(|| os::path_from_bytes(value))
}

/// The path in a one-line file such as `.git`, `commondir` or `gitdir`, from that file's folder.
pub(super) fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read_untrusted(file, 1).ok()?;
    let mut text = bytes.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    (!text.is_empty()).then(|| file.with_file_name("").join(os::path_from_bytes(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_name_hooks_and_includes() {
        let config = GitConfig::of_variables(&Environment::from_iter([
            ("GIT_CONFIG_COUNT", "2"),
            ("GIT_CONFIG_KEY_0", "Core.HooksPath"),
            ("GIT_CONFIG_VALUE_0", "a=b"),
            ("GIT_CONFIG_KEY_1", "includeIf.gitdir:x=y.path"),
            ("GIT_CONFIG_VALUE_1", "/c"),
            ("GIT_CONFIG_KEY_2", "core.hooksPath"),
            ("GIT_CONFIG_VALUE_2", "uncounted"),
            (
                "GIT_CONFIG_PARAMETERS",
                r"'core.hooksPath'='it'\''s here' 'include.path=/d' 'user.name'='x'",
            ),
        ]));
        assert_eq!(config.hooks, ["a=b", "it's here"].map(PathBuf::from));
        assert_eq!(config.includes, ["/c", "/d"].map(PathBuf::from));
    }
}
