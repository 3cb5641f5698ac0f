//! The entry point with glibc, in place of Rust's own. That one parses `/proc/self/maps` to find the
//! stack, which slows a start by 4%. The two other things that it does are done here.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags, open};

// SAFETY: the crate is `no_main`, so nothing else has this name, and C calls it with this signature.
#[unsafe(no_mangle)]
extern "C" fn main(_count: c_int, _arguments: *const *const u8) -> c_int {
    // SAFETY: no handler is installed, and no other thread exists.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // A file that is opened later must not become a standard stream that the caller has closed.
    while let Ok(null) = open("/dev/null", OFlags::RDWR, Mode::empty())
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        std::mem::forget(null);
    }
    crate::main();
    0
}
