//! Which overlays cover the user's caches.

use std::path::{Path, PathBuf};

use penfold_policy::{Access, Cache, Policy, paths};
use serde::Serialize;

use super::facts::Facts;

/// One overlay, of which only the caches are ever shown.
#[derive(Debug, Serialize)]
pub struct Overlay {
    /// The folder that is the lower layer.
    #[serde(serialize_with = "paths::serialize")]
    pub base: PathBuf,
    #[serde(serialize_with = "paths::serialize_all")]
    pub caches: Vec<PathBuf>,
    /// The installed programs and the settings in those. A change would only seem to be made.
    #[serde(serialize_with = "paths::serialize_all")]
    pub read_only: Vec<PathBuf>,
}

/// An overlay costs as much as all the other mounts together, so the caches in home share one.
pub fn group(policy: &Policy, facts: &Facts) -> Vec<Overlay> {
    // In a user namespace, a lower layer may have no mount below it.
    let is_whole = |folder: &Path| {
        !facts
            .mount_points
            .iter()
            .any(|point| paths::contains(folder, point) && !paths::same(point, folder))
    };
    let is_file = |path: &Path| {
        let mut caches = policy.caches.iter();
        caches.any(|cache| cache.is_lock_file() && cache.place() == path)
    };
    let lower_layer = |cache: &'_ Path| match cache.parent() {
        Some(parent) if is_file(cache) => parent.to_owned(),
        _ => cache.to_owned(),
    };
    let found = policy
        .caches
        .iter()
        .filter_map(|cache| cache.host_cache.clone());
    let mut caches: Vec<PathBuf> = found
        .filter(|cache| facts.can_overlay && is_whole(&lower_layer(cache)))
        .filter(|cache| !facts.unfit_caches.contains(cache))
        .collect();
    caches.sort_by(|a, b| paths::compare(a, b));
    caches.dedup_by(|inner, outer| paths::contains(outer, inner));

    let mut overlays: Vec<Overlay> = Vec::new();
    for cache in caches {
        let shared_base = overlays.last().and_then(|last| {
            let common = last
                .base
                .ancestors()
                .find(|up| paths::contains(up, &cache))?;
            (paths::contains(&policy.home, common) && is_whole(common)).then(|| common.to_owned())
        });
        match (overlays.last_mut(), shared_base) {
            (Some(last), Some(base)) => {
                last.base = base;
                last.caches.push(cache);
            }
            _ => overlays.push(Overlay {
                base: lower_layer(&cache),
                read_only: Vec::new(),
                caches: vec![cache],
            }),
        }
    }
    let programs = policy.caches.iter().flat_map(program_folders);
    for path in programs.chain(facts.settings.iter().cloned()) {
        let holds_it = |cache: &PathBuf| paths::contains(cache, &path);
        let overlay = overlays
            .iter_mut()
            .find(|it| it.caches.iter().any(holds_it));
        if let Some(overlay) = overlay.filter(|_| policy.access(&path) == Access::Read) {
            overlay.read_only.push(path);
        }
    }
    overlays
}

fn program_folders(cache: &Cache) -> impl Iterator<Item = PathBuf> {
    let names = cache.program_folders().iter();
    names.map(|name| cache.place().join(name))
}
