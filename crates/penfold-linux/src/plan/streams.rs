//! Files on the standard streams, which `/proc/self/fd` opens again past every read-only mount.

use penfold_policy::{Access, Level, Policy};

use super::Plan;
use crate::machine::ABI_TRUNCATE;
use crate::streams::StreamFile;

/// Decides which files the command gets on a read-only mount, and states what that cannot close.
pub fn guard(plan: &mut Plan, policy: &Policy) {
    // `linux-landlock` has no mounts, and states its gaps for every file.
    if plan.view().is_none() {
        return;
    }
    let stops_truncation = plan.shape.landlock_abi >= ABI_TRUNCATE;
    for (stream, reopened) in plan.machine.streams.iter().zip(&mut plan.reopened) {
        match stream {
            // Landlock opens a whole root, and only the view's mounts close a part of it again.
            StreamFile::Named(path) if policy.access(path) != Access::Write => {
                let is_open = !stops_truncation || policy.is_below_a_root(path);
                *reopened = is_open.then(|| path.clone());
            }
            StreamFile::Unnamed if !stops_truncation => {
                let gap = "a file on a standard stream, which has no path here, can be changed \
                           through /proc/self/fd";
                plan.guarantees.write = Level::with_gaps([gap]);
            }
            _ => {}
        }
    }
}
