//! Finding the host's Unix sockets, which mounts must cover where Landlock cannot close them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use penfold_policy::{Access, Object, Policy, locate};

use crate::mount_table::{self, Mount};

/// How far a folder is listed, so that a huge one does not slow every start.
const MOST_ENTRIES: usize = 10_000;
/// A look at any other file system may wait for a server.
const LOCAL_FILE_SYSTEMS: &str = "bcachefs btrfs ext3 ext4 f2fs overlay tmpfs xfs zfs";

/// The sockets and runtime folders, under every path that leads to them.
pub fn find(policy: &Policy, mounts: &[Mount]) -> Vec<(PathBuf, Object)> {
    let runtime = policy.environment.get("XDG_RUNTIME_DIR").map(PathBuf::from);
    let runtime_folders = ["/run/user", "/run/dbus"].map(PathBuf::from).into_iter();
    let runtime_folders = runtime_folders.chain(runtime.filter(|path| path.is_absolute()));
    let candidates: BTreeSet<PathBuf> = (in_this_network(policy).into_iter())
        .chain(in_run())
        .chain(mounted_in(policy, mounts))
        .chain(runtime_folders)
        .collect();

    let mut all = Vec::new();
    let located = candidates.iter().filter_map(|path| locate(path).ok());
    for found in located.filter(|found| found.object != Object::Absent) {
        let aliases = mount_table::aliases(mounts, &found.path).into_iter();
        let aliases = aliases.filter(|alias| identity(alias) == identity(&found.path));
        all.extend(aliases.map(|alias| (alias, found.object)));
        all.push((found.path, found.object));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.dedup();
    all
}

/// The kernel lists the name that each was bound to, whatever became of it; see proc_net(5).
fn in_this_network(policy: &Policy) -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let lines = table.split(|byte| *byte == b'\n').skip(1);
    let (mut sockets, mut folders) = (Vec::new(), BTreeSet::new());
    for name in lines.filter_map(bound_name).collect::<BTreeSet<_>>() {
        // The folder of a relative name is not listed. The workspace is the likeliest.
        let path = policy.workspace.join(name);
        match path.metadata() {
            Ok(found) if found.file_type().is_socket() && found.nlink() == 1 => sockets.push(path),
            // ssh binds a temporary name beside the real one, and then links it into place.
            _ if name.is_absolute() => folders.extend(name.parent()),
            _ => {}
        }
    }
    sockets.extend(folders.into_iter().flat_map(sockets_in));
    sockets
}

/// What follows the seventh column, unless it is an abstract name.
fn bound_name(line: &[u8]) -> Option<&Path> {
    let mut rest = line;
    for _ in 0..7 {
        rest = rest.trim_ascii_start();
        rest = &rest[rest.iter().position(|byte| *byte == b' ')? + 1..];
    }
    (!rest.starts_with(b"@")).then(|| Path::new(OsStr::from_bytes(rest)))
}

/// Services in other network namespaces are not in the kernel's list, but most listen here.
fn in_run() -> impl Iterator<Item = PathBuf> {
    let is_folder = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    let run = Path::new("/run");
    let below = entries(run).filter(is_folder);
    sockets_in(run).chain(below.flat_map(|folder| sockets_in(&folder.path())))
}

/// A container is given a socket by a bind mount of it, or of its folder. In a writable folder a
/// socket may be a dead one, which the command's own server must be able to remove.
fn mounted_in(policy: &Policy, mounts: &[Mount]) -> Vec<PathBuf> {
    let is_local = |mount: &&Mount| {
        (LOCAL_FILE_SYSTEMS.split(' ')).any(|name| name.as_bytes() == mount.file_system)
    };
    let bind_mounts = mounts.iter().filter(|mount| mount.root != Path::new("/"));
    let mut sockets = Vec::new();
    for Mount { point, .. } in bind_mounts.filter(is_local) {
        if is_socket(point) {
            sockets.push(point.clone());
        } else if policy.access(point) == Access::Read {
            sockets.extend(sockets_in(point));
        }
    }
    sockets
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.take(MOST_ENTRIES)
}

fn sockets_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_socket = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_socket());
    entries(folder).filter(is_socket).map(|entry| entry.path())
}

fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.file_type().is_socket())
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let found = path.symlink_metadata().ok()?;
    Some((found.dev(), found.ino()))
}
