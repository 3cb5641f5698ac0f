//! The system calls that rustix does not offer safely. This crate's only unsafe code is here.
//!
//! Nothing here allocates, so all of it may run between `fork` and `exec`.

#![allow(unsafe_code)]

pub mod landlock;
pub mod misc;
pub mod notify;
pub mod process;
pub mod signal;

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};

/// Turns C's "-1 and errno" into a result.
fn checked<T: Into<i64>>(returned: T) -> Result<i64> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::INVAL)),
        value => Ok(value),
    }
}

/// # Safety
/// `returned` must come straight from a call that returns a new descriptor or -1.
unsafe fn new_descriptor<T: Into<i64>>(returned: T) -> Result<OwnedFd> {
    let number = RawFd::try_from(checked(returned)?).map_err(|_| Errno::BADF)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}
