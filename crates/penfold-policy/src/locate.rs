//! Following a path one component at a time, so that every link on the way is known.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::{Error, FileId, Object, limits, os};

/// Linux gives up after as many.
const MOST_LINKS: usize = 40;

/// Where a path leads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Located {
    /// The path with every link resolved. Its end may be absent.
    pub path: PathBuf,
    /// What is there. This is `Link` only when the links form a loop.
    pub object: Object,
    /// Its identity, unless it is absent.
    pub id: Option<FileId>,
    /// How many components at the end of the path do not exist.
    pub absent_components: usize,
    /// Each link that was followed.
    pub links: Vec<PathBuf>,
    /// Why it is absent, if that is a file where it needs a folder, or a folder that is locked.
    pub obstacle: Option<(PathBuf, Object)>,
}

impl Located {
    /// The path, unless it was reached through a link that a run may have planted.
    pub fn unless_planted(
        self,
        asked: PathBuf,
        may_be_planted: impl Fn(&Path) -> bool,
    ) -> Result<PathBuf, Error> {
        match self.links.into_iter().find(|link| may_be_planted(link)) {
            Some(link) => Err(Error::UntrustedLink {
                path: asked,
                link,
                target: self.path,
            }),
            None => Ok(self.path),
        }
    }

    /// The cause and the remedy, for a path that had to exist.
    pub(crate) fn why_missing(&self) -> &'static str {
        match self.object {
            Object::Link => "its links form a loop; mend them",
            _ if self.links.is_empty() => "it does not exist; create it or correct the path",
            _ => "the link leads to nothing; create its target or correct the path",
        }
    }

    /// Whether a locked folder keeps it from being seen.
    pub(crate) fn is_locked_away(&self) -> bool {
        matches!(self.obstacle, Some((_, Object::Folder)))
    }
}

/// Resolves an absolute path, whether or not all of it exists.
pub fn locate(path: &Path) -> Result<Located, Error> {
    Locator::default().locate(path)
}

/// Resolves a path as a command would whose file system differs from the host's. `on_host` gives
/// the host's path for each name, or `None` where the command would find nothing.
pub fn locate_in(path: &Path, on_host: &View<'_>) -> Result<Located, Error> {
    let mut locator = Locator {
        view: Some(on_host),
        ..Locator::default()
    };
    locator.locate(path)
}

type View<'a> = dyn Fn(&Path) -> Option<PathBuf> + 'a;
type Entry = (PathBuf, Object, Option<FileId>);

/// Resolves many paths, and looks at each name once.
#[derive(Default)]
pub(crate) struct Locator<'a> {
    view: Option<&'a View<'a>>,
    seen: HashMap<OsString, Entry>,
    locked: HashSet<PathBuf>,
    /// How many names the current path has led through.
    steps: usize,
}

impl Locator<'_> {
    pub fn locate(&mut self, path: &Path) -> Result<Located, Error> {
        let mut at = Located {
            object: Object::Folder,
            ..Located::default()
        };
        self.steps = 0;
        limits::check_path(path)
            .and_then(|()| os::normalise(path))
            .and_then(|path| self.follow(&mut at, &path))
            .map_err(Error::io("look up", path))?;
        Ok(at)
    }

    fn follow(&mut self, at: &mut Located, path: &Path) -> io::Result<()> {
        // Most paths of a survey lie in or just below a folder that an earlier one has reached.
        let known = path.ancestors().skip(1).take(3).find_map(|up| {
            let folder = self.seen.get(up.as_os_str())?;
            (folder.1 == Object::Folder).then_some((folder, path.strip_prefix(up).ok()?))
        });
        let rest = known.map_or(path, |(folder, rest)| {
            (at.path, at.object, at.id) = folder.clone();
            rest
        });
        for component in rest.components() {
            if at.object == Object::Link {
                break;
            }
            self.steps += 1;
            limits::check_depth(self.steps)?;
            match component {
                Component::CurDir => {}
                // A `subst` drive is another name for a folder.
                Component::RootDir if cfg!(windows) => {
                    (at.path, at.object, at.id) = self.look(at.path.join(component))?;
                }
                Component::Prefix(_) | Component::RootDir => at.path.push(component),
                Component::ParentDir => {
                    at.path.pop();
                    at.obstacle = None;
                    (at.path, at.object, at.id) = self.look(at.path.clone())?;
                    at.absent_components = match at.object {
                        Object::Absent => at.absent_components.saturating_sub(1).max(1),
                        _ => 0,
                    };
                }
                Component::Normal(name) => {
                    let absent = std::mem::take(&mut at.absent_components);
                    self.descend(at, Path::new(name))?;
                    // A link's target has counted its own.
                    if at.object == Object::Absent && at.absent_components == 0 {
                        at.absent_components = absent + 1;
                    }
                }
            }
        }
        Ok(())
    }

    fn descend(&mut self, at: &mut Located, name: &Path) -> io::Result<()> {
        if at.object != Object::Folder {
            if at.object == Object::File {
                at.obstacle = Some((at.path.clone(), Object::File));
            }
            (at.object, at.id) = (Object::Absent, None);
            at.path.push(name);
            return Ok(());
        }
        let entry = self.look(at.path.join(name))?;
        if self.locked.contains(&at.path) {
            at.obstacle = Some((at.path.clone(), Object::Folder));
        }
        (at.path, at.object, at.id) = entry;
        if at.object == Object::Link && at.links.len() < MOST_LINKS {
            let target = fs::read_link(
                self.view
                    .and_then(|view| view(&at.path))
                    .as_ref()
                    .unwrap_or(&at.path),
            )?;
            at.links.push(at.path.clone());
            at.path.pop();
            let next = os::normalise(&at.path.join(target))?;
            (at.path, at.object, at.id) = (PathBuf::new(), Object::Folder, None);
            self.follow(at, &next)?;
        }
        Ok(())
    }

    fn look(&mut self, path: PathBuf) -> io::Result<Entry> {
        if let Some(entry) = self.seen.get(path.as_os_str()) {
            return Ok(entry.clone());
        }
        let inspected = match self.view.map(|view| view(&path)) {
            None => os::inspect(path.clone()),
            Some(Some(on_host)) => {
                os::inspect(on_host).map(|(_, object, id)| (path.clone(), object, id))
            }
            Some(None) => Err(ErrorKind::NotFound.into()),
        };
        let entry = match inspected {
            Ok((name, object, id)) => (name, object, Some(id)),
            Err(error) if is_out_of_reach(&error) => {
                // On Windows it is the object that refuses, not the folder.
                if cfg!(unix) && error.kind() == ErrorKind::PermissionDenied {
                    self.locked.extend(path.parent().map(Path::to_owned));
                }
                (path.clone(), Object::Absent, None)
            }
            Err(error) => return Err(error),
        };
        if entry.0.as_os_str() != path.as_os_str() {
            self.seen.insert(entry.0.clone().into(), entry.clone());
        }
        self.seen.insert(path.into(), entry.clone());
        Ok(entry)
    }
}

fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
    )
}

impl Object {
    pub(crate) fn of(found: &Metadata) -> Self {
        if found.is_symlink() {
            Self::Link
        } else if found.is_dir() {
            Self::Folder
        } else {
            Self::File
        }
    }
}

/// Reads a file that a command may have written: only a regular one, and only up to a size.
pub fn read_untrusted(path: &Path, limit_mib: u64) -> io::Result<Vec<u8>> {
    let file = os::open_without_waiting(path)?;
    let (found, limit) = (file.metadata()?, limit_mib << 20);
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if found.len() > limit {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is larger than the limit of {limit_mib} MiB"),
        ));
    }
    let mut bytes = Vec::with_capacity(usize::try_from(found.len()).unwrap_or(0) + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_lead_where_the_system_says() {
        const NAMES: [&str; 7] = ["a", "b", "c", "link", "file", "..", "."];
        let mut random = fastrand::Rng::with_seed(2);
        let mut relative = || -> PathBuf {
            (0..=random.usize(..3))
                .map(|_| NAMES[random.usize(..7)])
                .collect()
        };
        let mut compared = 0;
        for _ in 0..60 {
            let scratch = tempfile::tempdir().unwrap();
            // Deep enough that no `..` of a path that is made leaves the scratch folder.
            let root = scratch.path().join("1/2/3/4");
            for folder in ["a/b", "b/c", "c"] {
                fs::create_dir_all(root.join(folder)).unwrap();
                fs::write(root.join(folder).join("file"), "").unwrap();
            }
            for link in ["link", "a/link", "b/c/link"] {
                symlink(relative(), root.join(link)).unwrap();
            }
            let mut locator = Locator::default();
            for _ in 0..40 {
                let path = root.join(relative());
                if let Ok(expected) = path.canonicalize() {
                    assert_eq!(locator.locate(&path).unwrap().path, expected, "{path:?}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 500);
    }

    #[test]
    fn what_is_in_the_way_is_reported() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::write(root.join("file"), "").unwrap();
        symlink("loop", root.join("loop")).unwrap();
        symlink("gone/deeper", root.join("dangling")).unwrap();
        let at = |name: &str| locate(&root.join(name)).unwrap();

        assert_eq!(at("loop/x").object, Object::Link);
        assert_eq!(
            at("file/x").obstacle,
            Some((root.join("file"), Object::File))
        );
        let dangling = at("dangling");
        assert_eq!(
            (dangling.path, dangling.absent_components),
            (root.join("gone/deeper"), 2)
        );
        assert_eq!(dangling.links, [root.join("dangling")]);
    }
}
