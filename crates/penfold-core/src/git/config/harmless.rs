//! The keys of git's config that name no program and no other config; see git-config(1).

use std::path::Path;

use gix_object::bstr::ByteSlice;
use penfold_policy::{Policy, paths};

use super::syntax::Entry;
use crate::git::files::{exists, follow, is_writable, resolve, to_path};

/// The values that a key may be given.
#[derive(Clone, Copy)]
enum Values {
    Any,
    OneOf(&'static [&'static str]),
    /// A URL that needs no helper, or a path that a command cannot fill with hooks.
    Url,
    /// The same, or any path. Git only ever clones from it, which runs none of its hooks.
    CloneUrl,
    /// A remote of this config, or a URL.
    Remote,
    /// A refspec that neither forces nor deletes.
    GentlePush,
    /// The folder of a submodule.
    Worktree,
    /// Anything, but only in a repository that the command has made.
    AtCreation,
}

/// In lower case. A `*` stands for any subsection, or for any last name.
#[rustfmt::skip]
const KEYS: &[(Values, &[&str])] = &[
    (Values::Any, &[
        "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
        "branch.*.merge", "branch.*.rebase", "branch.*.description", "branch.*.gh-merge-base",
        "branch.*.vscode-merge-base", "branch.autosetupmerge", "branch.autosetuprebase",
        "remote.*.fetch", "remote.*.prune", "remote.*.skipdefaultupdate", "remote.*.gh-resolved",
        "remote.*.followremotehead", "submodule.active", "submodule.*.active", "submodule.*.branch",
        "core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "extensions.worktreeconfig",
        "extensions.relativeworktrees", "core.bare", "core.filemode", "core.ignorecase", "core.symlinks",
        "core.precomposeunicode", "core.logallrefupdates", "core.autocrlf", "core.eol", "core.safecrlf",
        "core.longpaths", "core.quotepath", "pull.rebase", "pull.ff", "push.default",
        "push.autosetupremote", "fetch.prune", "merge.ff", "merge.conflictstyle", "rebase.autostash",
        "rebase.autosquash", "rerere.enabled", "init.defaultbranch", "gc.auto", "maintenance.auto",
        "color.ui", "advice.*", "lfs.repositoryformatversion", "lfs.*.access", "lfs.*.locksverify",
    ]),
    (Values::OneOf(&["0", "1"]), &["core.repositoryformatversion"]),
    (Values::OneOf(&["--tags", "--no-tags"]), &["remote.*.tagopt"]),
    (Values::OneOf(&["checkout", "rebase", "merge", "none"]), &["submodule.*.update"]),
    (Values::Url, &["remote.*.url", "remote.*.pushurl"]),
    (Values::CloneUrl, &["submodule.*.url"]),
    (Values::Remote, &["branch.*.remote", "branch.*.pushremote", "remote.pushdefault"]),
    (Values::GentlePush, &["remote.*.push"]),
    (Values::Worktree, &["core.worktree"]),
    (Values::AtCreation, &[
        "extensions.objectformat", "extensions.refstorage", "remote.*.promisor",
        "remote.*.partialclonefilter", "commit.gpgsign", "tag.gpgsign",
    ]),
];

const SCHEMES: [&[u8]; 5] = [b"https", b"http", b"ssh", b"git", b"git+ssh"];

/// The repository whose config is judged.
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub git_dir: &'a Path,
    /// Where a relative URL starts.
    pub worktree: &'a Path,
    /// Whether the command has made it.
    pub is_new: bool,
}

impl Context<'_> {
    /// Whether a command may add this entry to a config that then holds `all`.
    pub fn may_add(&self, entry: &Entry, all: &[Entry]) -> bool {
        let value = entry.value.as_slice();
        match values_for(entry) {
            None => false,
            Some(Values::Any) => true,
            Some(Values::OneOf(words)) => words.iter().any(|word| word.as_bytes() == value),
            Some(Values::Url) => self.is_ordinary_url(value),
            Some(Values::CloneUrl) => is_network_url(value) || local_path(value).is_some(),
            Some(Values::Remote) => {
                let is_its_url = |other: &Entry| {
                    other.is("remote", "url") && other.subsection.as_ref() == Some(&entry.value)
                };
                value == b"." || all.iter().any(is_its_url) || self.is_ordinary_url(value)
            }
            Some(Values::GentlePush) => !value.starts_with(b"+") && !value.starts_with(b":"),
            Some(Values::Worktree) => self.is_a_submodules_folder(&to_path(value)),
            Some(Values::AtCreation) => self.is_new,
        }
    }

    /// Whether a command may remove this entry. Most keys that are not listed keep something safe.
    pub fn may_remove(&self, entry: &Entry) -> bool {
        let is_listed = !matches!(values_for(entry), None | Some(Values::AtCreation));
        let sections = ["branch", "remote", "submodule"];
        is_listed || (entry.subsection.is_some() && sections.contains(&entry.section.as_str()))
    }

    /// A push to a path runs the hooks of the repository there.
    fn is_ordinary_url(&self, url: &[u8]) -> bool {
        let policy = self.policy;
        let is_out_of_reach = |path: &Path| {
            let is_guarded = policy.repositories.iter().any(|known| known == path)
                || policy.open_git_dirs.iter().any(|known| known.path == path);
            let open = [&policy.workspace, policy.store.folder(), self.git_dir];
            is_guarded || !open.iter().any(|folder| paths::contains(folder, path))
        };
        let path = local_path(url).and_then(|path| match path.strip_prefix(b"~/") {
            Some(rest) => resolve(policy, &policy.home, &to_path(rest)),
            None if path.starts_with(b"~") => None,
            None => resolve(policy, self.worktree, &to_path(path)),
        });
        is_network_url(url) || path.is_some_and(|path| is_out_of_reach(&path))
    }

    /// The user's next checkout writes into this folder.
    fn is_a_submodules_folder(&self, named: &Path) -> bool {
        let (policy, git_dir) = (self.policy, self.git_dir);
        let is_its_own = |folder: &Path| {
            let dot_git = folder.join(".git");
            !exists(&dot_git)
                || follow(policy, &dot_git, "gitdir: ").is_some_and(|to| to == git_dir)
        };
        let holds_modules =
            |up: &Path| up.ends_with("modules") && exists(&up.with_file_name("HEAD"));
        git_dir.ancestors().any(holds_modules)
            && resolve(policy, git_dir, named)
                .is_some_and(|folder| is_writable(policy, &folder) && is_its_own(&folder))
    }
}

fn values_for(entry: &Entry) -> Option<Values> {
    let middle = if entry.subsection.is_some() { ".*" } else { "" };
    let key = format!("{}{middle}.{}", entry.section, entry.name);
    let section = format!("{}{middle}.*", entry.section);
    let is_it = |listed: &&str| *listed == key || *listed == section;
    let row = KEYS.iter().find(|(_, keys)| keys.iter().any(is_it));
    row.map(|(values, _)| *values)
}

/// Git starts `git-remote-NAME` for any other scheme, and for `NAME::`; see gitremote-helpers(7).
fn is_network_url(url: &[u8]) -> bool {
    let login = match url.split_once_str("://") {
        Some((scheme, rest)) if SCHEMES.contains(&scheme) => rest.split_str("/").next(),
        Some(_) => None,
        None if local_path(url).is_some() => None,
        None => (url.split_once_str(":"))
            .filter(|(_, path)| !path.starts_with(b":") && !path.starts_with(b"-"))
            .map(|(login, _)| login),
    };
    // ssh takes a leading dash for an option, and may hand the host's name to a shell.
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_@:[]".contains(byte);
    let is_a_login = |login: &[u8]| {
        let mut parts = login.split_str("@");
        login.iter().all(is_plain) && parts.all(|part| !part.is_empty() && !part.starts_with(b"-"))
    };
    login.is_some_and(is_a_login) && !url.iter().any(u8::is_ascii_control)
}

/// What has no colon before its first slash is a path; see GIT URLS in git-fetch(1).
fn local_path(url: &[u8]) -> Option<&[u8]> {
    let path = match url.strip_prefix(b"file://") {
        // Git decodes a percent sign in this form alone.
        Some(path) if path.starts_with(b"/") && !path.contains(&b'%') => path,
        _ if url.split_str("/").next()?.contains(&b':') && !to_path(url).is_absolute() => {
            return None;
        }
        _ => url,
    };
    let is_plain = !path.starts_with(b"-") && !path.iter().any(u8::is_ascii_control);
    (is_plain && !path.is_empty()).then_some(path)
}
