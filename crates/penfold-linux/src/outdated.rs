//! Dropping what a workspace has kept where the user's own tool has since written something newer.
//!
//! A kept file lies above the user's of the same name, so an old index entry would hide a release
//! that the user has fetched since. The two trees are compared only after a sign of such work.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use penfold_core::state::remove_tree;
use penfold_policy::{Cache, Object, Policy, Rule, paths};

use crate::Plan;
use crate::kept::{is_opaque, kept_folder};

/// Its modification time is when the last comparison began.
const STAMP: &str = "compared";

/// Lets the newer file win in each overlaid cache. What cannot be dropped stays as it is.
pub fn drop_all(policy: &Policy, plan: &Plan) {
    let caches = plan.overlaid_caches();
    let root = policy.store.cache_layers();
    if caches.is_empty() || !kept_folder(&root, Path::new("/")).exists() {
        return;
    }
    let is_in_a_cache = |rule: &&Rule| {
        rule.object != Object::Absent
            && caches
                .iter()
                .any(|cache| paths::contains(cache, &rule.path))
    };
    for rule in policy.boundaries().filter(is_in_a_cache) {
        uncover(&root, rule);
    }
    let _left_to_the_next_run = compare(policy, &root);
}

/// A rule's mount needs the user's object, so whatever a run has put in its way goes.
fn uncover(root: &Path, rule: &Rule) {
    let target = kept_folder(root, &rule.path);
    let on_the_way: Vec<&Path> = target.ancestors().take_while(|up| *up != root).collect();
    for path in on_the_way.into_iter().rev() {
        let Ok(found) = path.symlink_metadata() else {
            return;
        };
        let may_be_a_folder = path != target || rule.object == Object::Folder;
        if !(found.is_dir() && may_be_a_folder) || is_opaque(path) {
            let _the_mount_will_report_it = remove_tree(path);
            return;
        }
    }
}

fn compare<'a>(policy: &'a Policy, root: &Path) -> io::Result<()> {
    let stamp = root.join(STAMP);
    let compared = modified(&stamp);
    let if_due = |cache: &'a Cache| {
        let signs = cache.signs_of_activity();
        let last_active = signs.filter_map(|sign| modified(&sign)).max();
        let is_due = cache.changes_unseen() || (last_active.is_some() && last_active >= compared);
        Some((cache.users.as_deref().filter(|_| is_due)?, last_active))
    };
    let due: Vec<_> = policy.caches.iter().filter_map(if_due).collect();
    if due.is_empty() {
        return Ok(());
    }
    // No run adds to the kept layer meanwhile.
    let turn = File::open(root)?;
    turn.lock()?;
    File::create(&stamp)?;
    for (users, last_active) in due {
        let kept = kept_folder(root, users);
        let mut on_the_way = kept.ancestors().take_while(|up| *up != root);
        // A command may have left a link there.
        if on_the_way.all(|up| up.symlink_metadata().is_ok_and(|found| found.is_dir())) {
            drop_below(&kept, users, last_active);
        }
    }
    Ok(())
}

/// Enters only the folders that both have. The mark of a deleted file is a file too.
fn drop_below(kept: &Path, users: &Path, last_active: Option<SystemTime>) {
    for entry in kept.read_dir().into_iter().flatten().flatten() {
        let (ours, theirs) = (entry.path(), users.join(entry.file_name()));
        let (Ok(their_state), Ok(our_state)) = (theirs.symlink_metadata(), entry.metadata()) else {
            continue;
        };
        if our_state.is_dir() && their_state.is_dir() && !is_opaque(&ours) {
            drop_below(&ours, &theirs, last_active);
            continue;
        }
        // A folder's own time does not show what is written further down in it.
        let hides_their_work = their_state.is_dir()
            && (!our_state.is_dir() || last_active > our_state.modified().ok());
        if hides_their_work || is_newer(&their_state, &our_state) {
            let _in_a_read_only_folder = remove_tree(&ours);
        }
    }
}

fn is_newer(one: &Metadata, other: &Metadata) -> bool {
    one.modified().ok() > other.modified().ok()
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}
