//! The run's scratch file system: its `/dev`, the masks and the overlays.
//!
//! It is mounted on `/`, beneath the view. A look-up starts at a process's root and not at a mount on
//! top of that, so only its descriptor leads here. The view shows single parts of it.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, OpenTreeFlags};
use rustix::process;

use crate::files::open_exactly_at;
use crate::protocol::{Node, Overlay};
use crate::sys;

pub const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

pub struct Scratch(OwnedFd);

impl Scratch {
    /// Makes the file system, which is yet to be attached.
    pub fn new() -> Result<Self> {
        let context = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_set_string(&context, "mode", "700")?;
        mount::fsconfig_create(&context)?;
        mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, WRITABLE).map(Self)
    }

    pub fn make(&self, name: &Path, node: &Node) -> Result<()> {
        match node {
            Node::Folder { mode } => fs::mkdirat(self, name, Mode::from_raw_mode(*mode)),
            Node::Closed => fs::mknodat(self, name, FileType::RegularFile, Mode::empty(), 0),
            Node::File(contents) => {
                let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
                let file = fs::openat(self, name, flags, Mode::RUSR)?;
                let written = rustix::io::write(file, contents)?;
                (written == contents.len())
                    .then_some(())
                    .ok_or(Errno::NOSPC)
            }
            Node::Link(target) => fs::symlinkat(&**target, self, name),
        }
    }

    pub fn make_folder(&self, name: &str) -> Result<OwnedFd> {
        self.make(name.as_ref(), &Node::Folder { mode: 0o700 })?;
        self.open(name.as_ref())
    }

    /// Where one of the view's overlays is mounted.
    pub fn overlay_folder(index: usize) -> PathBuf {
        format!("overlay{index}").into()
    }

    /// The options name each layer by a link, so that no character of a path can be read as syntax.
    /// This changes the current directory.
    pub fn mount_overlay(&self, index: usize, overlay: &Overlay) -> io::Result<()> {
        process::fchdir(self)?;
        let link = |role: &str, target: &Path| {
            let name = format!("{role}-of-{index}");
            fs::symlinkat(target, self, &name).map(|()| name)
        };
        let mount_at = |place: &Path, options: String| -> io::Result<()> {
            self.make(place, &Node::Folder { mode: 0o700 })?;
            let (flags, options) = (
                MountFlags::NOSUID | MountFlags::NODEV,
                CString::new(options)?,
            );
            Ok(mount::mount("overlay", place, "overlay", flags, &*options)?)
        };
        let mut lower = Vec::new();
        for (depth, layer) in overlay.lower.iter().enumerate() {
            let mut name = link(&format!("lower{depth}"), layer)?;
            // One lower layer may not lie inside another, unless an overlay of its own disguises that.
            if (overlay.lower.iter()).any(|other| other != layer && other.starts_with(&**layer)) {
                self.make_folder(&format!("{name}-empty"))?;
                let options = format!("lowerdir={name}:{name}-empty,userxattr");
                name += "-disguised";
                mount_at(name.as_ref(), options)?;
            }
            lower.push(name);
        }
        let (upper, work) = (link("upper", &overlay.upper)?, link("work", &overlay.work)?);
        let (lower, volatile) = (lower.join(":"), overlay.is_volatile.then_some(",volatile"));
        let volatile = volatile.unwrap_or_default();
        let options =
            format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr{volatile}");
        mount_at(&Self::overlay_folder(index), options)
    }

    /// Makes this mount read-only, and so each later copy of a part of it.
    pub fn seal(&self) -> Result<()> {
        sys::mount::restrict_one(self.as_fd(), READ_ONLY)
    }

    /// A new mount of one node, even a link.
    pub fn copy_of(&self, name: &Path) -> Result<OwnedFd> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
        mount::open_tree(self, name, flags)
    }

    pub fn open(&self, name: &Path) -> Result<OwnedFd> {
        open_exactly_at(self.as_fd(), name, OFlags::PATH)
    }
}

impl AsFd for Scratch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
