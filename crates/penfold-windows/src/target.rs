//! Opening the object that a plan names, and making sure that it is that object.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, Prefix};

use penfold_policy::{FileId, Policy, Rule, paths};
use windows_sys::Win32::Foundation::ERROR_MORE_DATA;

use crate::Error;
use crate::plan::{Dacl, Node};
use crate::sys::Object;

/// Opens a path that held no link when it was surveyed, and refuses it if it does now.
pub(crate) fn open(
    path: &Path,
    how: fn(&Path) -> io::Result<Object>,
) -> Result<Option<Object>, Error> {
    let object = match how(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other.map_err(Error::acl(path))?,
    };
    let is_direct = match object.final_path() {
        Ok(actual) => paths::same(&actual, path),
        // Wine cannot name a file past `MAX_PATH`.
        Err(error) if error.raw_os_error() == Some(ERROR_MORE_DATA.cast_signed()) => {
            !path.ancestors().skip(1).any(Path::is_symlink)
        }
        Err(error) => return Err(Error::file("resolve", path)(error)),
    };
    if !is_direct {
        return Err(Error::Replaced(path.to_owned()));
    }
    Ok(Some(object))
}

/// To add an entry to a NULL DACL would shut everyone else out.
pub(crate) fn dacl(object: &Object, path: &Path) -> Result<Dacl, Error> {
    let dacl = object
        .dacl()
        .map_err(Error::file("read the ACL of", path))?;
    dacl.ok_or_else(|| Error::NullDacl(path.to_owned()))
}

pub(crate) fn id(object: &Object, path: &Path) -> Result<FileId, Error> {
    object.id().map_err(Error::file("identify", path))
}

/// Refuses a root that no ACL could confine a command to. Returns the policy with each root's
/// unique ID, which on ReFS is not the one that the survey could read.
pub(crate) fn check_roots(policy: &Policy) -> Result<Cow<'_, Policy>, Error> {
    let mut identified = Cow::Borrowed(policy);
    for root in policy.roots() {
        let id = check_root(root)?;
        if id != root.id {
            let mut rules = identified.to_mut().rules.iter_mut();
            if let Some(rule) = rules.find(|rule| rule.path == root.path) {
                rule.id = id;
            }
        }
    }
    Ok(identified)
}

fn check_root(root: &Rule) -> Result<Option<FileId>, Error> {
    let path = &root.path;
    if matches!(path.components().next(), Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::UNC(..)))
    {
        return Err(Error::NetworkVolume(path.clone()));
    }
    // Temp and caches may not exist yet. Their ACLs are read back like any other.
    let Some(surveyed) = root.id else {
        return Ok(None);
    };
    let object = Object::inspect(path).map_err(Error::file("open", path))?;
    let has_acls = object.volume_has_acls();
    if !has_acls.map_err(Error::file("ask about the volume of", path))? {
        return Err(Error::VolumeWithoutAcls(path.clone()));
    }
    dacl(&object, path)?;
    let (short, unique) = object.ids().map_err(Error::file("identify", path))?;
    if short != surveyed {
        return Err(Error::Replaced(path.clone()));
    }
    Ok(Some(unique))
}
