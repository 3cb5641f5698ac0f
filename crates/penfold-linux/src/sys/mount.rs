//! mount_setattr(2).

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;
use rustix::mount::MountAttrFlags;

use super::checked;

/// Sets attributes on a mount and all below it, and stops mounts propagating to or from them.
pub fn restrict_tree(mount: BorrowedFd<'_>, set: MountAttrFlags) -> Result<()> {
    restrict(mount, set, libc::AT_RECURSIVE)
}

/// The same for one mount alone.
pub fn restrict_one(mount: BorrowedFd<'_>, set: MountAttrFlags) -> Result<()> {
    restrict(mount, set, 0)
}

fn restrict(mount: BorrowedFd<'_>, set: MountAttrFlags, flags: libc::c_int) -> Result<()> {
    let attributes = libc::mount_attr {
        attr_set: set.bits().into(),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    // SAFETY: the path is a C string, and the size is that of the attributes, which are only read.
    let returned = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    checked(returned).map(drop)
}
