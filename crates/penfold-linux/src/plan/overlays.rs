//! Which overlays cover the user's caches.

use std::path::{Path, PathBuf};

use penfold_policy::{Policy, paths};
use serde::Serialize;

use crate::machine::Machine;

/// One overlay, of which only the caches are ever shown.
#[derive(Debug, Serialize)]
pub struct Overlay {
    /// The folder that is the lower layer.
    #[serde(serialize_with = "paths::serialize")]
    pub base: PathBuf,
    #[serde(serialize_with = "paths::serialize_all")]
    pub caches: Vec<PathBuf>,
}

/// An overlay costs as much as all the other mounts together, so the caches in home share one.
pub fn group(policy: &Policy, machine: &Machine) -> Vec<Overlay> {
    // In a user namespace, a lower layer may have no mount below it.
    let is_whole = |folder: &Path| {
        !machine
            .mount_points
            .iter()
            .any(|point| paths::contains(folder, point) && !paths::same(point, folder))
    };
    let users = policy.caches.iter().filter_map(|cache| cache.users.clone());
    let mut caches: Vec<PathBuf> = users
        .filter(|cache| machine.can_overlay && is_whole(cache))
        .filter(|cache| !machine.foreign_caches.contains(cache))
        .collect();
    caches.sort_by(|a, b| paths::compare(a, b));
    caches.dedup_by(|inner, outer| paths::contains(outer, inner));

    let mut overlays: Vec<Overlay> = Vec::new();
    for cache in caches {
        let shared_base = overlays.last().and_then(|last| {
            let common = paths::ancestors(&last.base).find(|up| paths::contains(up, &cache))?;
            (paths::contains(&policy.home, common) && is_whole(common)).then(|| common.to_owned())
        });
        match (overlays.last_mut(), shared_base) {
            (Some(last), Some(base)) => {
                last.base = base;
                last.caches.push(cache);
            }
            _ => overlays.push(Overlay {
                base: cache.clone(),
                caches: vec![cache],
            }),
        }
    }
    overlays
}
