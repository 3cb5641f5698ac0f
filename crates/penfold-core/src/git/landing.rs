//! Writing files that the command itself may not write, if the user's history holds them.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use gix_object::bstr::BString;
use penfold_policy::{Access, Policy, locate, paths};
use tempfile::TempDir;

use super::conclusion::{Conclusion, list};
use super::files::{self, Content, is_writable};
use super::history::{State, held_by_user};
use super::objects::Objects;
use super::record::{Record, Side};
use super::staged::may_follow_a_checkout;
use super::version::Version;
use crate::state::ensure_folder;

/// A change to one file. `None` stands for its absence.
pub struct Update {
    pub path: BString,
    pub current: Option<Content>,
    pub wanted: Option<Content>,
    /// The ways in which git may have stored each of the two.
    pub versions: [Vec<Version>; 2],
}

/// The changes to one working tree, and what has become of them.
pub struct Landing<'a> {
    policy: &'a Policy,
    worktree: &'a Path,
    known: HashSet<PathBuf>,
    updates: Vec<Update>,
    held_back: Vec<(PathBuf, Option<Content>)>,
    /// The user's edits that a landed change has replaced, and that git has no copy of.
    replaced: Vec<(PathBuf, Option<Content>)>,
    /// Files that a checkout had to change, and that are as they were.
    pub unwritten: Vec<PathBuf>,
    /// Files that were committed while they were still as before a checkout.
    pub reverted: Vec<PathBuf>,
}

impl<'a> Landing<'a> {
    pub fn new(policy: &'a Policy, worktree: &'a Path) -> Self {
        Self {
            policy,
            worktree,
            known: HashSet::new(),
            updates: Vec::new(),
            held_back: Vec::new(),
            replaced: Vec::new(),
            unwritten: Vec::new(),
            reverted: Vec::new(),
        }
    }

    pub fn has_updates(&self) -> bool {
        !self.updates.is_empty()
    }

    /// Whether a change to this file has been added or held back.
    pub fn knows(&self, place: &Path) -> bool {
        self.known.contains(place)
    }

    pub fn add(&mut self, update: Update) {
        self.known.insert(files::place(self.worktree, &update.path));
        self.updates.push(update);
    }

    pub fn hold_back(&mut self, place: PathBuf, wanted: Option<Content>) {
        self.known.insert(place.clone());
        self.held_back.push((place, wanted));
    }

    /// Writes the updates that the user's history vouches for. It holds back the rest, and shows
    /// those of a checkout to `refused`.
    pub fn apply(
        &mut self,
        objects: &mut Objects,
        record: &Record,
        refused: impl Fn(&Update),
    ) -> io::Result<()> {
        if !self.has_updates() {
            return Ok(());
        }
        // A file may take the place of a folder.
        self.updates.sort_by_key(|update| update.wanted.is_some());
        let questions: Vec<_> = self.updates.iter().flat_map(Update::questions).collect();
        let mut answers = held_by_user(objects, &record.claims()?, &questions).into_iter();
        let mut had = Vec::new();
        for update in std::mem::take(&mut self.updates) {
            let count = update.questions().len();
            let is_users = answers
                .by_ref()
                .take(count)
                .filter(|answer| *answer)
                .count()
                == count;
            let place = files::place(self.worktree, &update.path);
            let [current, _] = &update.versions;
            let is_only_copy =
                update.current.is_some() && current.iter().all(|it| objects.content(*it).is_none());
            if !is_users || self.write(&place, update.wanted.as_ref()).is_err() {
                // No checkout is pending where `git clean` has removed a file that git never had.
                if update.wanted.is_some() || !is_only_copy {
                    refused(&update);
                }
                self.hold_back(place, update.wanted);
                continue;
            }
            had.extend(current.iter().map(|it| (it.id, Some(update.path.clone()))));
            if is_only_copy {
                self.replaced.push((place, update.current));
            }
        }
        // So `git stash pop` can bring back what `git stash` has just taken away.
        record.note(Side::User, had.into_iter())
    }

    fn write(&self, place: &Path, content: Option<&Content>) -> io::Result<()> {
        let folder = place.parent().unwrap_or(place);
        let is_a_plain_name =
            |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let below = place.components().skip(self.worktree.components().count());
        let is_allowed = paths::contains(self.worktree, place)
            && below.into_iter().all(is_a_plain_name)
            && self.policy.access(place) != Access::None
            && self
                .policy
                .rule_for(place)
                .is_none_or(may_follow_a_checkout)
            && locate(folder).is_ok_and(|found| found.links.is_empty());
        if !is_allowed {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        match content {
            Some(content) => content.write(place),
            None => {
                fs::remove_file(place)?;
                let is_closed = |up: &&Path| *up != self.worktree && !is_writable(self.policy, up);
                // Git removes the folders that it has emptied, and stops at the first that stays.
                let _ = folder
                    .ancestors()
                    .take_while(is_closed)
                    .try_for_each(fs::remove_dir);
                Ok(())
            }
        }
    }

    pub fn report(self, conclusion: &mut Conclusion) {
        let names = |files: &[(PathBuf, _)]| list(files.iter().map(|(place, _)| place));
        if !self.replaced.is_empty() {
            let (names, copies) = (names(&self.replaced), self.save(&self.replaced));
            conclusion.notices.push(format!(
                "replaced your uncommitted edits of {names}{copies}"
            ));
        }
        if !self.held_back.is_empty() {
            conclusion.fail(format!(
                "held back the changes to {}: outside what the command may write, only a checkout of your own commits lands{}; review them, and make them outside before you commit there (`git restore FILE` takes git's version)",
                names(&self.held_back),
                self.save(&self.held_back)
            ));
        }
        if !self.unwritten.is_empty() {
            conclusion.fail(format!(
                "git's checkout is unfinished, since the command may not write {}; run `git restore` on them outside before the next commit",
                list(self.unwritten.iter())
            ));
        }
        if !self.reverted.is_empty() {
            conclusion.fail(format!(
                "git could not check out {}, and a commit then recorded the old content; mend that commit outside, and run `git commit -a` only once the checkout is finished there",
                list(self.reverted.iter())
            ));
        }
    }

    /// Keeps copies in the workspace's state, and says where.
    fn save(&self, files: &[(PathBuf, Option<Content>)]) -> String {
        let contents = files
            .iter()
            .filter_map(|(place, it)| Some((place, it.as_ref()?)));
        let contents: Vec<_> = contents.collect();
        let save = || -> io::Result<PathBuf> {
            let parent = self.policy.store.folder().join("git-copies");
            ensure_folder(&parent)?;
            let folder = TempDir::with_prefix_in("", parent)?.keep();
            for (place, content) in &contents {
                let mut copy = folder.clone();
                let below = place.components().skip(self.worktree.components().count());
                copy.extend(below.filter(|part| matches!(part, Component::Normal(_))));
                fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
                // Always a plain file: a link would lead the next copy elsewhere.
                files::create(&copy, &content.bytes)?;
            }
            Ok(folder)
        };
        match (!contents.is_empty()).then(save) {
            None => String::new(),
            Some(Ok(folder)) => format!(" (copies are in {})", folder.display()),
            Some(Err(error)) => format!(" (no copies could be kept: {error})"),
        }
    }
}

impl Update {
    /// A file may be removed only if the user has had both it and its absence.
    fn questions(&self) -> Vec<Vec<State>> {
        let states = |all: &[Version]| {
            all.iter()
                .map(|it| (self.path.clone(), Some(*it)))
                .collect()
        };
        match self.wanted {
            Some(_) => vec![states(&self.versions[1])],
            None => vec![states(&self.versions[0]), vec![(self.path.clone(), None)]],
        }
    }
}
