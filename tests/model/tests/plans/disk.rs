//! The model's volume, as penfold's planning and its walk see a disk. They act as the user.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use penfold_model::rights::{Mapping, WRITE_DAC};
use penfold_model::{Descriptor, Operation, Volume, stock};
use penfold_policy::FileId;
use penfold_windows::plan::elevated::{
    ChangedPaths, Disk, ObjectInfo, Owned, Settled, handed_back,
};
use penfold_windows::plan::{Dacl, Node, NodeFacts, Sid};

use crate::machine::{OFFLINE, ONLINE, identities, logon};
use crate::translate;

pub struct ModelDisk(pub RefCell<Volume>);

impl ModelDisk {
    pub fn open(&self, path: &Path) -> io::Result<Opened<'_>> {
        let found = path.symlink_metadata()?;
        let facts = NodeFacts {
            is_folder: path.is_dir(),
            is_link: found.is_symlink(),
            links: if found.is_dir() {
                1
            } else {
                found.nlink().try_into().unwrap()
            },
        };
        Ok(Opened {
            disk: self,
            path: path.to_owned(),
            facts,
        })
    }

    /// Does what the launcher and the runner do between them when a run ends.
    pub fn settle(&self, root: &Path, arrivals: &ChangedPaths) -> Settled {
        let pass = || {
            let top = (self.open(root).unwrap(), root);
            arrivals.settle(top, &identities(), || Ok(())).unwrap()
        };
        pass().closed.iter().for_each(|path| self.hand_back(path));
        pass()
    }

    fn hand_back(&self, path: &Path) {
        let old = self.0.borrow_mut().descriptor(path);
        let owner = old.owner.filter(|it| [OFFLINE, ONLINE].contains(it));
        let may = owner.is_some_and(|it| logon(it).gets(WRITE_DAC, &old, Mapping::FILE));
        let dacl = translate::their_dacl(&old).filter(|_| may);
        if let Some(new) = dacl.and_then(|it| handed_back(&it, identities().user, path.is_dir())) {
            let dacl = translate::descriptor(&new).dacl;
            self.0.borrow_mut().set(path, Descriptor { dacl, ..old });
        }
        (Volume::children(path).iter()).for_each(|child| self.hand_back(child));
    }

    fn demand(&self, operation: Operation, path: &Path) -> io::Result<()> {
        let user = stock::user_token();
        let works = (self.0.borrow_mut()).with_entry(path, |it| it.works(&user, operation));
        works
            .then_some(())
            .ok_or(ErrorKind::PermissionDenied.into())
    }
}

impl Disk for ModelDisk {
    fn look(&self, path: &Path) -> Option<ObjectInfo> {
        let opened = self.open(path).ok()?;
        Some(ObjectInfo {
            is_folder: opened.facts.is_folder,
            is_link: opened.facts.is_link,
            dacl: opened.dacl().ok()?,
        })
    }

    fn children(&self, folder: &Path) -> Vec<PathBuf> {
        let listed = self.demand(Operation::Read, folder);
        listed.map_or(Vec::new(), |()| Volume::children(folder))
    }

    fn resolve(&self, path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
        let found = penfold_policy::locate(path).ok()?;
        found.id.map(|_| (found.path, found.links))
    }

    fn is_cloud_file(&self, _: &Path) -> bool {
        false
    }

    fn may_change(&self, path: &Path) -> bool {
        self.demand(Operation::ChangeAcl, path).is_ok()
    }
}

pub struct Opened<'a> {
    disk: &'a ModelDisk,
    path: PathBuf,
    facts: NodeFacts,
}

impl Owned for Opened<'_> {
    fn owner(&self) -> io::Result<Option<Sid>> {
        let descriptor = self.disk.0.borrow_mut().descriptor(&self.path);
        Ok(descriptor.owner.map(translate::their_sid))
    }
}

impl Node for Opened<'_> {
    type Entry = OsString;

    fn facts(&self) -> NodeFacts {
        self.facts
    }

    fn id(&self) -> io::Result<FileId> {
        let found = self.path.symlink_metadata()?;
        let (volume, index) = (found.dev(), found.ino());
        Ok(FileId { volume, index })
    }

    fn dacl(&self) -> io::Result<Option<Dacl>> {
        self.disk.demand(Operation::Read, &self.path)?;
        let descriptor = self.disk.0.borrow_mut().descriptor(&self.path);
        Ok(translate::their_dacl(&descriptor))
    }

    fn set_dacl(&self, dacl: &Dacl) -> io::Result<()> {
        self.disk.demand(Operation::ChangeAcl, &self.path)?;
        let mut volume = self.disk.0.borrow_mut();
        let Descriptor { owner, group, .. } = volume.descriptor(&self.path);
        let new = Descriptor {
            owner,
            group,
            ..translate::descriptor(dacl)
        };
        volume.set(&self.path, new);
        Ok(())
    }

    fn entries(&self) -> io::Result<Vec<OsString>> {
        self.disk.demand(Operation::Read, &self.path)?;
        let name = |path: PathBuf| path.file_name().unwrap().to_owned();
        Ok(Volume::children(&self.path).into_iter().map(name).collect())
    }

    fn open(&self, entry: &OsString) -> io::Result<Self> {
        self.disk.open(&self.path.join(entry))
    }
}
