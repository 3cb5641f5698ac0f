//! The file of `--report`, which penfold writes with the user's full rights.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, Permissions};
use penfold::{Plan, Report};

use super::Failure;

pub struct ReportFile {
    path: PathBuf,
    place: Place,
}

enum Place {
    /// Out of the command's reach. This may be a pipe or a device.
    Safe(File),
    /// Where the command could leave a link or a forgery, so the file is made anew afterwards.
    Exposed(Way),
}

/// The way to a file, from the last folder that no command can change.
struct Way {
    start: Dir,
    folders: Vec<(OsString, Permissions)>,
    name: OsString,
}

impl ReportFile {
    /// Opens the place before the run, so that a bad one stops it. Without a plan nothing says
    /// what a run may have planted, so there is a report only if the path holds no link or pipe.
    pub fn open(asked: &Path, plan: Option<&Plan>) -> Result<Option<Self>, Failure> {
        // `/dev/stdout` and its kin work only by their own names.
        let is_a_device = asked.starts_with("/dev")
            && !asked.starts_with("/dev/shm")
            && !asked.iter().any(|name| name == "..");
        let is_special = !is_a_device && asked.exists() && !asked.is_file();
        let (resolved, is_exposed) = match plan {
            Some(plan) => plan.locate_output(asked)?,
            None if is_special || asked.ancestors().any(Path::is_symlink) => return Ok(None),
            None => (asked.to_owned(), false),
        };
        let place = match plan.filter(|_| is_exposed && !is_a_device) {
            _ if resolved.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Some(plan) => Way::to(&resolved, plan).map(Place::Exposed),
            None if is_a_device => File::options().append(true).open(asked).map(Place::Safe),
            None => File::create(&resolved).map(Place::Safe),
        };
        let path = asked.to_owned();
        match place {
            Ok(place) => Ok(Some(Self { path, place })),
            Err(source) => Err(Failure::Report { path, source }),
        }
    }

    pub fn write(self, report: &Report) -> Result<(), Failure> {
        let write = || -> io::Result<()> {
            let mut file = match self.place {
                Place::Safe(file) => file,
                Place::Exposed(way) => way.create()?,
            };
            file.write_all((serde_json::to_string_pretty(report)? + "\n").as_bytes())
        };
        write().map_err(|source| Failure::Report {
            path: self.path,
            source,
        })
    }
}

impl Way {
    fn to(file: &Path, plan: &Plan) -> io::Result<Self> {
        let name = |path: &Path| path.file_name().map(OsStr::to_owned).unwrap_or_default();
        let is_exposed = |path: &Path| plan.locate_output(path).is_ok_and(|(_, exposed)| exposed);
        let mut folders = Vec::new();
        let mut start = file.parent().unwrap_or(file);
        while let Some(parent) = start.parent().filter(|_| is_exposed(start)) {
            let permissions = Permissions::from_std(start.metadata()?.permissions());
            folders.insert(0, (name(start), permissions));
            start = parent;
        }
        Ok(Self {
            start: Dir::open_ambient_dir(start, cap_std::ambient_authority())?,
            folders,
            name: name(file),
        })
    }

    /// Puts back each folder that the command has moved, replaced by a link, or locked.
    fn create(self) -> io::Result<File> {
        let mut folder = self.start;
        for (name, permissions) in self.folders {
            match folder.symlink_metadata(&name) {
                Ok(found) if found.is_dir() => {}
                Ok(_) => folder
                    .remove_file(&name)
                    .and_then(|()| folder.create_dir(&name))?,
                Err(_) => folder.create_dir(&name)?,
            }
            if folder.symlink_metadata(&name)?.permissions() != permissions {
                folder.set_permissions(&name, permissions)?;
            }
            folder = folder.open_dir(&name)?;
        }
        let _absent = folder.remove_file(&self.name);
        let file = folder.open_with(&self.name, OpenOptions::new().write(true).create_new(true))?;
        Ok(file.into_std())
    }
}
