//! Following a path one component at a time, so that every link on the way is known.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;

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

/// What is at one name, without following a link there.
#[derive(Default)]
struct Entry {
    object: Object,
    id: Option<FileId>,
    /// The name by which the disk knows it, if that is another.
    spelling: Option<PathBuf>,
    /// Whether its folder refused the look.
    is_locked_away: bool,
}

impl Entry {
    fn fill(&self, at: &mut Located) {
        (at.object, at.id) = (self.object, self.id);
        if let Some(spelling) = &self.spelling {
            at.path.clone_from(spelling);
        }
        if self.is_locked_away {
            at.obstacle = at.path.parent().map(|up| (up.to_owned(), Object::Folder));
        }
    }
}

/// Resolves many paths, and looks at each name once.
#[derive(Default)]
pub(crate) struct Locator<'a> {
    view: Option<&'a View<'a>>,
    seen: HashMap<OsString, Entry>,
    /// How many names the current path has led through.
    steps: usize,
}

impl Locator<'_> {
    pub fn locate(&mut self, path: &Path) -> Result<Located, Error> {
        let mut at = Located::default();
        self.steps = 0;
        limits::check_path(path)
            .and_then(|()| self.follow(&mut at, path))
            .map_err(Error::io("look up", path))?;
        Ok(at)
    }

    fn follow(&mut self, at: &mut Located, path: &Path) -> io::Result<()> {
        let path = os::normalise(path)?;
        at.path = PathBuf::with_capacity(path.as_os_str().len());
        (at.object, at.id) = (Object::Folder, None);
        // Most paths of a survey lie in or just below a folder that an earlier one has reached.
        let (mut start, mut end) = (path.components(), [None; 3]);
        for slot in end.iter_mut().rev() {
            *slot = start.next_back();
            let folder = start.as_path();
            let known = self.seen.get(folder.as_os_str());
            if let Some(entry) = known.filter(|entry| entry.object == Object::Folder) {
                at.path.push(folder);
                entry.fill(at);
                start = Path::new("").components();
                break;
            }
        }
        for component in start.chain(end.into_iter().flatten()) {
            if at.object == Object::Link {
                break;
            }
            self.steps += 1;
            limits::check_depth(self.steps)?;
            self.step(at, component)?;
        }
        Ok(())
    }

    fn step(&mut self, at: &mut Located, component: Component<'_>) -> io::Result<()> {
        match component {
            Component::CurDir => {}
            // A `subst` drive is another name for a folder.
            Component::RootDir if cfg!(windows) => {
                at.path.push(component);
                self.look(at)?;
            }
            Component::Prefix(_) | Component::RootDir => at.path.push(component),
            Component::ParentDir => {
                at.path.pop();
                at.obstacle = None;
                self.look(at)?;
                at.absent_components = match at.object {
                    Object::Absent => at.absent_components.saturating_sub(1).max(1),
                    _ => 0,
                };
            }
            Component::Normal(name) if at.object == Object::Folder => {
                at.path.push(name);
                self.look(at)?;
                at.absent_components = usize::from(at.object == Object::Absent);
                if at.object == Object::Link && at.links.len() < MOST_LINKS {
                    let on_host = self.view.and_then(|view| view(&at.path));
                    let target = fs::read_link(on_host.as_ref().unwrap_or(&at.path))?;
                    at.links.push(at.path.clone());
                    at.path.pop();
                    self.follow(at, &at.path.join(target))?;
                }
            }
            Component::Normal(name) => {
                if at.object == Object::File {
                    at.obstacle = Some((at.path.clone(), Object::File));
                }
                (at.object, at.id) = (Object::Absent, None);
                at.path.push(name);
                at.absent_components += 1;
            }
        }
        Ok(())
    }

    /// Finds out what is at the path.
    fn look(&mut self, at: &mut Located) -> io::Result<()> {
        if let Some(entry) = self.seen.get(at.path.as_os_str()) {
            entry.fill(at);
            return Ok(());
        }
        let key = at.path.as_os_str().to_owned();
        let inspected = match self.view.map(|view| view(&at.path)) {
            None => os::inspect(at.path.clone()),
            Some(Some(on_host)) => os::inspect(on_host),
            Some(None) => Err(ErrorKind::NotFound.into()),
        };
        let entry = match inspected {
            Ok((name, object, id)) => Entry {
                object,
                id: Some(id),
                spelling: (self.view.is_none() && name.as_os_str() != key).then_some(name),
                is_locked_away: false,
            },
            Err(error) if is_out_of_reach(&error) => Entry {
                // On Windows it is the object that refuses, not the folder.
                is_locked_away: cfg!(unix) && error.kind() == ErrorKind::PermissionDenied,
                ..Entry::default()
            },
            Err(error) => return Err(error),
        };
        entry.fill(at);
        self.seen.insert(key, entry);
        Ok(())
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
