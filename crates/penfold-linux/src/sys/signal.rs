//! The signal calls that nix offers only as unsafe, or only for the standard signals.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::sys::signal::{SigHandler, Signal};
use rustix::io::Result;

use super::checked;

/// Missing from the libc crate; the same on x86-64 and AArch64.
const F_SETSIG: c_int = 10;

/// Ignores a signal or restores its default, and returns whether it was ignored before.
pub fn set_ignored(signal: Signal, is_ignored: bool) -> bool {
    let action = match is_ignored {
        true => SigHandler::SigIgn,
        false => SigHandler::SigDfl,
    };
    // SAFETY: neither action runs code, and the earlier one is only compared.
    let before = unsafe { nix::sys::signal::signal(signal, action) };
    matches!(before, Ok(SigHandler::SigIgn))
}

/// kill(2), which takes any signal, and a negative number for a group.
pub fn send(target: i32, signal: c_int) -> Result<()> {
    // SAFETY: the call touches no memory.
    checked(unsafe { libc::kill(target, signal) }).map(drop)
}

fn control(descriptor: BorrowedFd<'_>, command: c_int, value: c_int) -> Result<()> {
    // SAFETY: every command that this file gives takes an integer.
    checked(unsafe { libc::fcntl(descriptor.as_raw_fd(), command, value) }).map(drop)
}

/// Has the kernel send this process `SIGCONT` whenever the socket becomes readable, or no longer.
/// See `F_SETSIG` in fcntl(2).
pub fn continue_on_input(socket: BorrowedFd<'_>, is_on: bool) -> Result<()> {
    control(socket, libc::F_SETOWN, std::process::id().cast_signed())?;
    control(socket, F_SETSIG, libc::SIGCONT)?;
    control(socket, libc::F_SETFL, if is_on { libc::O_ASYNC } else { 0 })
}

/// Has the kernel send one `SIGIO` when a name is next made, removed or renamed in a folder.
///
/// This is dnotify; see `F_NOTIFY` in fcntl(2). Closing an inotify descriptor takes milliseconds,
/// and a user has only 128.
pub fn notify_on_change(folder: BorrowedFd<'_>) -> Result<()> {
    const CREATE_DELETE_RENAME: c_int = 0x4 | 0x8 | 0x10;
    control(folder, libc::F_NOTIFY, CREATE_DELETE_RENAME)
}
