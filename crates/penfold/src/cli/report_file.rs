//! The file of `--report`, which penfold writes with the user's full rights.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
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
    Exposed { folder: Dir, name: OsString },
}

impl ReportFile {
    /// Opens the place before the run, so that a bad one stops it. Without a plan nothing says
    /// which links to trust, so there is a report only if the path holds none.
    pub fn open(asked: &Path, plan: Option<&Plan>) -> Result<Option<Self>, Failure> {
        let (resolved, is_exposed) = match plan {
            Some(plan) => plan.locate_output(asked)?,
            None if asked.ancestors().any(Path::is_symlink) => return Ok(None),
            None => (asked.to_owned(), false),
        };
        let open = || match (resolved.parent(), resolved.file_name()) {
            (Some(folder), Some(name)) if is_exposed => {
                if resolved.is_dir() {
                    return Err(io::ErrorKind::IsADirectory.into());
                }
                let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
                Ok(Place::Exposed {
                    folder,
                    name: name.to_owned(),
                })
            }
            // `/dev/stdout` and its kin work only by their own names.
            _ if asked.starts_with("/dev") => {
                File::options().append(true).open(asked).map(Place::Safe)
            }
            _ => File::create(&resolved).map(Place::Safe),
        };
        let path = asked.to_owned();
        match open() {
            Ok(place) => Ok(Some(Self { path, place })),
            Err(source) => Err(Failure::Report { path, source }),
        }
    }

    pub fn write(self, report: &Report) -> Result<(), Failure> {
        let write = || -> io::Result<()> {
            let mut file = match self.place {
                Place::Safe(file) => file,
                Place::Exposed { folder, name } => {
                    let _absent = folder.remove_file(&name);
                    folder
                        .open_with(&name, OpenOptions::new().write(true).create_new(true))?
                        .into_std()
                }
            };
            file.write_all((serde_json::to_string_pretty(report)? + "\n").as_bytes())
        };
        write().map_err(|source| Failure::Report {
            path: self.path,
            source,
        })
    }
}
