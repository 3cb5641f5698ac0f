//! Tools that cannot read through to a second cache are given what the project's lock file names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use data_encoding::{BASE64, HEXLOWER};
use serde::Deserialize;

use super::cargo;

/// How many entries of the starting folder are tried as a project's folder.
const MOST_SUBFOLDERS: usize = 64;

/// How one tool's lock file leads to files of its cache.
pub struct LockFormat {
    cache: &'static str,
    file_name: &'static str,
    /// Where this folder lies beside the lock file, the project needs nothing from the cache.
    installed: Option<&'static str>,
    /// Files of the cache that change when the user's tool may have rewritten a locked file.
    pub signs: &'static [&'static str],
    /// The files in which a cache would hold the locked packages. The text is untrusted.
    pub files: fn(lock: &str, cache: &Path) -> Vec<PathBuf>,
}

const FORMATS: [LockFormat; 3] = [
    LockFormat {
        cache: cargo::NAME,
        file_name: "Cargo.lock",
        installed: None,
        signs: &[".global-cache"],
        files: cargo::files,
    },
    LockFormat {
        cache: "npm",
        file_name: "package-lock.json",
        installed: Some("node_modules"),
        signs: &[],
        files: npm_files,
    },
    LockFormat {
        cache: "go-modules",
        file_name: "go.sum",
        installed: Some("vendor"),
        signs: &[],
        files: go_files,
    },
];

impl LockFormat {
    pub fn of(cache: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.cache == cache)
    }

    /// The nearest lock file at or above a folder, or else those one folder below it.
    pub fn find(&self, start: &Path) -> Vec<PathBuf> {
        let is_a_project = |folder: &Path| folder.join(self.file_name).is_file();
        let projects: Vec<PathBuf> = match start.ancestors().find(|up| is_a_project(up)) {
            Some(nearest) => vec![nearest.to_owned()],
            None => (start.read_dir().into_iter().flatten().flatten())
                .take(MOST_SUBFOLDERS)
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path())
                .filter(|folder| is_a_project(folder))
                .collect(),
        };
        let is_installed = |folder: &Path| {
            self.installed
                .is_some_and(|name| folder.join(name).is_dir())
        };
        let in_need = projects.iter().filter(|folder| !is_installed(folder));
        in_need.map(|folder| folder.join(self.file_name)).collect()
    }
}

/// A `package-lock.json`, or a package in one. Version 1 nests `dependencies`, and later ones list
/// `packages`, where `dependencies` holds only version ranges.
#[derive(Default, Deserialize)]
#[serde(default)]
struct NpmEntry {
    integrity: String,
    packages: BTreeMap<String, NpmPackage>,
    dependencies: BTreeMap<String, NpmEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NpmPackage {
    integrity: String,
}

/// npm stores each archive under its digest, and finds it by the lock file's `integrity` alone.
fn npm_files(lock: &str, cache: &Path) -> Vec<PathBuf> {
    let file = |word: &str| {
        let digest = BASE64.decode(word.strip_prefix("sha512-")?.as_bytes());
        let hex = HEXLOWER.encode(&digest.ok()?);
        let parts = [hex.get(..2)?, hex.get(2..4)?, hex.get(4..)?];
        let folders = ["_cacache", "content-v2", "sha512"].into_iter();
        Some(cache.join(PathBuf::from_iter(folders.chain(parts))))
    };
    let lock = serde_json::from_str(lock.trim_start_matches('\u{feff}'));
    let (mut files, mut pending): (_, Vec<NpmEntry>) = (Vec::new(), lock.into_iter().collect());
    while let Some(entry) = pending.pop() {
        let listed = entry.packages.values().map(|package| &package.integrity);
        let digests = listed.chain([&entry.integrity]);
        files.extend(digests.flat_map(|it| it.split(' ')).filter_map(file));
        pending.extend(entry.dependencies.into_values());
    }
    files
}

/// Each line is `MODULE VERSION[/go.mod] HASH`, and the cache is laid out as a proxy is. See
/// <https://go.dev/ref/mod#go-sum-files> and <https://go.dev/ref/mod#module-cache>.
fn go_files(lock: &str, cache: &Path) -> Vec<PathBuf> {
    let escape = |name: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~+".contains(c);
        let is_plain = name.chars().all(is_allowed) && !name.is_empty() && !name.starts_with('.');
        let marks = |c: char| c.is_ascii_uppercase().then_some('!').into_iter();
        let escaped = name
            .chars()
            .flat_map(|c| marks(c).chain([c.to_ascii_lowercase()]));
        is_plain.then(|| escaped.collect::<String>())
    };
    let files = |line: &str| {
        let mut words = line.split_whitespace();
        let module: PathBuf = words
            .next()?
            .split('/')
            .map(escape)
            .collect::<Option<_>>()?;
        let folder = cache.join("cache").join("download").join(module).join("@v");
        let version = words.next()?;
        let (version, endings) = match version.strip_suffix("/go.mod") {
            Some(version) => (escape(version)?, &["mod"][..]),
            None => (escape(version)?, &["zip", "ziphash", "info"][..]),
        };
        Some((endings.iter()).map(move |ending| folder.join(format!("{version}.{ending}"))))
    };
    lock.lines().filter_map(files).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_of_npms_lock_file_names_its_archives() {
        let package = r#"{"integrity": "sha1-AAAA sha512-AAECAw==", "dependencies": {}}"#;
        for lock in [
            format!(r#"{{"dependencies": {{"a": {{"dependencies": {{"b": {package}}}}}}}}}"#),
            format!(
                "\u{feff}{{\"packages\": {{\"\": {{\"dependencies\": {{\"a\": \"1\"}}}},\r\n\"a\": {package}}}}}"
            ),
        ] {
            let expected = Path::new("c/_cacache/content-v2/sha512/00/01/0203");
            assert_eq!(npm_files(&lock, Path::new("c")), [expected], "{lock}");
        }
    }

    #[test]
    fn a_go_sum_leads_to_no_file_outside_the_cache() {
        let lock = "a.test/Leaf v1.0.0/go.mod h1:x\r\n../b v1 h1:x\n/c v1 h1:x\nd ../e h1:x";
        let expected = Path::new("c/cache/download/a.test/!leaf/@v/v1.0.0.mod");
        assert_eq!(go_files(lock, Path::new("c")), [expected]);
    }
}
