//! Whether a change to a file is about to be denied.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use penfold_policy::{Denial, Grant, Located, Object, Operation, Policy, Verdict};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::machine::root_needs_a_capability;
use crate::{Plan, placeholder};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Writes a file, and makes it if it is absent.
    Create,
    /// Writes a file that exists.
    Overwrite,
    /// Changes the metadata of something that exists.
    Modify,
    /// The same, for a link itself.
    ModifyLink,
    /// Makes a name that is free.
    Make,
    RemoveFile,
    RemoveFolder,
    /// Takes a name away, whatever it holds.
    Move,
    /// Makes a name, free or not.
    Replace,
}

/// A call that would fail unconfined as well, such as `mkdir` of what exists, is no denial.
pub fn judge(policy: &Policy, plan: &Plan, path: &Path, change: Change) -> Option<Denial> {
    use Change::{
        Create, Make, Modify, ModifyLink, Move, Overwrite, RemoveFile, RemoveFolder, Replace,
    };
    let target = match change {
        Create | Overwrite | Modify => plan.locate(policy, path).ok()?,
        _ => locate_name(policy, plan, path)?,
    };
    let exists = target.object != Object::Absent;
    if change == Create && is_another_runs_placeholder(policy, &target) {
        let reason =
            "another run protects this name, and a folder stands in for it until that run ends";
        return Verdict::deny(reason, []).into_denial(Operation::Write, target.path.display());
    }
    let can_be_made = target.absent_components == 1 && target.obstacle.is_none();
    // A placeholder is there for the command, but would not be without the sandbox.
    let is_stood_in = policy
        .rule_for(&target.path)
        .is_some_and(|rule| rule.placeholder.is_some() && rule.object == Object::Absent);
    let would_work_unconfined = match change {
        Create if plan.is_folder_only_on_the_host(&target) => true,
        Create => target.object == Object::File || can_be_made || is_stood_in,
        Overwrite => target.object == Object::File,
        RemoveFile if target.object == Object::Folder => false,
        RemoveFolder if target.object != Object::Folder || has_entries(&target.path) => false,
        Modify | ModifyLink | RemoveFile | RemoveFolder | Move => exists && !is_stood_in,
        Make => can_be_made || is_stood_in,
        Replace => exists || can_be_made,
    };
    let is_unenforced = plan.view().is_none() && matches!(change, Modify | ModifyLink);
    if !would_work_unconfined || is_unenforced || target.path.starts_with("/proc") {
        return None;
    }
    let relinks = matches!(change, Make | RemoveFile | RemoveFolder | Move | Replace);
    // A flag on a link would be taken for one on its target.
    let needs_its_folder = relinks || target.object == Object::Link;
    let mut verdict = plan.why_write(policy, &target, needs_its_folder);
    let changed = match relinks || !exists {
        true => target.path.parent()?,
        false => &target.path,
    };
    let by_its_owner = matches!(change, Modify | ModifyLink);
    let on_host = plan.on_host(policy, changed);
    if on_host.as_deref().is_some_and(root_needs_a_capability) {
        verdict = Verdict::deny(
            "root has no capabilities in a run, and another user owns it",
            [],
        );
    }
    verdict
        .into_denial(Operation::Write, target.path.display())
        .filter(|_| !is_closed_anyway(changed, by_its_owner))
}

/// Whether the caller could not change it either. Whoever may write a file may set its times.
fn is_closed_anyway(path: &Path, by_its_owner: bool) -> bool {
    let is_own = || (path.symlink_metadata()).is_ok_and(|found| found.uid() == geteuid().as_raw());
    match access(path, Access::WRITE_OK) {
        Err(Errno::ACCESS) => !(by_its_owner && is_own()),
        other => other == Err(Errno::ROFS),
    }
}

/// The denials of a rename, at either end.
pub fn judge_rename(
    policy: &Policy,
    plan: &Plan,
    [from, to]: [&Path; 2],
    change: Change,
) -> Vec<Denial> {
    // The host cannot look into the run's private folders, so a name there is taken to exist.
    let is_absent = |found: Located| found.object == Object::Absent && !plan.is_private(from);
    if locate_name(policy, plan, from).is_some_and(is_absent) {
        return Vec::new();
    }
    let ends = [(from, Change::Move), (to, change)].into_iter();
    let denials = ends.filter_map(|(path, change)| judge(policy, plan, path, change));
    let mut denials: Vec<Denial> = denials.collect();
    // Each root is a mount, and `rename` fails between two.
    let opens_both_ends = |grant: &Grant| match grant {
        Grant::Write(root) => [from, to].iter().all(|end| {
            locate_name(policy, plan, end).is_some_and(|end| end.path.starts_with(root))
        }),
        _ => true,
    };
    let is_outside = |denial: &&mut Denial| !policy.is_below_a_root(denial.target.as_ref());
    for denial in denials.iter_mut().filter(is_outside) {
        if plan.view().is_some() && !denial.allow_with.iter().all(opens_both_ends) {
            denial.reason +=
                "; with the flag, a rename there works only if the tool then copies, as mv does";
        }
    }
    denials
}

fn is_another_runs_placeholder(policy: &Policy, target: &Located) -> bool {
    target.object == Object::Folder
        && policy.access(&target.path) == penfold_policy::Access::Write
        && rustix::fs::lstat(&target.path).is_ok_and(|found| placeholder::is_marked(&found))
}

fn has_entries(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut all| all.next().is_some())
}

/// Follows every link but one at the end.
fn locate_name(policy: &Policy, plan: &Plan, path: &Path) -> Option<Located> {
    let name = plan
        .locate(policy, path.parent()?)
        .ok()?
        .path
        .join(path.file_name()?);
    let found = plan.locate(policy, &name).ok()?;
    Some(match found.links.is_empty() {
        true => found,
        false => Located {
            path: name,
            object: Object::Link,
            absent_components: 0,
            obstacle: None,
            ..found
        },
    })
}
