//! The shared libraries that a new copy of this program needs; see ld.so(8).
//!
//! The copy is not confined, so it must load nothing that a command has planted. What it may load
//! is therefore noted when this code is loaded, before the program changes its directory or its
//! variables.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

use penfold_policy::FileId;
use rustix::process::{getegid, geteuid, getgid, getuid};

use crate::files::identity;
use crate::sys::constructor::{self, before_main};

struct Libraries {
    folders: Vec<PathBuf>,
    /// The shared object that holds this code, if any, and what its file was.
    own: Option<(PathBuf, Option<FileId>)>,
}

static AT_LOAD: OnceLock<Libraries> = OnceLock::new();

before_main!(CONSTRUCTOR, take_note);

extern "C" fn take_note() {
    AT_LOAD.get_or_init(Libraries::now);
}

impl Libraries {
    fn now() -> Self {
        let own = constructor::shared_object().map(|name| match fs::canonicalize(&name) {
            Ok(path) => (path.clone(), identify(&path)),
            Err(_) => (name, None),
        });
        Self {
            folders: folders_in_use(),
            own,
        }
    }
}

/// Tells the copy where its libraries are. The loader skips a preload that it cannot use, and the
/// program's `main` would then run a second time, so each cause of that is an error here.
pub fn pass_to(copy: &mut Command) -> io::Result<()> {
    std::hint::black_box(&CONSTRUCTOR);
    let libraries = AT_LOAD.get_or_init(Libraries::now);
    if !libraries.folders.is_empty() {
        let list = env::join_paths(&libraries.folders).map_err(io::Error::other)?;
        copy.env("LD_LIBRARY_PATH", list);
    }
    copy.current_dir("/");
    let Some((path, id)) = &libraries.own else {
        return Ok(());
    };
    let refuse = |why| Err(io::Error::other(format!("{} {why}", path.display())));
    let (folder, name) = path.parent().zip(path.file_name()).unzip();
    let name = Path::new(".").join(name.unwrap_or_default());
    if id.is_none() || identify(path) != *id {
        return refuse(
            "can no longer be read as it was loaded; keep it in place, and restart the program",
        );
    } else if (name.as_os_str().as_bytes().iter()).any(|byte| b" :$".contains(byte)) {
        return refuse("cannot be preloaded; give it a name with no space, colon or dollar sign");
    }
    refuse_if_privileged()?;
    // Nothing escapes those characters in the list, and the folder's path may have them.
    copy.current_dir(folder.unwrap_or(path))
        .env("LD_PRELOAD", name);
    Ok(())
}

/// A copy that gains privilege as it starts does not obey whoever started it.
pub fn refuse_if_privileged() -> io::Result<()> {
    match constructor::is_privileged() || (getuid(), getgid()) != (geteuid(), getegid()) {
        true => Err(io::Error::other(
            "it is set-user-ID, set-group-ID or has file capabilities; run the `penfold` executable from it instead",
        )),
        false => Ok(()),
    }
}

fn identify(file: &Path) -> Option<FileId> {
    Some(identity(&rustix::fs::fstat(File::open(file).ok()?).ok()?))
}

/// The folders of `LD_LIBRARY_PATH` that a library has come from. Others are often in the workspace:
/// an empty entry means the current directory, and `cargo run` adds `target`.
fn folders_in_use() -> Vec<PathBuf> {
    let Some(list) = env::var_os("LD_LIBRARY_PATH") else {
        return Vec::new();
    };
    let absolute = |path: &Path| path::absolute(Path::new(".").join(path)).ok();
    let objects = constructor::loaded_objects().into_iter();
    // The vDSO has a name that leads nowhere.
    let files = objects.filter(|name| name.is_absolute() || name.is_file());
    let used = Vec::from_iter(files.filter_map(|file| absolute(file.parent()?)));
    let folders = env::split_paths(&list).filter_map(|folder| absolute(&folder));
    folders.filter(|folder| used.contains(folder)).collect()
}
