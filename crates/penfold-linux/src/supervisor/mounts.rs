//! Building the command's view of the file system.
//!
//! The view is a copy of the host's tree, mounted over `/`. Only the command enters it. For the
//! supervisor an absolute path still means the host's object, and a relative one the view's.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use penfold_policy::FileId;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat, StatxAttributes, StatxFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags};
use rustix::process;

use super::blueprint::{Basis, Mounts, Operation, Ruleset};
use super::proc::Proc;
use super::scratch::{Node, Scratch};
use super::{Failure, Step};
use crate::placeholder::open_exactly;
use crate::sys;

/// Each device of the host that is shown. Its mount is read-only, which stops `chmod` but not I/O.
const DEVICES: [&CStr; 6] = [
    c"/dev/null",
    c"/dev/zero",
    c"/dev/full",
    c"/dev/random",
    c"/dev/urandom",
    c"/dev/tty",
];

const DEVICE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = WRITABLE.union(DEVICE);
pub const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Makes the view, and returns its root.
pub fn copy_tree() -> Result<OwnedFd> {
    let root = open(c"/")?;
    // What the host mounts later must reach neither the view nor the sources of its mounts.
    sys::misc::restrict_mounts(root.as_fd(), c"", MountAttrFlags::empty())?;
    bind(root.as_fd(), root.as_fd(), READ_ONLY)
}

/// Opens an object itself, even a link, through no link.
pub fn open(path: &CStr) -> Result<OwnedFd> {
    open_exactly(CWD, path, OFlags::PATH)
}

/// The path of the view's object.
pub fn in_view(absolute: &CStr) -> &CStr {
    &absolute[1..]
}

pub fn is_mount_point(path: &CStr) -> Result<bool> {
    let found = fs::statx(
        CWD,
        path,
        AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT,
        StatxFlags::empty(),
    )?;
    Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

pub fn file_type(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

pub fn bind(
    source: BorrowedFd<'_>,
    target: BorrowedFd<'_>,
    attributes: MountAttrFlags,
) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(source, c"", flags)?;
    sys::misc::restrict_mounts(tree.as_fd(), c"", attributes)?;
    attach(tree.as_fd(), target)?;
    Ok(tree)
}

/// Puts a mount, with all below it, on top of an object.
pub fn attach(tree: BorrowedFd<'_>, target: BorrowedFd<'_>) -> Result<()> {
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, c"", target, c"", by_descriptor)
}

pub fn bind_read_only(source: BorrowedFd<'_>, target: BorrowedFd<'_>) -> Result<()> {
    bind(source, target, READ_ONLY).map(drop)
}

/// A folder that is a mount point anywhere in the namespace cannot be renamed. This mount is in the
/// host's tree, so the view has no boundary there at which a rename would fail with `EXDEV`.
pub fn pin(folder: &CStr) -> Result<()> {
    let folder = open(folder)?;
    bind(folder.as_fd(), folder.as_fd(), MountAttrFlags::empty()).map(drop)
}

pub struct Mounter<'a> {
    pub view: BorrowedFd<'a>,
    pub proc: Proc,
    ruleset: Option<&'a Ruleset>,
    pub scratch: Scratch,
}

impl<'a> Mounter<'a> {
    /// Makes the mounts that every policy has, and leaves the view as the current directory.
    pub fn begin(basis: &'a Basis, view: BorrowedFd<'a>) -> std::result::Result<Self, Failure> {
        let callers_mask = process::umask(Mode::empty());
        let scratch = Scratch::mount().map_err(Step::Scratch.failed())?;
        let proc = process::fchdir(view)
            .and_then(|()| Proc::mount(basis.identity.is_root))
            .map_err(Step::Proc.failed())?;
        let mounter = Self {
            view,
            ruleset: basis.ruleset.as_ref(),
            scratch,
            proc,
        };
        mounter
            .allow_writing_files(mounter.proc.as_fd())
            .map_err(Step::Landlock.failed())?;
        mounter
            .dev(basis.console.as_deref())
            .map_err(Step::Scratch.failed())?;
        // The command's process is yet to inherit it.
        process::umask(callers_mask);
        Ok(mounter)
    }

    /// Adds one policy's masks and overlays to the scratch file system.
    pub fn fill_scratch(&self, plan: &Mounts) -> std::result::Result<(), Failure> {
        let made = plan
            .nodes
            .iter()
            .try_for_each(|(name, node)| self.scratch.make(name, node));
        made.and_then(|()| self.scratch.seal())
            .and_then(|()| process::fchdir(&self.scratch.0))
            .map_err(Step::Scratch.failed())?;
        let mounted = plan.overlays.iter().try_for_each(|(place, options)| {
            mount::mount(
                c"overlay",
                place.as_c_str(),
                c"overlay",
                PLAIN,
                options.as_c_str(),
            )
        });
        process::fchdir(self.view).map_err(Step::Tree.failed())?;
        mounted.map_err(Step::Overlay.failed())
    }

    fn dev(&self, console: Option<&CStr>) -> Result<()> {
        let dev = bind(
            self.scratch.open(c"dev")?.as_fd(),
            open(c"dev")?.as_fd(),
            WRITABLE,
        )?;
        let console = console.map(|terminal| (terminal, c"dev/console"));
        for (source, target) in DEVICES
            .map(|device| (device, in_view(device)))
            .into_iter()
            .chain(console)
        {
            // No run can change either path, so neither needs to be opened first.
            self.scratch.make(target, &Node::<&CStr>::File(0, ""))?;
            match mount::mount_bind(source, target) {
                Err(Errno::NOENT) => fs::unlink(target)?,
                bound => bound.and_then(|()| sys::misc::restrict_mounts(CWD, target, DEVICE))?,
            }
        }
        let options = c"newinstance,ptmxmode=0666,mode=620";
        mount::mount(
            c"devpts",
            c"dev/pts",
            c"devpts",
            MountFlags::NOSUID | MountFlags::NOEXEC,
            options,
        )?;
        self.allow_writing_files(dev.as_fd())?;
        self.allow_writing_in(open(c"dev/shm")?.as_fd())
    }

    pub fn show(&self, operation: &Operation) -> Result<()> {
        match open(&operation.path) {
            Err(Errno::NOENT | Errno::ACCESS) => Ok(()),
            source => {
                let source = source?;
                bind_read_only(
                    source.as_fd(),
                    mount_point(operation, &fs::fstat(&source)?)?.as_fd(),
                )
            }
        }
    }

    /// Fails with `ESTALE` if the source is not the object that was surveyed.
    pub fn write(&self, operation: &Operation, source: &CStr, id: Option<FileId>) -> Result<()> {
        let source = open(source)?;
        let found = fs::fstat(&source)?;
        let actual = FileId {
            volume: found.st_dev,
            index: found.st_ino,
        };
        if file_type(&found) == FileType::Symlink || id.is_some_and(|id| id != actual) {
            return Err(Errno::STALE);
        }
        bind(
            source.as_fd(),
            mount_point(operation, &found)?.as_fd(),
            WRITABLE,
        )?;
        match file_type(&found) {
            FileType::Directory => self.allow_writing_in(source.as_fd()),
            _ => self.allow_writing_files(source.as_fd()),
        }
    }

    fn allow_writing_in(&self, folder: BorrowedFd<'_>) -> Result<()> {
        self.ruleset.map_or(Ok(()), |rules| {
            sys::landlock::allow(rules.descriptor, folder, rules.in_folders)
        })
    }

    fn allow_writing_files(&self, object: BorrowedFd<'_>) -> Result<()> {
        self.ruleset.map_or(Ok(()), |rules| {
            sys::landlock::allow(rules.descriptor, object, rules.on_files)
        })
    }
}

/// An earlier run may have left anything under this name in the temp folder.
fn mount_point(operation: &Operation, source: &Stat) -> Result<OwnedFd> {
    let path = in_view(&operation.path);
    if operation.needs_mount_point {
        let wanted = if file_type(source) == FileType::Directory {
            FileType::Directory
        } else {
            FileType::RegularFile
        };
        let _removed_by_another_run = match fs::lstat(path).map(|found| file_type(&found)) {
            Ok(FileType::Directory) if wanted != FileType::Directory => fs::rmdir(path),
            Ok(kind) if kind != wanted => fs::unlink(path),
            _ => Ok(()),
        };
        let _there_already = match wanted {
            FileType::Directory => fs::mkdir(path, Mode::RWXU),
            _ => fs::mknodat(CWD, path, wanted, Mode::RUSR, 0),
        };
    }
    open(path)
}
