//! Codex's rules for paths.

use std::path::{Path, PathBuf};

use penfold::{Error, Mode, Policy};
use penfold_policy::Error::RefusedRoot;

use super::Import;
use super::format::{Access, EVERYTHING, Profile, WORKSPACE, whole};

pub const OWN_TEMP: &str = "each workspace has a temp folder of its own, and it is writable";

impl Import {
    pub(super) fn file_rules(&mut self, key: &str, profile: &Profile) {
        let key = format!("{key}.filesystem");
        let access_to = |place| profile.filesystem.get(&whole(place)).copied();
        let mut rules = Vec::new();
        for ((place, below), &access) in &profile.filesystem {
            let key = match below.as_str() {
                "." => format!("{key}.{place:?}"),
                _ => format!("{key}.{place:?}.{below:?}"),
            };
            match self.paths_of(profile, place, below, access) {
                Ok(paths) => {
                    rules.extend(paths.into_iter().map(|path| (key.clone(), path, access)))
                }
                Err(reason) => self.skip(key, reason),
            }
        }
        for (key, path, access) in &rules {
            let is_denied_above = |(_, other, access): &(_, PathBuf, _)| {
                *access == Access::Deny && path.starts_with(other)
            };
            match access {
                Access::Write => self.add_root(key, path.clone()),
                Access::Deny => self.settings.hide.push(path.clone()),
                Access::Read => {
                    self.settings.protect.push(path.clone());
                    // A rule outside the workspace may lift one of penfold's defaults.
                    if !is_in_workspace(path) || rules.iter().any(is_denied_above) {
                        self.settings.read.push(path.clone());
                    }
                }
            }
        }
        if access_to(EVERYTHING).is_none() {
            self.skip(
                &key,
                "it limits reading to its entries; penfold reads all that is not hidden",
            );
        }
        let workspace = access_to(WORKSPACE).or(access_to(EVERYTHING));
        self.choose_mode(workspace == Some(Access::Write));
    }

    /// Penfold's read-only mode would close the other roots along with the workspace.
    fn choose_mode(&mut self, workspace_is_writable: bool) {
        let settings = &mut self.settings;
        if !workspace_is_writable && settings.writable_roots.is_empty() {
            settings.mode = Some(Mode::ReadOnly);
            settings.protect.clear();
            return;
        }
        settings.mode = Some(Mode::WorkspaceWrite);
        if !workspace_is_writable {
            settings.protect.insert(0, ".".into());
        }
    }

    /// The paths that a rule is about, or why it cannot be carried over. Penfold's relative paths
    /// start at the workspace.
    fn paths_of(
        &self,
        profile: &Profile,
        place: &str,
        below: &str,
        access: Access,
    ) -> Result<Vec<PathBuf>, &'static str> {
        let is_pattern = |text: &str| text.trim_end_matches("/**").contains(['*', '?', '{']);
        let join = |base: &Path| -> PathBuf {
            let path = base.join(below.trim_end_matches("/**"));
            path.components().collect()
        };
        let extra_roots = profile.workspace_roots.iter().filter(|(_, is_on)| **is_on);
        let in_extra_roots = extra_roots.map(|(root, _)| join(&self.absolute(root)));
        match (place, below, access) {
            _ if place.contains('[') || below.contains('[') => {
                Err("penfold's patterns have no `[...]`; write it with `{a,b}` or `?`")
            }
            (_, _, Access::Read | Access::Write) if is_pattern(place) || is_pattern(below) => {
                Err("penfold grants paths, not patterns; list the files or their folder")
            }
            (EVERYTHING | ":minimal", ".", Access::Read) => Ok(Vec::new()),
            (EVERYTHING, ".", Access::Write) => Err("penfold never makes everything writable"),
            (EVERYTHING, ".", Access::Deny) => Err("penfold reads all that is not hidden"),
            (":tmpdir" | ":slash_tmp", ".", Access::Write) => Ok(Vec::new()),
            (":tmpdir" | ":slash_tmp", ..) => Err(OWN_TEMP),
            (WORKSPACE, ".", Access::Deny) => Err("a command must be able to read its workspace"),
            // The mode stands for the workspace itself.
            (WORKSPACE, ".", _) => Ok(in_extra_roots.collect()),
            (WORKSPACE, ..) => Ok([join(Path::new(""))]
                .into_iter()
                .chain(in_extra_roots)
                .collect()),
            _ if place.starts_with(':') => Err("penfold has no such place"),
            _ => Ok(vec![join(&self.absolute(place.trim_end_matches("/**")))]),
        }
    }

    /// Leaves out a root that penfold refuses, since it would make every run fail.
    pub(super) fn add_root(&mut self, key: &str, root: PathBuf) {
        let mut trial = Policy::new();
        trial.workspace(&root).mode(Mode::WorkspaceWrite);
        if !is_in_workspace(&root)
            && let Err(Error::Policy(refusal @ RefusedRoot { .. })) = trial.plan()
        {
            return self.skip(key, refusal);
        }
        self.settings.writable_roots.push(root);
    }

    /// Codex starts a relative path at its config file, and both programs know `~`.
    pub(super) fn absolute(&self, path: &str) -> PathBuf {
        match Path::new(path).starts_with("~") {
            true => path.into(),
            false => self.folder.join(path),
        }
    }
}

fn is_in_workspace(path: &Path) -> bool {
    path.is_relative() && !path.starts_with("~")
}
