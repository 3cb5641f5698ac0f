//! Checkouts that were held back, and that the index still expects.
//!
//! To git the old file looks like an edit, so a later `git commit -a` would revert the checkout.
//! Each has a JSON file below `git-pending` in the workspace's state, and beside it
//! what git has written, unless that was a removal.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use gix_object::bstr::BString;
use penfold_policy::Policy;
use serde::{Deserialize, Serialize};

use super::conclusion::{Conclusion, list};
use super::files::{self, Content};
use super::reader::{Index, Reader, read_index};
use super::version::Version;
use crate::state::{ensure_folder, file};

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 128 << 20;

#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    git_dir: PathBuf,
    place: PathBuf,
    /// The same file as the index names it.
    path: String,
    is_a_removal: bool,
    /// When the user's file had last changed, if there was one.
    changed: Option<SystemTime>,
    /// The log of the stash that took the file.
    stash: Option<PathBuf>,
}

/// What git has left at each place. `None` stands for a removal.
pub type Pending = BTreeMap<PathBuf, Option<Content>>;

/// Keeps a change that was held back. `started` is when its command did.
pub fn keep(
    policy: &Policy,
    git_dir: &Path,
    path: &BString,
    place: &Path,
    wanted: Option<&Content>,
    started: SystemTime,
) -> io::Result<()> {
    let stash = files::common_of(git_dir).join("logs/refs/stash");
    let is_stashed = wanted.is_none() && files::changed(&stash) >= Some(started);
    let note = Note {
        format: FORMAT,
        git_dir: git_dir.to_owned(),
        place: place.to_owned(),
        path: path.to_string(),
        is_a_removal: wanted.is_none(),
        changed: files::changed(place),
        stash: is_stashed.then_some(stash),
    };
    let [json, copy] = names(policy, place);
    forget(policy, place);
    ensure_folder(&folder(policy))?;
    wanted.map_or(Ok(()), |content| content.write(&copy))?;
    file::write(&json, &serde_json::to_vec(&note)?)
}

pub fn forget(policy: &Policy, place: &Path) {
    // Mostly there is none.
    let _ = names(policy, place).iter().try_for_each(fs::remove_file);
}

/// What git has to find if it is to go on where it left off. A checkout is forgotten once the user
/// has touched the file, or the index has moved on.
pub fn pending_checkouts(policy: &Policy) -> Pending {
    let is_a_note = |name: &PathBuf| name.extension().is_some_and(|it| it == "json");
    let read = |name: PathBuf| serde_json::from_slice::<Note>(&file::read(&name).ok()?).ok();
    let notes = files::entries(&folder(policy))
        .filter(is_a_note)
        .filter_map(read);
    let (mut pending, mut indexes, mut size) = (Pending::new(), BTreeMap::new(), 0);
    for note in notes.filter(|it| it.format == FORMAT) {
        let is_open = policy
            .open_git_dirs
            .iter()
            .any(|it| it.path == note.git_dir);
        let read = || is_open.then(|| read_index(policy, &note.git_dir).ok())?;
        let Some((reader, index)) = indexes.entry(note.git_dir.clone()).or_insert_with(read) else {
            continue;
        };
        let [_, copy] = names(policy, &note.place);
        let content = Content::read(&copy).ok().flatten();
        size += content.as_ref().map_or(0, Content::size);
        let holds = content.is_none() == note.is_a_removal
            && note.changed == files::changed(&note.place)
            && note.stash.as_deref().is_none_or(files::exists)
            && is_expected(index, reader, note.path.as_bytes(), content.as_ref());
        if !holds {
            forget(policy, &note.place);
        } else if size <= MOST_BYTES {
            pending.insert(note.place, content);
        }
    }
    pending
}

/// Inside, nothing shows that the user's files are still the old ones.
pub fn remind(policy: &Policy, conclusion: &mut Conclusion) {
    let pending = pending_checkouts(policy);
    if !pending.is_empty() {
        conclusion.notices.push(format!(
            "git's earlier changes to {} are still held back; make them outside before you commit there",
            list(pending.keys())
        ));
    }
}

/// A file in conflict may hold any text.
pub fn is_expected(index: &Index, reader: &Reader, path: &[u8], content: Option<&Content>) -> bool {
    match (index.get(path).filter(|it| !it.is_skipped), content) {
        (Some(entry), Some(content)) => {
            entry.is_in_conflict || Version::of(content, reader.hash).contains(&entry.version)
        }
        (entry, content) => entry.is_none() && content.is_none(),
    }
}

fn folder(policy: &Policy) -> PathBuf {
    policy.store.folder().join("git-pending")
}

fn names(policy: &Policy, place: &Path) -> [PathBuf; 2] {
    let copy = folder(policy).join(files::digest(place.as_os_str().as_encoded_bytes()));
    [copy.with_extension("json"), copy]
}
