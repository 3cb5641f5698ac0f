//! The system calls that rustix does not offer safely. This crate's only unsafe code is here.
//!
//! The supervisor shares the launcher's memory but is no thread of it, so it must not allocate,
//! lock, or touch thread-local storage such as the C library's `errno`. These calls do none of that.

#![allow(unsafe_code)]

pub mod handoff;
pub mod landlock;
pub mod misc;
pub mod notify;
pub mod process;
pub mod signal;
pub mod trace;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};

/// Makes a system call.
///
/// # Safety
/// The arguments must be valid for that call.
unsafe fn call<const N: usize>(number: i64, given: [usize; N]) -> Result<usize> {
    let [a, b, c, d, e, f] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller vouches for the arguments.
    let returned = unsafe { syscalls::raw::syscall6(word(number), a, b, c, d, e, f) };
    match i32::try_from(returned.cast_signed()) {
        Ok(negated @ -4095..0) => Err(Errno::from_raw_os_error(-negated)),
        _ => Ok(returned),
    }
}

/// Makes a system call that returns a new descriptor.
///
/// # Safety
/// As for [`call`], and the call must be of that kind.
unsafe fn call_for_descriptor<const N: usize>(number: i64, given: [usize; N]) -> Result<OwnedFd> {
    // SAFETY: the caller vouches for the arguments.
    let returned = unsafe { call(number, given) }?;
    let descriptor = RawFd::try_from(returned).map_err(|_| Errno::BADF)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// An integer as a register holds it.
fn word(value: impl Into<i128>) -> usize {
    value.into() as usize
}

fn address<T: ?Sized>(pointer: *const T) -> usize {
    pointer.cast::<u8>().expose_provenance()
}

fn number(descriptor: impl AsFd) -> usize {
    word(descriptor.as_fd().as_raw_fd())
}

/// A descriptor of the launcher's, as a process that it is about to start will inherit it.
#[derive(Clone, Copy, Debug)]
pub struct Inherited(RawFd);

impl Inherited {
    /// The owner must stay open until the process has started. After that only that process may
    /// use this.
    pub fn from_open(owner: impl AsFd) -> Self {
        Self(owner.as_fd().as_raw_fd())
    }
}

impl AsFd for Inherited {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: either the owner is still open, or this process has a copy that nothing closes.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}
