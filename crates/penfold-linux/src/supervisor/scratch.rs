//! The run's scratch file system: its `/dev`, the masks and the overlays.
//!
//! It is mounted in the host's tree, over `/proc`, a folder that is sure to exist and that the
//! supervisor has finished with. The view shows only single parts of it.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::{self, Result};
use rustix::mount::{self, MountFlags, OpenTreeFlags};

use super::mounts::{PLAIN, attach};
use crate::placeholder::{self, open_exactly};

pub const SCRATCH: &CStr = c"/proc";

/// Something to make in the scratch file system.
pub enum Node<Text> {
    Folder(u32),
    File(u32, &'static str),
    Link(Text),
}

const FIXED: [(&CStr, Node<&CStr>); 13] = [
    (c"dev", Node::Folder(0o755)),
    (c"dev/pts", Node::Folder(0o755)),
    (c"dev/shm", Node::Folder(0o1777)),
    (c"dev/ptmx", Node::Link(c"pts/ptmx")),
    (c"dev/fd", Node::Link(c"/proc/self/fd")),
    (c"dev/stdin", Node::Link(c"/proc/self/fd/0")),
    (c"dev/stdout", Node::Link(c"/proc/self/fd/1")),
    (c"dev/stderr", Node::Link(c"/proc/self/fd/2")),
    (c"mask", Node::Folder(0)),
    (c"mask-file", Node::File(0, "")),
    // Nothing can be made at its target.
    (c"mask-link", Node::Link(c"/proc/hidden-by-penfold")),
    (c"ignored", Node::Folder(0o755)),
    (c"ignored/.gitignore", Node::File(0o644, "*\n")),
];

pub struct Scratch(pub OwnedFd);

impl Scratch {
    pub fn mount() -> Result<Self> {
        mount::mount(c"tmpfs", SCRATCH, c"tmpfs", PLAIN, c"mode=700")?;
        let scratch = Self(open_exactly(CWD, SCRATCH, OFlags::PATH)?);
        FIXED
            .iter()
            .try_for_each(|(name, node)| scratch.make(name, node))?;
        Ok(scratch)
    }

    pub fn make(&self, name: &CStr, node: &Node<impl AsRef<CStr>>) -> Result<()> {
        match *node {
            Node::Folder(mode) => fs::mkdirat(&self.0, name, Mode::from_raw_mode(mode)),
            Node::Link(ref target) => fs::symlinkat(target.as_ref(), &self.0, name),
            Node::File(mode, "") => fs::mknodat(
                &self.0,
                name,
                FileType::RegularFile,
                Mode::from_raw_mode(mode),
                0,
            ),
            Node::File(mode, contents) => {
                let file = fs::openat(
                    &self.0,
                    name,
                    OFlags::CREATE | OFlags::WRONLY,
                    Mode::from_raw_mode(mode),
                )?;
                io::write(&file, contents.as_bytes())?;
                // With a new time in each run, `make` would never find its work done.
                fs::futimens(file, &placeholder::MARK_TIMES)
            }
        }
    }

    /// Makes this mount read-only, and so each later copy of a part of it.
    pub fn seal(&self) -> Result<()> {
        mount::mount_remount(SCRATCH, MountFlags::BIND | MountFlags::RDONLY | PLAIN, c"")
    }

    /// Puts a mask on top of an object, after [`Self::seal`].
    pub fn cover(&self, target: BorrowedFd<'_>, mask: &CStr) -> Result<()> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
        attach(mount::open_tree(&self.0, mask, flags)?.as_fd(), target)
    }

    pub fn open(&self, name: &CStr) -> Result<OwnedFd> {
        open_exactly(self.0.as_fd(), name, OFlags::PATH)
    }
}
