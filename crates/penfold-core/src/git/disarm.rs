//! Finding what a command has planted for the user's git to obey, and moving it aside.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penfold_policy::{GitDirKind, Policy};

use super::conclusion::{Conclusion, list};
use super::config::{self, Context};
use super::files::{self, entries, exists, follow, is_folder, is_writable, unlock};
use super::layout::{Pointers, has_hooks, worktree_of};

/// No submodule's name leads into these folders of a git folder.
const BULK: [&str; 6] = ["objects", "refs", "logs", "hooks", "lfs", "rr-cache"];
/// Keeps every path that is looked at short enough to be opened.
const LONGEST_PATH: usize = 2000;

pub struct Disarmer<'a> {
    policy: &'a Policy,
    before: &'a Pointers,
    started: SystemTime,
    visited: BTreeSet<PathBuf>,
    /// The git folders and working trees that were not known at the start, for a look at their gitlinks.
    pub found: Vec<(PathBuf, PathBuf)>,
    moved: Vec<PathBuf>,
    failures: Vec<String>,
}

impl<'a> Disarmer<'a> {
    pub fn new(policy: &'a Policy, before: &'a Pointers, started: SystemTime) -> Self {
        Self {
            policy,
            before,
            started,
            visited: BTreeSet::new(),
            found: Vec::new(),
            moved: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Looks at the git folders that were open, at what they now hold, and at the pointers to them.
    pub fn check_known(&mut self) {
        let policy = self.policy;
        for git_dir in policy.open_git_dirs.iter().filter(|it| it.is_guarded) {
            self.unlock_way_to(&git_dir.path);
            let commondir = git_dir.path.join("commondir");
            if policy.absent_commondirs.contains(&commondir) && exists(&commondir) {
                self.move_aside(&commondir, None);
            }
            self.check_below(&git_dir.path);
        }
        for worktree in self.before.worktrees.keys().chain([&policy.workspace]) {
            self.check_worktree(worktree);
        }
    }

    /// Looks at the repository that git finds when it enters a folder.
    pub fn check_worktree(&mut self, worktree: &Path) {
        self.unlock_way_to(worktree);
        let (policy, dot_git) = (self.policy, worktree.join(".git"));
        let is_known = |git_dir: &Path| policy.open_git_dirs.iter().any(|it| it.path == git_dir);
        if !exists(&dot_git) || !is_writable(policy, &dot_git) || is_known(&dot_git) {
            return;
        }
        let git_dir = match is_folder(&dot_git) {
            true => Some(dot_git.clone()),
            false if dot_git.is_symlink() && !self.is_new(&dot_git) => return,
            false => follow(policy, &dot_git, "gitdir: "),
        };
        let named = git_dir.as_ref().and_then(|it| worktree_of(policy, it));
        if self.before.are_unchanged(&dot_git)
            && self.before.worktrees.get(worktree) == Some(&named)
        {
            return;
        }
        let leads_back = named.as_deref() == Some(worktree);
        let is_redirected =
            self.before.worktrees.contains_key(worktree) && !leads_back && !is_folder(&dot_git);
        match git_dir.filter(|_| !is_redirected) {
            Some(git_dir) if !is_known(&git_dir) && is_writable(policy, &git_dir) => {
                self.check_new(&git_dir, worktree);
                self.found.push((git_dir, worktree.to_owned()));
            }
            // The user's hooks are harmless only in the working tree that they were meant for.
            Some(git_dir) if leads_back => {
                self.found.push((git_dir, worktree.to_owned()));
            }
            _ => {
                let old = self.before.texts.get(&dot_git);
                self.move_aside(
                    &dot_git,
                    old.filter(|_| !self.before.are_unchanged(&dot_git)),
                );
            }
        }
    }

    fn check_new(&mut self, git_dir: &Path, worktree: &Path) {
        if !self.visited.insert(git_dir.to_owned()) {
            return;
        }
        self.unlock_way_to(git_dir);
        let commondir = git_dir.join("commondir");
        if exists(&commondir) {
            let common = git_dir.parent().filter(|up| up.ends_with("worktrees"));
            let is_open = |up: &&Path| is_writable(self.policy, up) && exists(&up.join("HEAD"));
            if let Some(common) = common.and_then(Path::parent).filter(is_open) {
                if !self.policy.open_git_dirs.iter().any(|it| it.path == common) {
                    self.check_new(common, common);
                }
                return self.check_linked(git_dir, common);
            }
            self.move_aside(&commondir, None);
        }
        for name in ["config", "config.worktree"] {
            self.check_config(git_dir, name, worktree);
        }
        let hooks = git_dir.join("hooks");
        unlock(&hooks);
        if hooks.is_symlink() || has_hooks(git_dir) {
            self.move_aside(&hooks, None);
        }
        self.check_below(git_dir);
    }

    /// Git uses a folder below `modules` again when a submodule of that name is checked out.
    fn check_below(&mut self, git_dir: &Path) {
        let worktrees = git_dir.join("worktrees");
        if self.may_enter(&worktrees) {
            for linked in entries(&worktrees) {
                if self.may_enter(&linked) {
                    self.check_linked(&linked, git_dir);
                }
            }
        }
        let mut pending = vec![git_dir.join("modules")];
        while let Some(folder) = pending.pop() {
            if !self.may_enter(&folder) {
                continue;
            }
            let known = self
                .policy
                .open_git_dirs
                .iter()
                .find(|it| it.path == folder);
            // A folder called `config` is a part of a submodule's name.
            let holds = |name| exists(&folder.join(name)) && !is_folder(&folder.join(name));
            let is_one = known.is_some() || holds("HEAD") || holds("config");
            if is_one && !known.is_some_and(|it| it.is_guarded && it.kind != GitDirKind::Worktree) {
                let worktree = worktree_of(self.policy, &folder);
                self.check_new(&folder, worktree.as_ref().unwrap_or(&folder));
            }
            let is_its_own = |path: &PathBuf| {
                BULK.iter()
                    .chain(&["modules", "worktrees"])
                    .any(|name| path.ends_with(name))
            };
            pending.extend(entries(&folder).filter(|path| !(is_one && is_its_own(path))));
        }
    }

    /// Looks at `worktrees/NAME`, which has no config or hooks while its `commondir` is right.
    fn check_linked(&mut self, git_dir: &Path, common: &Path) {
        let policy = self.policy;
        if policy
            .open_git_dirs
            .iter()
            .any(|it| it.path == git_dir && it.is_guarded)
        {
            return;
        }
        let (commondir, back) = (git_dir.join("commondir"), git_dir.join("gitdir"));
        let is_right = follow(policy, &commondir, "").is_some_and(|to| to == common);
        if !is_right && !self.before.are_unchanged(&commondir) && exists(&git_dir.join("HEAD")) {
            self.move_aside(&commondir, Some(&b"../..\n".to_vec()));
        }
        // With one of these, the next run would take the folder for a submodule's.
        let config = git_dir.join("config");
        if self.is_new(&config) {
            self.move_aside(&config, None);
        }
        let worktree = worktree_of(policy, git_dir);
        let pointed_to =
            (worktree.as_ref()).and_then(|top| follow(policy, &top.join(".git"), "gitdir: "));
        if let Some(old) = self.before.texts.get(&back)
            && pointed_to.as_deref() != Some(git_dir)
            && !self.before.are_unchanged(&back)
            && exists(&back)
        {
            self.move_aside(&back, Some(old));
        }
        self.check_config(
            git_dir,
            "config.worktree",
            worktree.as_deref().unwrap_or(git_dir),
        );
        if let Some(worktree) = worktree.filter(|_| pointed_to.as_deref() == Some(git_dir)) {
            self.found.push((git_dir.to_owned(), worktree));
        }
        self.check_below(git_dir);
    }

    fn check_config(&mut self, git_dir: &Path, name: &str, worktree: &Path) {
        let (policy, file) = (self.policy, git_dir.join(name));
        let Ok(found) = file.symlink_metadata() else {
            return;
        };
        let old = self.before.texts.get(&file);
        let context = Context {
            policy,
            git_dir,
            worktree,
            is_new: old.is_none(),
        };
        let text = files::read(&file);
        // A new worktree starts with a copy of another's file.
        let others = self
            .before
            .texts
            .iter()
            .filter(|(other, _)| other.ends_with(name));
        let starts = others.map(|(_, text)| text.as_slice()).chain([&[][..]]);
        let is_harmless = |start: &[u8]| config::check(&context, start, &text).is_ok();
        let is_harmless = match old {
            Some(old) => is_harmless(old),
            None => starts.into_iter().any(is_harmless),
        };
        if !is_harmless || !found.is_file() || found.len() != text.len() as u64 {
            let kept = old
                .cloned()
                .unwrap_or_else(|| config::harmless_part(&context, &text));
            self.move_aside(&file, Some(&kept));
        }
    }

    /// Whether a path is a folder that can be searched. A new link in its place is moved aside.
    fn may_enter(&mut self, folder: &Path) -> bool {
        let is_too_deep = folder.as_os_str().len() > LONGEST_PATH && is_folder(folder);
        if is_too_deep || (folder.is_symlink() && self.is_new(folder)) {
            self.move_aside(folder, None);
        }
        unlock(folder);
        is_folder(folder)
    }

    pub fn unlock_way_to(&self, folder: &Path) {
        let open = folder
            .ancestors()
            .take_while(|up| is_writable(self.policy, up));
        for up in open.collect::<Vec<_>>().into_iter().rev() {
            // A link on the way would lead out of what the command may change.
            if !is_folder(up) {
                break;
            } else if self.is_new(up) {
                unlock(up);
            }
        }
    }

    pub fn is_new(&self, path: &Path) -> bool {
        files::changed(path).is_some_and(|time| time >= self.started)
    }

    pub fn move_aside(&mut self, path: &Path, replacement: Option<&Vec<u8>>) {
        let replace = || -> io::Result<()> {
            if exists(path) {
                files::move_aside(path)?;
            }
            replacement.map_or(Ok(()), |text| files::create(path, text))
        };
        match replace() {
            Ok(()) => self.moved.push(path.to_owned()),
            Err(error) => self.failures.push(format!(
                "cannot disarm {}: {error}; remove it before you run git there",
                list([path.to_owned()].iter())
            )),
        }
    }

    pub fn report(self, conclusion: &mut Conclusion) {
        if !self.moved.is_empty() {
            conclusion.fail(format!(
                "disarmed {}, which appeared or changed during the run and could make git run a program; what the command wrote now ends in .disarmed",
                list(self.moved.iter())
            ));
        }
        self.failures
            .into_iter()
            .for_each(|line| conclusion.fail(line));
    }
}
