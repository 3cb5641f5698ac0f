//! The Landlock calls of the supervisor and the command, which may not use the `landlock` crate's.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use landlock::{AccessFs, BitFlags};
use rustix::io::Result;

use super::{address, call, number};

/// The kernel's Landlock version, or 0 if it has none.
pub fn abi() -> u32 {
    const VERSION: usize = 1;
    // SAFETY: with this flag the call takes no attributes and makes no descriptor.
    let returned = unsafe { call(libc::SYS_landlock_create_ruleset, [0, 0, VERSION]) };
    returned.map_or(0, |version| u32::try_from(version).unwrap_or(0))
}

/// Allows access to a file, or to all below a folder.
pub fn allow(ruleset: impl AsFd, object: BorrowedFd<'_>, access: BitFlags<AccessFs>) -> Result<()> {
    const PATH_BENEATH: usize = 1;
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
    unsafe {
        call(
            libc::SYS_landlock_add_rule,
            [number(ruleset), PATH_BENEATH, address(&rule)],
        )
    }
    .map(drop)
}

pub fn restrict_self(ruleset: impl AsFd) -> Result<()> {
    // SAFETY: the call touches no memory.
    unsafe { call(libc::SYS_landlock_restrict_self, [number(ruleset)]) }.map(drop)
}
