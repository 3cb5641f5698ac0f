//! Making git pass placeholders by, so that `clean`, `stash -u` and `add -A` do as they do outside.
//!
//! Nothing is put in the workspace, where it could be copied. A variable gives the one repository
//! another `core.excludesFile`, which holds the user's own patterns and then the placeholders.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gix_object::bstr::{BString, ByteSlice};
use penfold_policy::{Access, Object, Placeholder, Policy, Rule, paths, read_untrusted};

use super::config;
use super::files::{self, common_of, git_dir_of, real, to_path};

/// How `git -c` hands settings to its children. Unlike `GIT_CONFIG_COUNT` it is one variable, so
/// a tool that drops some by name cannot leave git with half of a setting.
const VARIABLE: &str = "GIT_CONFIG_PARAMETERS";
const MOST_INCLUDES: usize = 100;

/// Files for a backend to show in one folder, and the variable that leads git to them.
#[derive(Debug)]
pub struct Excludes {
    /// The name and the bytes of each file.
    pub files: [(&'static str, Vec<u8>); 2],
    /// The variable's name and value.
    pub variable: (&'static str, OsString),
}

impl Excludes {
    /// `None` where there is no placeholder to pass by, or the user's own patterns are not certain.
    pub fn read(policy: &Policy, folder: &str) -> Option<Self> {
        let holds_workspace = |top: &&PathBuf| paths::contains(top, &policy.workspace);
        let around = policy.repositories.iter().filter(holds_workspace).max();
        let worktree = around.or(policy.git_write.then_some(&policy.workspace))?;
        let patterns = policy
            .boundaries()
            .filter_map(|rule| pattern(worktree, rule));
        let patterns: Vec<u8> = patterns.flatten().collect();
        if patterns.is_empty() {
            return None;
        }
        let git_dir = git_dir_of(worktree);
        let users = users_patterns(policy, worktree, &git_dir)?;
        let condition = escape(git_dir.as_os_str().as_encoded_bytes());
        // Older git ends the key at the first equals sign.
        let condition = condition
            .replace("=", "?")
            .replace("'", "?")
            .replace("\n", "?");
        let mut value = policy
            .environment
            .get(VARIABLE)
            .unwrap_or_default()
            .to_owned();
        value.push(if value.is_empty() { "" } else { " " });
        value.push("'includeIf.gitdir:");
        value.push(condition.to_os_str().ok()?);
        value.push(format!(".path={folder}/config'"));
        let config = format!("[core]\n\texcludesFile = {folder}/ignore\n");
        Some(Self {
            files: [
                ("config", config.into_bytes()),
                ("ignore", [users, patterns].concat()),
            ],
            variable: (VARIABLE, value),
        })
    }
}

/// Whether a rule's path holds a placeholder, or is about to.
pub fn is_a_placeholder(rule: &Rule) -> bool {
    let is_empty = || match rule.placeholder {
        Some(Placeholder::Folder) => rule
            .path
            .read_dir()
            .is_ok_and(|mut all| all.next().is_none()),
        _ => rule
            .path
            .metadata()
            .is_ok_and(|found| found.is_file() && found.len() == 0),
    };
    rule.placeholder.is_some()
        && rule.surrounding == Access::Write
        && (rule.object == Object::Absent || is_empty())
}

/// A line of gitignore(5) for exactly one placeholder.
fn pattern(worktree: &Path, rule: &Rule) -> Option<Vec<u8>> {
    let below = rule.path.strip_prefix(worktree).ok()?;
    let is_seen = !below.starts_with(".git") && is_a_placeholder(rule);
    let name = escape(below.as_os_str().as_encoded_bytes());
    (is_seen && !name.contains(&b'\n')).then(|| [b"\n/", &name[..], b"\n"].concat())
}

fn escape(name: &[u8]) -> Vec<u8> {
    let escaped = |byte: &u8| {
        b"\\*?[ "
            .contains(byte)
            .then_some(b'\\')
            .into_iter()
            .chain([*byte])
    };
    name.iter().flat_map(escaped).collect()
}

/// The text of the file that `core.excludesFile` names, in the order of FILES in git-config(1).
fn users_patterns(policy: &Policy, worktree: &Path, git_dir: &Path) -> Option<Vec<u8>> {
    let variable = |name| {
        policy
            .environment
            .get(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let home = variable("HOME")?;
    let xdg = variable("XDG_CONFIG_HOME")
        .unwrap_or_else(|| home.join(".config"))
        .join("git");
    let system = variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
    let mut configs = Vec::from_iter(variable("GIT_CONFIG_NOSYSTEM").is_none().then_some(system));
    match variable("GIT_CONFIG_GLOBAL") {
        Some(file) => configs.push(file),
        None => configs.extend([xdg.join("config"), home.join(".gitconfig")]),
    }
    configs.extend([
        common_of(git_dir).join("config"),
        git_dir.join("config.worktree"),
    ]);
    let sets_it = |(name, value): (&std::ffi::OsStr, &std::ffi::OsStr)| {
        let value = value.as_encoded_bytes().to_ascii_lowercase();
        name.as_encoded_bytes().starts_with(b"GIT_CONFIG_")
            && (value.contains_str("excludesfile") || value.contains_str("include"))
    };
    if policy.environment.iter().any(sets_it) {
        return None;
    }
    let mut search = Search {
        home: &home,
        named: None,
        room: MOST_INCLUDES,
    };
    configs
        .iter()
        .try_for_each(|file| search.read(file, false))?;
    let file = match &search.named {
        Some(named) => search.expand(worktree, named)?,
        None => xdg.join("ignore"),
    };
    // The copy would show a hidden file, or miss what the command writes into an open one.
    let file = Some(real(file)).filter(|file| policy.access(file) == Access::Read)?;
    match file.is_file() {
        true => read_untrusted(&file, 1).ok(),
        false => Some(Vec::new()),
    }
}

struct Search<'a> {
    home: &'a Path,
    named: Option<BString>,
    room: usize,
}

impl Search<'_> {
    /// Gives up on a value that holds only under a condition.
    fn read(&mut self, file: &Path, is_conditional: bool) -> Option<()> {
        self.room = self.room.checked_sub(1)?;
        for entry in config::parse(&files::read(file))? {
            if entry.is("core", "excludesfile") && entry.subsection.is_none() {
                self.named = Some((!is_conditional).then_some(entry.value)?);
            } else if entry.is("include", "path") || entry.is("includeif", "path") {
                let included = self.expand(file.parent()?, &entry.value)?;
                self.read(&included, is_conditional || entry.subsection.is_some())?;
            }
        }
        Some(())
    }

    fn expand(&self, from: &Path, named: &[u8]) -> Option<PathBuf> {
        match named {
            [b'~', b'/', rest @ ..] => Some(self.home.join(to_path(rest))),
            [b'~' | b'%' | b':', ..] => None,
            _ => Some(from.join(to_path(named))),
        }
    }
}
