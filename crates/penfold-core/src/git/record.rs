//! What penfold remembers of a repository: which commits the user brought in, and which a run did.
//!
//! Each repository has a folder below `git` in the state folder, shared by all its workspaces. Its
//! file `seen` is a header and then lines that are only ever appended, each naming the side that
//! first had something: `user ID` or `run ID` for a commit that a ref named, and the same with a
//! path in hexadecimal for a file. A run also holds a locked, empty file there for each working
//! tree. One that is left behind shows that the run was killed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use gix_hash::ObjectId;
use gix_object::bstr::BString;
use penfold_policy::Policy;

use super::{files, refs};
use crate::state::ensure_folder;

const HEADER: &str = "penfold-git 1";
const SEEN: &str = "seen";

/// Who had something first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    User,
    Run,
}

/// The number of a line in the record, and what it says. Earlier lines compare as less.
pub type Claim = (usize, Side);

/// A commit that a ref named, or with a path, a file.
pub type Subject = (ObjectId, Option<BString>);

/// One run's hold on the record of one repository.
pub struct Record {
    common: PathBuf,
    folder: PathBuf,
    marks: Vec<(PathBuf, File)>,
}

impl Record {
    /// Notes what the user has brought in since the last run. `starts` gives each git folder with
    /// the length of its log. Returns the same for the runs that were killed.
    pub fn open<'a>(
        policy: &Policy,
        common: &Path,
        starts: &[(&'a Path, u64)],
    ) -> io::Result<(Self, Vec<(&'a Path, u64)>)> {
        let folder = policy.store.store().folder().join("git").join(name(common));
        ensure_folder(&folder)?;
        let mut record = Self {
            common: common.to_owned(),
            folder,
            marks: Vec::new(),
        };
        let mut seen = record.lock()?;
        let marks = files::entries(&record.folder).filter(|path| !path.ends_with(SEEN));
        let mut others: Vec<PathBuf> = marks.collect();
        let side = if others.is_empty() {
            Side::User
        } else {
            Side::Run
        };
        for (git_dir, length) in starts {
            let prefix = format!("{}-{length}-", name(git_dir));
            let mut builder = tempfile::Builder::new();
            let mark = builder.prefix(&prefix).tempfile_in(&record.folder)?;
            let (file, path) = mark.keep()?;
            file.lock()?;
            record.marks.push((path, file));
        }
        // What cannot be noted now will count as the run's.
        let is_noted = record.note_tips(policy, &mut seen, side).is_ok();
        let is_abandoned = |mark: &PathBuf| File::open(mark).is_ok_and(|it| it.try_lock().is_ok());
        others.retain(|mark| is_noted && is_abandoned(mark) && fs::remove_file(mark).is_ok());
        let start_of = |mark: &PathBuf| {
            let mut parts = mark.file_name()?.to_str()?.split('-');
            let hashed = parts.next()?;
            let (git_dir, _) = starts.iter().find(|(git_dir, _)| name(git_dir) == hashed)?;
            Some((*git_dir, parts.next()?.parse().ok()?))
        };
        Ok((record, others.iter().filter_map(start_of).collect()))
    }

    /// Notes what the run has brought in. If that fails, or a run could still change a ref, the
    /// marks stay, and so the next run notes whatever is new as a run's.
    pub fn close(mut self, policy: &Policy) -> io::Result<()> {
        let mut seen = self.lock()?;
        if self.note_tips(policy, &mut seen, Side::Run)? {
            return Ok(());
        }
        self.marks
            .drain(..)
            .try_for_each(|(path, _lock)| fs::remove_file(path))
    }

    pub fn claims(&self) -> io::Result<HashMap<Subject, Claim>> {
        read_claims(&mut self.lock()?)
    }

    pub fn note(&self, side: Side, subjects: impl Iterator<Item = Subject>) -> io::Result<()> {
        append(&mut self.lock()?, side, subjects)
    }

    /// Returns whether a ref has a second name.
    fn note_tips(&self, policy: &Policy, seen: &mut File, side: Side) -> io::Result<bool> {
        let tips = refs::tips(policy, &self.common)?;
        append(seen, side, tips.ids.into_iter().map(|id| (id, None)))?;
        Ok(tips.has_links)
    }

    fn lock(&self) -> io::Result<File> {
        let mut options = File::options();
        let options = options.read(true).append(true).create(true);
        let seen = options.open(self.folder.join(SEEN))?;
        seen.lock().map(|()| seen)
    }
}

fn name(path: &Path) -> String {
    files::digest(path.as_os_str().as_encoded_bytes())
}

fn read_claims(seen: &mut File) -> io::Result<HashMap<Subject, Claim>> {
    let mut text = String::new();
    seen.rewind()?;
    seen.read_to_string(&mut text)?;
    if text
        .lines()
        .next()
        .is_some_and(|line| !HEADER.starts_with(line))
    {
        return Err(io::Error::other(
            "penfold's record of it is from a newer version",
        ));
    }
    let parse = |(number, line): (usize, &str)| {
        let mut words = line.split(' ');
        let side = if words.next()? == "user" {
            Side::User
        } else {
            Side::Run
        };
        let id = ObjectId::from_hex(words.next()?.as_bytes()).ok()?;
        let path = words.next().map(|path| HEXLOWER.decode(path.as_bytes()));
        Some(((id, path.transpose().ok()?.map(Into::into)), (number, side)))
    };
    Ok(text.lines().enumerate().filter_map(parse).collect())
}

fn append(seen: &mut File, side: Side, subjects: impl Iterator<Item = Subject>) -> io::Result<()> {
    let claims = read_claims(seen)?;
    let word = if side == Side::User { "user" } else { "run" };
    let line = |(id, path): Subject| match path {
        Some(path) => format!("\n{word} {id} {}", HEXLOWER.encode(&path)),
        None => format!("\n{word} {id}"),
    };
    // Each line begins with its newline, so one that a full disk cut short spoils no other.
    let new = subjects.filter(|subject| !claims.contains_key(subject));
    let text: String = new.map(line).collect();
    let header = if seen.metadata()?.len() == 0 {
        HEADER
    } else {
        ""
    };
    seen.write_all([header, &text].concat().as_bytes())
}
