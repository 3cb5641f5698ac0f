//! Finding the program. Windows' own search tries penfold's folder and the current one first, where
//! a command could have planted an executable, and knows nothing of batch files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::plan::Refusal;

/// What a shell assumes where `PATHEXT` is not set.
pub(crate) const DEFAULT_EXTENSIONS: &str = ".COM;.EXE;.BAT;.CMD";

/// Where a program's name is looked up.
#[derive(Clone, Copy, Debug)]
pub struct Search<'a> {
    /// The command's starting folder.
    pub cwd: &'a Path,
    /// The command's `PATH`.
    pub folders: &'a [PathBuf],
    /// The command's `PATHEXT`.
    pub extensions: Option<&'a str>,
}

impl Search<'_> {
    /// Whether a program is given by its path, and so is not searched for.
    pub fn is_a_path(program: &OsStr) -> bool {
        program
            .as_encoded_bytes()
            .iter()
            .any(|byte| br"\/:".contains(byte))
    }

    /// The file that a name or a path stands for.
    pub fn find(
        &self,
        program: &OsStr,
        is_file: impl Fn(&Path) -> bool,
    ) -> Result<PathBuf, Refusal> {
        let is_a_path = Self::is_a_path(program);
        let stems: Vec<PathBuf> = if is_a_path {
            vec![self.cwd.join(program)]
        } else {
            let folders = self
                .folders
                .iter()
                .filter(|folder| !folder.as_os_str().is_empty());
            folders
                .map(|folder| self.cwd.join(folder).join(program))
                .collect()
        };
        let suffixes = self.suffixes(program, is_a_path);
        let candidates = stems.iter().flat_map(|stem| {
            suffixes.iter().map(|suffix| {
                PathBuf::from([stem.as_os_str(), suffix.as_ref()].join(OsStr::new("")))
            })
        });
        let mut alias = None;
        for found in candidates.filter(|path| !program.is_empty() && is_file(path)) {
            if !found
                .iter()
                .any(|name| name.eq_ignore_ascii_case("WindowsApps"))
            {
                return Ok(found);
            }
            alias.get_or_insert(found);
        }
        Err(alias.map_or_else(
            || Refusal::NotFound(program.to_owned()),
            Refusal::StoreAlias,
        ))
    }

    /// Scripts such as `.js` need a file association, and npm puts a shell script with no extension
    /// beside each `.cmd`. A search passes over both.
    fn suffixes(&self, program: &OsStr, is_a_path: bool) -> Vec<String> {
        let starts = |extension: &OsStr| {
            DEFAULT_EXTENSIONS
                .split(';')
                .any(|known| extension.eq_ignore_ascii_case(&known[1..]))
        };
        let is_complete = Path::new(program).extension().is_some_and(starts);
        let listed = self.extensions.unwrap_or(DEFAULT_EXTENSIONS).split(';');
        let usable = listed.filter(|suffix| {
            suffix
                .strip_prefix('.')
                .is_some_and(|rest| starts(rest.as_ref()))
        });
        let mut suffixes: Vec<String> = usable.map(str::to_ascii_lowercase).collect();
        if is_complete {
            suffixes.insert(0, String::new());
        } else if suffixes.is_empty() {
            suffixes.push(".exe".to_owned());
        }
        if is_a_path && !is_complete {
            suffixes.push(String::new());
        }
        suffixes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(program: &str, extensions: Option<&str>, files: &[&str]) -> Result<PathBuf, Refusal> {
        let folders = ["", "/WindowsApps", "/first", "/second"].map(PathBuf::from);
        let search = Search {
            cwd: Path::new("/work"),
            folders: &folders,
            extensions,
        };
        search.find(program.as_ref(), |path| {
            files.iter().any(|file| path == Path::new(file))
        })
    }

    #[test]
    fn the_folder_counts_before_the_extension() {
        let files = [
            "/first/ssh.cmd",
            "/second/ssh.exe",
            "/second/a.exe",
            "/second/a.cmd",
        ];
        assert_eq!(find("ssh", None, &files), Ok(files[0].into()));
        assert_eq!(find("a", None, &files), Ok(files[2].into()));
        assert_eq!(find("a", Some(".CMD;.EXE"), &files), Ok(files[3].into()));
        assert_eq!(find("a.cmd", Some(".EXE"), &files), Ok(files[3].into()));
    }

    #[test]
    fn the_current_folder_is_searched_only_when_named() {
        let files = ["/work/git.exe"];
        assert_eq!(
            find("git", None, &files),
            Err(Refusal::NotFound("git".into()))
        );
        assert_eq!(find("./git", None, &files), Ok(files[0].into()));
    }

    #[test]
    fn scripts_that_need_an_interpreter_are_passed_over() {
        let files = [
            "/first/npm",
            "/first/npm.js",
            "/first/npm.cmd",
            "/second/python3.12.exe",
        ];
        assert_eq!(
            find("npm", Some(".JS;.EXE;.CMD"), &files),
            Ok(files[2].into())
        );
        assert_eq!(find("/first/npm", None, &files), Ok(files[2].into()));
        assert_eq!(find("python3.12", None, &files), Ok(files[3].into()));
    }

    #[test]
    fn a_store_alias_is_skipped_and_explained() {
        let files = ["/WindowsApps/pwsh.exe", "/second/pwsh.exe"];
        assert_eq!(find("pwsh", None, &files), Ok(files[1].into()));
        assert_eq!(
            find("pwsh", None, &files[..1]),
            Err(Refusal::StoreAlias(files[0].into()))
        );
    }
}
