//! What the tests need that has no safe form.

#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

/// Closes a standard stream.
pub fn close(stream: RawFd) {
    assert!((0..=2).contains(&stream));
    // SAFETY: no value owns a standard stream, and this process runs only the one test.
    drop(unsafe { OwnedFd::from_raw_fd(stream) });
}
