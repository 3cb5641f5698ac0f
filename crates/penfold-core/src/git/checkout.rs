//! Bringing the files that git could not write in line with what it has checked out.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix_object::bstr::{BString, ByteSlice};
use gix_object::tree::EntryKind;
use penfold_policy::{Access, Origin, Policy, paths};

use super::conclusion::Conclusion;
use super::files::{self, Content, is_writable};
use super::landing::{Landing, Update};
use super::objects::{Difference, Objects};
use super::pending::{self, Pending};
use super::reader::{Index, IndexEntry, Reader};
use super::record::{Record, Side};
use super::refs::{self, Cause};
use super::staged::Staged;
use super::version::Version;

/// Git writes one of these when it changes files and logs no move, as in a merge or a switch to an
/// unborn branch.
const SIGNS_OF_A_CHECKOUT: [&str; 4] = ["HEAD", "ORIG_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"];

/// A working tree as it was when the command started.
pub struct Checkout {
    pub git_dir: PathBuf,
    pub worktree: PathBuf,
    pub log_length: Option<u64>,
    /// The gitlinks of its index, or all of it where no log will tell what has moved.
    pub index: Option<Index>,
    /// The gitlinks to repositories that no rule guards, and that already ran programs.
    pub armed_links: Vec<BString>,
}

/// A working tree after the command.
pub struct Aftermath<'a> {
    pub policy: &'a Policy,
    pub before: &'a Checkout,
    pub index: &'a Index,
    pub reader: &'a Reader,
    pub record: &'a Record,
    /// As at the start.
    pub pending: &'a Pending,
    pub started: SystemTime,
}

impl Aftermath<'_> {
    /// Lands this working tree's staged changes, and finishes its checkouts.
    pub fn settle(&self, staged: &mut Staged, conclusion: &mut Conclusion) -> io::Result<()> {
        let mut landing = Landing::new(self.policy, &self.before.worktree);
        self.take_staged(staged, &mut landing);
        let is_closed = |path: &[u8]| {
            let path = self.place(path);
            self.may_be_closed(&path) && !staged.written.iter().any(|it| paths::contains(it, &path))
        };
        let length = self.before.log_length;
        let moves = length.map(|length| refs::moves_since(&self.before.git_dir, length));
        let moves = moves.unwrap_or_default();
        if length.is_none() {
            self.find_unwritten_entries(is_closed, &mut landing);
        }
        let matters = |it: &refs::Move| it.cause == Cause::Checkout || !self.pending.is_empty();
        if landing.has_updates() || moves.iter().any(matters) {
            let mut objects = Objects::open(self.reader)?;
            let unwritten = self.replay(&mut objects, &moves, is_closed, &mut landing)?;
            for difference in unwritten.into_values() {
                self.finish(&mut objects, difference, &mut landing);
            }
            landing.apply(&mut objects, self.record, |it| self.keep_pending(it))?;
        }
        landing.report(conclusion);
        self.note_files_staged_by_the_run()
    }

    fn take_staged(&self, staged: &mut Staged, landing: &mut Landing<'_>) {
        let Checkout {
            git_dir,
            worktree,
            log_length,
            ..
        } = self.before;
        let is_new = |path: &Path| files::changed(path).is_some_and(|time| time >= self.started);
        let has_moved = |length| {
            let moves = refs::moves_since(git_dir, length);
            moves.iter().any(|it| it.cause != Cause::Commit)
        };
        let changes = staged
            .changes
            .extract_if(.., |path, _| paths::contains(worktree, path));
        let changes: Vec<_> = changes.collect();
        let has_checked_out = !changes.is_empty()
            && (log_length.is_none_or(has_moved)
                || SIGNS_OF_A_CHECKOUT
                    .iter()
                    .any(|name| is_new(&git_dir.join(name))));
        for (place, wanted) in changes {
            pending::forget(self.policy, &place);
            let (path, current) = (self.path_in_git(&place), Content::read(&place));
            let is_removed_by_git = match self.index.get(&path) {
                // `git stash pop` merges, and then leaves the index as it was.
                Some(entry) => entry.is_skipped || is_new(&git_dir.join("AUTO_MERGE")),
                None => has_checked_out,
            };
            match current {
                Ok(current) if current == wanted => {}
                // The user's own edit during the run wins.
                Ok(current)
                    if (current.is_none() || files::changed(&place) <= Some(self.started))
                        && (wanted.is_some() || is_removed_by_git) =>
                {
                    let versions = |it: &Option<Content>| {
                        it.iter()
                            .flat_map(|it| Version::of(it, self.reader.hash))
                            .collect()
                    };
                    let versions = [versions(&current), versions(&wanted)];
                    landing.add(Update {
                        path,
                        current,
                        wanted,
                        versions,
                    });
                }
                _ => landing.hold_back(place, wanted),
            }
        }
    }

    /// What the checkouts among these moves were meant to change.
    fn replay(
        &self,
        objects: &mut Objects,
        moves: &[refs::Move],
        is_closed: impl Fn(&[u8]) -> bool,
        landing: &mut Landing<'_>,
    ) -> io::Result<BTreeMap<BString, Difference>> {
        let mut unwritten: BTreeMap<BString, Difference> = BTreeMap::new();
        for step in moves {
            let may_revert = !unwritten.is_empty() || !self.pending.is_empty();
            if step.cause == Cause::Reset || (step.cause == Cause::Commit && !may_revert) {
                continue;
            }
            let differences = objects.compare(step.commits, &is_closed);
            let differences =
                differences.ok_or_else(|| io::Error::other("a commit is unreadable"))?;
            for difference in differences {
                let (path, new) = (difference.path.clone(), difference.new);
                let place = self.place(&path);
                let was_pending = self
                    .pending
                    .get(&place)
                    .is_some_and(|it| self.is_version(it.as_ref(), difference.old));
                if is_writable(self.policy, &place) {
                    continue;
                } else if step.cause == Cause::Checkout {
                    unwritten.entry(path).or_insert(difference).new = new;
                } else if unwritten
                    .remove(&path)
                    .is_some_and(|earlier| earlier.old == new)
                    || (was_pending && self.is_on_disk(&place, new))
                {
                    landing.reverted.push(place);
                }
            }
        }
        Ok(unwritten)
    }

    fn finish(&self, objects: &mut Objects, difference: Difference, landing: &mut Landing<'_>) {
        let Difference { path, old, new } = difference;
        let (place, entry) = (self.place(&path), self.index.get(&path));
        if landing.knows(&place)
            || entry.is_some_and(|it| it.is_skipped)
            || entry.map(|it| it.version) != new
        {
            return;
        }
        let Ok(current) = Content::read(&place) else {
            return landing.unwritten.push(place);
        };
        if old == new || self.is_version(current.as_ref(), new) {
            return;
        }
        let mut wanted = new.and_then(|new| objects.content(new));
        if !self.is_version(current.as_ref(), old) || wanted.is_some() != new.is_some() {
            return landing.unwritten.push(place);
        }
        // Git has stored the old file with other line endings, and would convert the new one too.
        let has_crlf = |it: &Content| {
            Version::of(it, self.reader.hash).first().map(|it| it.id) != old.map(|it| it.id)
        };
        if let Some(wanted) = wanted
            .as_mut()
            .filter(|_| current.as_ref().is_some_and(has_crlf))
        {
            wanted.bytes = wanted.bytes.replace("\r\n", "\n").replace("\n", "\r\n");
        }
        let versions = [old, new].map(Vec::from_iter);
        landing.add(Update {
            path,
            current,
            wanted,
            versions,
        });
    }

    fn keep_pending(&self, Update { path, wanted, .. }: &Update) {
        let (git_dir, wanted) = (&self.before.git_dir, wanted.as_ref());
        if pending::is_expected(self.index, self.reader, path, wanted) {
            // The run fails and names the file either way.
            let _ = pending::keep(
                self.policy,
                git_dir,
                path,
                &self.place(path),
                wanted,
                self.started,
            );
        }
    }

    /// Without a log, a checkout cannot be told from `git reset`, so it is only reported.
    fn find_unwritten_entries(&self, is_closed: impl Fn(&[u8]) -> bool, landing: &mut Landing<'_>) {
        let Some(before) = &self.before.index else {
            return;
        };
        let added = self.index.keys().filter(|path| !before.contains_key(*path));
        for path in before.keys().chain(added) {
            let (place, now) = (self.place(path), self.index.get(path));
            let is_meant = |it: Option<&IndexEntry>| it.is_none_or(|it| !it.version.is_gitlink());
            if before.get(path) != now
                && is_meant(now)
                && is_closed(path)
                && !is_writable(self.policy, &place)
                && !self.is_on_disk(&place, now.filter(|it| !it.is_skipped).map(|it| it.version))
            {
                landing.unwritten.push(place);
            }
        }
    }

    /// The user's next commit would take these from the index, and so seem to vouch for them.
    fn note_files_staged_by_the_run(&self) -> io::Result<()> {
        let is_obeyed = |place: &Path| {
            let origin = self.policy.rule_for(place).map(|rule| rule.origin);
            matches!(origin, Some(Origin::ProtectedName | Origin::GitControl))
        };
        let is_planted = |(path, entry): &(&BString, &IndexEntry)| {
            let place = self.place(path);
            is_obeyed(&place) && !self.is_on_disk(&place, Some(entry.version))
        };
        let index_changed = files::changed(&self.before.git_dir.join("index"));
        let entries = self
            .index
            .iter()
            .take_while(|_| index_changed >= Some(self.started));
        let planted: Vec<_> = entries.filter(is_planted).collect();
        if planted.is_empty() {
            return Ok(());
        }
        let subjects = planted
            .into_iter()
            .map(|(path, it)| (it.version.id, Some(path.clone())));
        self.record.note(Side::Run, subjects)
    }

    fn is_on_disk(&self, place: &Path, version: Option<Version>) -> bool {
        Content::read(place).is_ok_and(|current| self.is_version(current.as_ref(), version))
    }

    fn is_version(&self, content: Option<&Content>, version: Option<Version>) -> bool {
        let (Some(content), Some(version)) = (content, version) else {
            return content.is_none() && version.is_none();
        };
        // Windows has no executable bit, and by default no links.
        let is_same_kind = |kind: EntryKind| cfg!(windows) || kind == version.kind;
        let forms = Version::of(content, self.reader.hash);
        forms
            .iter()
            .any(|form| form.id == version.id && is_same_kind(form.kind))
    }

    /// Whether the command cannot write a path, or something below it.
    fn may_be_closed(&self, path: &Path) -> bool {
        let rules = &self.policy.rules;
        let first = rules.partition_point(|rule| paths::compare(&rule.path, path).is_lt());
        let mut below = rules[first..]
            .iter()
            .take_while(|it| paths::contains(path, &it.path));
        !is_writable(self.policy, path) || below.any(|rule| rule.access != Access::Write)
    }

    fn place(&self, path: &[u8]) -> PathBuf {
        files::place(&self.before.worktree, path)
    }

    fn path_in_git(&self, place: &Path) -> BString {
        let names = place.iter().skip(self.before.worktree.iter().count());
        gix_object::bstr::join("/", names.map(|name| name.as_encoded_bytes())).into()
    }
}
