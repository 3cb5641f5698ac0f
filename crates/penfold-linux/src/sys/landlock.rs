//! The one Landlock call that the `landlock` crate keeps to itself.

use super::checked;

/// The kernel's Landlock version, or 0 if it has none; see landlock_create_ruleset(2).
pub fn abi() -> u32 {
    const VERSION: usize = 1;
    // SAFETY: with this flag the call reads no attributes and makes no descriptor.
    let returned =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    checked(returned).map_or(0, |version| u32::try_from(version).unwrap_or(0))
}
