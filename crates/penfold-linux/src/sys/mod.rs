//! The system calls that rustix and nix do not offer safely. This crate's only unsafe code is here.

#![allow(unsafe_code)]

pub mod constructor;
pub mod landlock;
pub mod mount;
pub mod notify;
pub mod process;
pub mod signal;
pub mod trace;

use rustix::io::{Errno, Result};

/// The result of a C function that returns -1 and sets `errno`.
fn checked<T: PartialEq + From<i8>>(returned: T) -> Result<T> {
    match returned == T::from(-1) {
        true => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        false => Ok(returned),
    }
}
