//! Which commits a repository names, and how `HEAD` has moved; see gitrepository-layout(5).

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;
use penfold_policy::{Policy, read_untrusted};

use super::files::{self, entries};
use super::reader::Reader;

const MOST_FILES: usize = 1_000_000;
const MOST_BYTES: usize = 1 << 30;
const LIMIT_MIB: u64 = 512;

/// What the refs of a repository and its worktrees name, the logs of `HEAD` and the stash included.
pub struct Tips {
    pub ids: BTreeSet<ObjectId>,
    /// Whether a ref has a second name, by which a run without `--git-write` could change it.
    pub has_links: bool,
}

pub fn tips(policy: &Policy, common: &Path) -> io::Result<Tips> {
    let mut pending = vec![common.join("packed-refs"), common.join("logs/refs/stash")];
    for git_dir in entries(&common.join("worktrees")).chain([common.to_owned()]) {
        let is_a_ref = |path: &PathBuf| path.as_os_str().as_encoded_bytes().ends_with(b"HEAD");
        pending.extend(entries(&git_dir).filter(is_a_ref));
        pending.extend(["refs", "logs/HEAD", "reftable"].map(|name| git_dir.join(name)));
    }
    let is_linked = |path: &mut PathBuf| files::real(path.clone()) != *path;
    let mut tips = Tips {
        ids: BTreeSet::new(),
        has_links: pending.extract_if(.., is_linked).count() > 0,
    };
    let (mut count, mut size) = (0, 0);
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        tips.has_links |= files::has_another_name(&found);
        let mut bytes = Vec::new();
        if found.is_file() {
            bytes = read_untrusted(&path, LIMIT_MIB)?;
        } else if found.is_dir() {
            let inside = path.read_dir()?.flatten();
            pending.extend(inside.map(|entry| entry.path()));
            if path.ends_with("reftable") && path.join("tables.list").exists() {
                bytes = Reader::new(policy, common)?.show_reftable(&path)?;
            }
        }
        tips.ids.extend(ids_in(&bytes));
        (count, size) = (count + 1, size + bytes.len());
        if count + pending.len() > MOST_FILES || size > MOST_BYTES {
            return Err(io::Error::other("there are too many refs"));
        }
    }
    Ok(tips)
}

/// In all of these files, an id is the first or second word of its line.
fn ids_in(text: &[u8]) -> impl Iterator<Item = ObjectId> {
    let words = text.lines().flat_map(|line| line.fields().take(2));
    let ids = words.filter_map(|word| ObjectId::from_hex(word).ok());
    ids.filter(|id| !id.is_null())
}

/// One line of the log of `HEAD`.
pub struct Move {
    pub commits: [ObjectId; 2],
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// It took its files from the working tree.
    Commit,
    /// It may have been meant to leave the files alone.
    Reset,
    /// A switch, merge, rebase or the like, which was meant to change them.
    Checkout,
}

/// The length of the log of `HEAD`, unless git keeps none in a file.
pub fn log_length(git_dir: &Path) -> Option<u64> {
    Some(git_dir.join("logs/HEAD").metadata().ok()?.len())
}

/// The moves that have been logged since the log had this length.
pub fn moves_since(git_dir: &Path, length: u64) -> Vec<Move> {
    let log = files::read(&git_dir.join("logs/HEAD"));
    let start = usize::try_from(length).unwrap_or(usize::MAX);
    let parse = |line: &[u8]| {
        let mut ids = line.fields().map(|word| ObjectId::from_hex(word).ok());
        let cause = match line.split_once_str("\t").map_or(&b""[..], |parts| parts.1) {
            message if message.starts_with(b"commit") => Cause::Commit,
            // Plumbing, which leaves the files alone, gives no message.
            message if message.starts_with(b"reset") || message.is_empty() => Cause::Reset,
            _ => Cause::Checkout,
        };
        let commits = [ids.next()??, ids.next()??];
        // `git switch -c` has nothing to check out, while `git reset --hard` may remove files.
        (commits[0] != commits[1] || cause == Cause::Reset).then_some(Move { commits, cause })
    };
    let lines = log.get(start..).unwrap_or_default().lines();
    lines.filter_map(parse).collect()
}
