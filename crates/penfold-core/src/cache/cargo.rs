//! The layout of cargo's home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use penfold_policy::{Policy, paths};
use serde::Deserialize;

use super::files::{entries, files_below};

pub const NAME: &str = "cargo";

#[derive(Deserialize)]
struct LockFile {
    #[serde(default)]
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    source: Option<String>,
}

/// Cargo reads the `.cargo` of each folder above the project, and would join a list with its copy.
pub fn reads_config_anyway(policy: &Policy, host: &Path) -> bool {
    let is_above = |folder| paths::contains(folder, &policy.cwd);
    host.ends_with(".cargo") && host.parent().is_some_and(is_above)
}

/// The files in which a home would hold the locked packages. Cargo unpacks them itself.
pub fn files(lock: &str, host: &Path) -> Vec<PathBuf> {
    let locked = toml::from_str(lock)
        .map(|lock: LockFile| lock.package)
        .unwrap_or_default();
    let mut files = Vec::new();
    let mut repositories = BTreeSet::new();
    let registries: Vec<PathBuf> = entries(&host.join("registry/index")).collect();
    for package in locked.iter().filter(|package| package.has_plain_names()) {
        let Some(source) = &package.source else {
            continue;
        };
        if let Some(url) = source.strip_prefix("git+") {
            repositories.extend(repository_name(url));
            continue;
        }
        for index in &registries {
            let archive = format!("{}-{}.crate", package.name, package.version);
            let archives = host.join("registry/cache");
            files.push(
                archives
                    .join(index.file_name().unwrap_or_default())
                    .join(archive),
            );
            files.push(index.join(".cache").join(index_entry(&package.name)));
        }
    }
    if !files.is_empty() {
        files.extend(registries.iter().map(|index| index.join("config.json")));
    }
    let is_locked = |clone: &PathBuf| {
        let name = clone
            .file_name()
            .and_then(|name| name.to_str()?.rsplit_once('-'));
        name.is_some_and(|(name, _hash)| repositories.contains(&name.to_lowercase()))
    };
    let clones = entries(&host.join("git/db")).filter(is_locked);
    files.extend(clones.flat_map(|clone| files_below(&clone)));
    files
}

impl Package {
    /// A command can write the lock file, and these become parts of a path.
    fn has_plain_names(&self) -> bool {
        let is_made_of = |text: &str, others: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
            !text.is_empty() && text.chars().all(is_allowed)
        };
        is_made_of(&self.name, "-_") && is_made_of(&self.version, "-+.")
    }
}

/// Where a registry's index lists a package.
fn index_entry(name: &str) -> PathBuf {
    let name = name.to_ascii_lowercase();
    let parts: &[&str] = match name.len() {
        1 => &["1", &name],
        2 => &["2", &name],
        3 => &["3", &name[..1], &name],
        _ => &[&name[..2], &name[2..4], &name],
    };
    parts.iter().collect()
}

/// Cargo names a clone after the last part of its URL.
fn repository_name(url: &str) -> Option<String> {
    let path = url.split(['?', '#']).next()?.trim_end_matches('/');
    let name = path.rsplit('/').next()?;
    Some(name.trim_end_matches(".git").to_lowercase())
}
