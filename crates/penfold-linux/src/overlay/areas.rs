//! Finding, on the way down a tree, which area of a cache each name belongs to.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use penfold_policy::{CacheArea, Policy};
use wildmatch::WildMatch;

/// The areas of all the caches: the place of a cache, a pattern below it, and what that holds.
pub struct Areas(Vec<(PathBuf, &'static str, CacheArea)>);

/// The areas that begin somewhere below a folder.
pub struct AreasBelow<'a>(Vec<(&'a Path, &'static str, CacheArea)>);

impl Areas {
    pub fn of(policy: &Policy) -> Self {
        let areas = policy.caches.iter().flat_map(|cache| {
            (cache.areas()).map(|(pattern, area)| (cache.place().to_owned(), pattern, area))
        });
        Self(areas.collect())
    }

    pub fn below_root(&self) -> AreasBelow<'_> {
        let areas = self.0.iter().filter_map(|(place, pattern, area)| {
            let pattern = if *pattern == "." { "" } else { pattern };
            Some((place.strip_prefix("/").ok()?, pattern, *area))
        });
        AreasBelow(areas.collect())
    }
}

impl AreasBelow<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The area that begins at one entry of the folder, if any does, and those below that entry.
    pub fn enter(&self, name: &OsStr) -> (Option<CacheArea>, Self) {
        let (mut here, mut below) = (None, Vec::new());
        for &(place, pattern, area) in &self.0 {
            let mut place = place.components();
            let (is_match, pattern) = match place.next() {
                Some(next) => (next == Component::Normal(name), pattern),
                None => {
                    let (next, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
                    (WildMatch::new(next).matches(&name.to_string_lossy()), rest)
                }
            };
            let place = place.as_path();
            if is_match && pattern.is_empty() && place.as_os_str().is_empty() {
                here = Some(area);
            } else if is_match {
                below.push((place, pattern, area));
            }
        }
        (here, Self(below))
    }
}
