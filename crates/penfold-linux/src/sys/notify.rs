//! Installing a seccomp filter, and answering its notifications; see seccomp_unotify(2).

use std::ffi::{c_long, c_ulong};
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};

use super::checked;

fn install(program: &[libc::sock_filter], flags: c_ulong) -> Result<c_long> {
    let program = libc::sock_fprog {
        len: u16::try_from(program.len()).map_err(|_| Errno::INVAL)?,
        filter: program.as_ptr().cast_mut(),
    };
    // Older kernels would otherwise switch off speculative stores, and slow the command down.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads the program, whose length is stated.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })
}

pub fn install_filter(program: &[libc::sock_filter]) -> Result<()> {
    install(program, 0).map(drop)
}

/// Installs a filter, and returns its listener. Fails with `EBUSY` if this process has one.
pub fn install_filter_with_listener(program: &[libc::sock_filter]) -> Result<OwnedFd> {
    let listen = |more| install(program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | more);
    let listener = match listen(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        // Before Linux 5.19.
        Err(Errno::INVAL) => listen(0),
        other => other,
    }?;
    let listener = RawFd::try_from(listener).map_err(|_| Errno::BADF)?;
    // SAFETY: with that flag the call returns a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

/// Asks the kernel to switch straight to the listener and back. Before Linux 6.6 it cannot.
pub fn prefer_direct_wake_up(listener: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: usize = 1;
    let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), request, SYNC_WAKE_UP) };
}

pub fn receive(listener: BorrowedFd<'_>) -> Result<libc::seccomp_notif> {
    // SAFETY: the structure holds only integers, and the kernel requires it to be zeroed.
    let mut notification: libc::seccomp_notif = unsafe { zeroed() };
    let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
    // SAFETY: the request's number encodes the size of this structure.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut notification) })?;
    Ok(notification)
}

/// Whether a call still waits for its answer.
pub fn is_waiting(listener: BorrowedFd<'_>, id: u64) -> bool {
    let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
    // SAFETY: the request reads one `u64`.
    unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const id) == 0 }
}

/// Fails if the call no longer waits.
pub fn respond(listener: BorrowedFd<'_>, response: &libc::seccomp_notif_resp) -> Result<()> {
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: the request's number encodes the size of this structure, which the kernel only reads.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_ref(response)) })
        .map(drop)
}

/// Gives the caller of a waiting call a copy of a descriptor, and returns its number there.
pub fn add_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    source: BorrowedFd<'_>,
    flags: u32,
) -> Result<i64> {
    let addition = libc::seccomp_notif_addfd {
        id,
        flags: 0,
        srcfd: source.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: flags,
    };
    let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
    // SAFETY: the request's number encodes the size of this structure, which the kernel only reads.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const addition) })
        .map(i64::from)
}
