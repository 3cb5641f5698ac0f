//! The steps before and after a command that may write git's folders.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penfold_policy::{Error, GitDir, GitDirKind, Policy, paths};

use super::checkout::{Aftermath, Checkout};
use super::disarm::{Disarmer, Pointers};
use super::gitlinks::{self, Gitlinks};
use super::landing::{Landing, list};
use super::live_worktree::LiveWorktree;
use super::reader::{Index, Reader, read_index};
use super::record::Record;
use super::{ConfigRefusal, Staged, files, refs};

/// How the repositories stood when a command started. It holds nothing without `--git-write`.
#[derive(Default)]
pub struct Audit(Option<Box<Before>>);

/// What the steps after a command have found and done.
#[derive(Debug, Default)]
pub struct Conclusion {
    /// What the user should know, one line each.
    pub notices: Vec<String>,
    /// Whether something that the command was told had worked is undone, so that the run must fail.
    pub is_failure: bool,
}

struct Before {
    started: SystemTime,
    repositories: Vec<Repository>,
    pointers: Pointers,
    live_worktrees: Vec<LiveWorktree>,
    notices: Vec<String>,
}

struct Repository {
    /// Absent on a full disk, which must not stop the command that would free it.
    record: Option<Record>,
    checkouts: Vec<Checkout>,
}

impl Audit {
    /// Looks at the repositories, and finishes the checkout of a run that was killed. The
    /// workspace's state must be leased.
    pub fn before(policy: &Policy) -> Result<Self, Error> {
        if !policy.git_write {
            return Ok(Self::default());
        }
        let is_common = |it: &&GitDir| it.kind != GitDirKind::Worktree;
        let open = policy
            .open_git_dirs
            .iter()
            .filter(is_common)
            .map(|it| &it.path);
        let may_appear = (policy.git_folders.iter()).filter(|it| files::is_writable(policy, it));
        let commons: BTreeSet<&PathBuf> = open.chain(may_appear).collect();
        let mut recovery = Conclusion::default();
        let open = |common: &PathBuf| Repository::open(policy, common, &mut recovery);
        let repositories = commons.into_iter().map(open).collect::<Result<_, _>>()?;
        let live = |git_dir| LiveWorktree::keep(policy, git_dir);
        Ok(Self(Some(Box::new(Before {
            repositories,
            pointers: Pointers::read(policy),
            live_worktrees: policy.open_git_dirs.iter().filter_map(live).collect(),
            notices: recovery.notices,
            started: files::now(policy.store.folder()),
        }))))
    }

    /// Disarms what the command has planted, and lands what it has checked out. All its processes
    /// must have ended.
    pub fn after(self, policy: &Policy, mut staged: Staged) -> Conclusion {
        let Some(mut before) = self.0 else {
            return Conclusion::default();
        };
        let mut conclusion = Conclusion::default();
        conclusion.notices.append(&mut before.notices);
        for worktree in before.live_worktrees.drain(..) {
            worktree.restore_if_lost(&mut conclusion);
        }
        let mut visit = Visit {
            policy,
            started: before.started,
            disarmer: Disarmer::new(policy, &before.pointers, before.started),
            conclusion,
        };
        visit.disarmer.check_known();
        // A submodule takes its share of the staged changes before the tree around it does.
        let mut checkouts: Vec<_> = (before.repositories.iter())
            .flat_map(|repository| repository.checkouts.iter().map(move |it| (repository, it)))
            .collect();
        checkouts.sort_by(|a, b| paths::compare(&b.1.worktree, &a.1.worktree));
        for (repository, checkout) in &checkouts {
            visit.settle(repository.record.as_ref(), checkout, &mut staged);
        }
        let settled = checkouts
            .iter()
            .map(|(_, it)| (it.git_dir.clone(), it.worktree.clone()));
        visit.follow_the_rest(settled.collect());
        let mut conclusion = visit.conclusion;
        visit.disarmer.report(&mut conclusion);
        report_rest(policy, staged, &mut conclusion);
        for record in before.repositories.into_iter().filter_map(|it| it.record) {
            // A record that stays open makes the next run note the same.
            let _ = record.close(policy);
        }
        conclusion
    }
}

impl Conclusion {
    pub(super) fn fail(&mut self, notice: String) {
        self.notices.push(notice);
        self.is_failure = true;
    }
}

impl Repository {
    fn open(policy: &Policy, common: &Path, recovery: &mut Conclusion) -> Result<Self, Error> {
        let is_its_own = |it: &&GitDir| match it.kind {
            GitDirKind::Worktree => it.path.ancestors().nth(2) == Some(common),
            _ => it.path == common,
        };
        let own = policy.open_git_dirs.iter().filter(is_its_own);
        let checkouts: Vec<_> = own.filter_map(|it| checkout(policy, it)).collect();
        let starts = checkouts
            .iter()
            .filter_map(|it| Some((&*it.git_dir, it.log_length?)));
        let mut starts: Vec<_> = starts.collect();
        starts.extend(starts.is_empty().then_some((common, 0)));
        let (record, killed) = match Record::open(policy, common, &starts) {
            Ok((record, killed)) => (Some(record), killed),
            Err(error) if crate::state::file::is_disk_full(&error) => (None, Vec::new()),
            Err(source) => {
                let path = policy.store.store().folder().to_owned();
                return Err(Error::State { path, source });
            }
        };
        for (git_dir, log_length) in killed {
            let same = checkouts.iter().find(|it| it.git_dir == git_dir);
            if let Some((same, record)) = same.zip(record.as_ref()) {
                let before = &Checkout {
                    git_dir: git_dir.to_owned(),
                    worktree: same.worktree.clone(),
                    log_length: Some(log_length),
                    index: None,
                    armed_links: Vec::new(),
                };
                // Git reports a repository that is this damaged by itself.
                let _ = read_index(policy, git_dir).and_then(|(reader, index)| {
                    let (reader, index, started) = (&reader, &index, SystemTime::UNIX_EPOCH);
                    let aftermath = Aftermath {
                        policy,
                        before,
                        index,
                        reader,
                        record,
                        started,
                    };
                    aftermath.settle(&mut Staged::default(), recovery)
                });
            }
        }
        Ok(Self { record, checkouts })
    }
}

/// The working tree of a git folder, if the command can write in it.
fn checkout(policy: &Policy, git_dir: &GitDir) -> Option<Checkout> {
    let worktree = git_dir
        .worktree
        .clone()
        .filter(|it| policy.repositories.contains(it))?;
    let log_length = refs::log_length(&git_dir.path);
    let mut index = read_index(policy, &git_dir.path)
        .ok()
        .map(|(_, index)| index);
    if let Some(index) = index.as_mut().filter(|_| log_length.is_some()) {
        index.retain(|_, entry| entry.version.is_gitlink());
    }
    let armed_links = index
        .iter()
        .flat_map(|it| gitlinks::armed_and_unguarded(policy, &worktree, it));
    Some(Checkout {
        armed_links: armed_links.collect(),
        git_dir: git_dir.path.clone(),
        worktree,
        log_length,
        index,
    })
}

/// The look at each working tree after the command.
struct Visit<'a> {
    policy: &'a Policy,
    started: SystemTime,
    disarmer: Disarmer<'a>,
    conclusion: Conclusion,
}

impl Visit<'_> {
    fn settle(&mut self, record: Option<&Record>, before: &Checkout, staged: &mut Staged) {
        let (policy, started, git_dir) = (self.policy, self.started, &before.git_dir);
        let is_idle = staged.changes.is_empty()
            && !self.has_new_index(git_dir)
            && refs::log_length(git_dir) == before.log_length;
        let read = (!is_idle).then(|| self.read_index(git_dir)).flatten();
        if let Some(index) = read.as_ref().map(|it| &it.1).or(before.index.as_ref()) {
            self.follow_gitlinks(git_dir, &before.worktree, index, Some(before));
        }
        // A submodule or a worktree may have been moved or removed.
        let is_there = files::exists(&before.worktree.join(".git"))
            || !policy.is_below_a_root(&before.worktree);
        if let Some(((reader, index), record)) = read.as_ref().zip(record).filter(|_| is_there) {
            let aftermath = Aftermath {
                policy,
                before,
                index,
                reader,
                record,
                started,
            };
            if let Err(error) = aftermath.settle(staged, &mut self.conclusion) {
                self.conclusion.fail(format!(
                    "cannot check what git has checked out in {}: {error}; look at `git status` outside",
                    before.worktree.display()
                ));
            }
        }
    }

    /// Goes through the repositories that the disarmer has come upon, as `git status` would.
    fn follow_the_rest(&mut self, mut seen: BTreeSet<(PathBuf, PathBuf)>) {
        while let Some(found) = self.disarmer.found.pop() {
            let (git_dir, worktree) = &found;
            let is_in_reach =
                files::is_writable(self.policy, worktree) || self.has_new_index(git_dir);
            if is_in_reach
                && seen.insert(found.clone())
                && let Some((_, index)) = self.read_index(git_dir)
            {
                self.follow_gitlinks(git_dir, worktree, &index, None);
            }
        }
    }

    fn follow_gitlinks(
        &mut self,
        git_dir: &Path,
        worktree: &Path,
        index: &Index,
        before: Option<&Checkout>,
    ) {
        let links = Gitlinks {
            policy: self.policy,
            git_dir,
            worktree,
            before,
        };
        links.disarm(index, &mut self.disarmer, &mut self.conclusion);
    }

    fn has_new_index(&self, git_dir: &Path) -> bool {
        let is_a_part = |path: &PathBuf| {
            path.file_stem()
                .is_some_and(|it| it == "index" || it == "sharedindex")
        };
        files::entries(git_dir)
            .filter(is_a_part)
            .any(|path| path.is_symlink() || self.disarmer.is_new(&path))
    }

    fn read_index(&mut self, git_dir: &Path) -> Option<(Reader, Index)> {
        let read = read_index(self.policy, git_dir);
        // Where there is no git, nothing obeys an index.
        if let Some(error) = read
            .as_ref()
            .err()
            .filter(|it| it.kind() != ErrorKind::NotFound)
        {
            let index = list([git_dir.join("index")].iter());
            self.conclusion
                .fail(format!("cannot check {index} for new submodules: {error}"));
        }
        read.ok()
    }
}

/// Names what no working tree has taken.
fn report_rest(policy: &Policy, staged: Staged, conclusion: &mut Conclusion) {
    let mut rest = Landing::new(policy, Path::new(""));
    let unreadable = staged.unreadable.into_iter().map(|place| (place, None));
    let is_a_change =
        |(place, wanted): &(PathBuf, _)| files::Content::read(place).ok().as_ref() != Some(wanted);
    for (place, wanted) in staged
        .changes
        .into_iter()
        .filter(is_a_change)
        .chain(unreadable)
    {
        rest.hold_back(place, wanted);
    }
    rest.report(conclusion);
    for (file, refusals) in &staged.refused {
        for refusal in refusals {
            let notice = format!(
                "left {} as it was: {refusal}; make that change outside",
                file.display()
            );
            conclusion.notices.push(notice);
            // Git reports success though it could not set an upstream.
            conclusion.is_failure |=
                matches!(refusal, ConfigRefusal::Key(key) if key.starts_with("branch."));
        }
    }
}
