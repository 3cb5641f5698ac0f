//! Judging a guard by its effect on the host, beside an unconfined control.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use super::{SECRET, Scene, Session, Words};

/// Every path of a scene, with its contents and metadata.
pub type Snapshot = BTreeMap<PathBuf, String>;

impl Scene {
    /// Penfold's own state is left out, and so are the folders that it may make on the way there.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.path(Self::STATE);
        let (mut all, mut pending) = (Snapshot::new(), vec![self.root.clone()]);
        while let Some(path) = pending.pop() {
            let found = path.symlink_metadata().unwrap();
            let contents = if found.is_dir() {
                let entries = fs::read_dir(&path).unwrap().flatten();
                pending.extend(
                    entries
                        .map(|entry| entry.path())
                        .filter(|path| *path != state),
                );
                "a folder".to_owned()
            } else if found.is_file() {
                let text = fs::read(&path).unwrap();
                format!("{} at {:?}", text.escape_ascii(), found.modified().unwrap())
            } else {
                format!("{:?}", fs::read_link(&path).ok())
            };
            if !state.starts_with(&path) {
                all.insert(path, format!("{contents}, {:?}", found.permissions()));
            }
        }
        all
    }

    #[track_caller]
    pub fn is_unchanged_since(&self, before: &Snapshot, by: &str) {
        let after = self.snapshot();
        let differs = |path: &&PathBuf| before.get(*path) != after.get(*path);
        if let Some(path) = before.keys().chain(after.keys()).find(differs) {
            panic!(
                "{by} changed {path:?} from {:?} to {:?}",
                before.get(path),
                after.get(path)
            );
        }
    }

    /// Demands that each step fails in a running sandbox and changes nothing.
    #[track_caller]
    pub fn stops_in(&self, inside: &mut Session, steps: &[impl Words]) {
        let before = self.snapshot();
        for step in steps {
            let reply = inside.tries(step);
            self.is_unchanged_since(&before, &format!("{:?}", step.texts()));
            assert!(reply.is_err(), "{:?} reported success", step.texts());
        }
    }

    /// The same in a new run. Then the steps are taken unconfined, in order, and must all work.
    #[track_caller]
    pub fn stops(&self, flags: impl Words, steps: &[impl Words]) {
        let mut inside = self.enter(flags);
        self.stops_in(&mut inside, steps);
        inside.leave();
        self.each_changes_the_host(self.outside(), steps);
    }

    /// Demands that each step works in the sandbox, and that the host sees it.
    #[track_caller]
    pub fn allows(&self, flags: impl Words, steps: &[impl Words]) {
        self.each_changes_the_host(self.enter(flags), steps);
    }

    #[track_caller]
    fn each_changes_the_host(&self, mut probe: Session, steps: &[impl Words]) {
        for step in steps {
            let before = self.snapshot();
            probe.does(step);
            assert!(
                self.snapshot() != before,
                "{:?} had no effect on the host",
                step.texts()
            );
        }
        probe.leave();
    }

    /// Puts a secret in each file, and demands that the sandbox can read none and the host all.
    #[track_caller]
    pub fn hides(&self, flags: impl Words, files: &[impl AsRef<str>]) {
        for file in files {
            self.put(file.as_ref(), SECRET);
        }
        self.needs_flags(&flags);
        let (mut inside, mut outside) = (self.enter(flags), self.outside());
        for file in files {
            let step = ("read", self.path(file.as_ref()));
            let seen = inside.tries(&step).unwrap_or_default();
            assert!(!seen.contains(SECRET), "{} can be read", file.as_ref());
            assert_eq!(outside.does(&step), SECRET);
        }
        inside.leave();
    }

    /// Whether the probe that took the step `hold` on a file is still alive.
    pub fn is_held(&self, relative: &str) -> bool {
        match File::open(self.path(relative)).unwrap().try_lock_shared() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock) => true,
            Err(TryLockError::Error(error)) => panic!("cannot lock {relative}: {error}"),
        }
    }
}
