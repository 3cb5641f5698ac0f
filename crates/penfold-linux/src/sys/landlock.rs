//! The Landlock calls that a fork makes, where the `landlock` crate might allocate.

use std::os::fd::{AsRawFd, BorrowedFd};

use landlock::{AccessFs, BitFlags};
use rustix::io::Result;

use super::checked;

/// The kernel's Landlock version, or 0 if it has none.
pub fn abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no attributes and makes no descriptor.
    let returned =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    u32::try_from(returned).unwrap_or(0)
}

/// Allows access to a file, or to all below a folder.
pub fn allow(
    ruleset: BorrowedFd<'_>,
    object: BorrowedFd<'_>,
    access: BitFlags<AccessFs>,
) -> Result<()> {
    const PATH_BENEATH: u32 = 1;
    #[repr(C, packed)]
    struct PathBeneath {
        allowed_access: u64,
        parent_fd: i32,
    }
    let rule = PathBeneath {
        allowed_access: access.bits(),
        parent_fd: object.as_raw_fd(),
    };
    // SAFETY: the rule has the layout of `landlock_path_beneath_attr` and outlives the call.
    checked(unsafe {
        libc::syscall(
            libc::SYS_landlock_add_rule,
            ruleset.as_raw_fd(),
            PATH_BENEATH,
            &raw const rule,
            0,
        )
    })
    .map(drop)
}

pub fn restrict_self(ruleset: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: the call touches no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}
