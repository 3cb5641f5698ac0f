//! Installing a seccomp filter, and answering its notifications.

use std::mem::zeroed;
use std::os::fd::{BorrowedFd, OwnedFd};

use libc::{
    SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
    SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
};
use rustix::io::{Errno, Result};

use super::{address, call, call_for_descriptor, number, word};

/// Installs a filter, and returns its listener if one is asked for.
pub fn install_filter(
    program: &[libc::sock_filter],
    with_listener: bool,
) -> Result<Option<OwnedFd>> {
    let program = libc::sock_fprog {
        len: u16::try_from(program.len()).map_err(|_| Errno::INVAL)?,
        filter: program.as_ptr().cast_mut(),
    };
    // Older kernels would otherwise switch off speculative stores, and slow the command down.
    let with = |flags| {
        [
            word(libc::SECCOMP_SET_MODE_FILTER),
            word(flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW),
            address(&program),
        ]
    };
    if !with_listener {
        // SAFETY: the kernel only reads the program, whose length is stated.
        return unsafe { call(libc::SYS_seccomp, with(0)) }.map(|_| None);
    }
    // SAFETY: the same, and with this flag the call returns a new descriptor.
    let listen = |more| unsafe {
        call_for_descriptor(
            libc::SYS_seccomp,
            with(SECCOMP_FILTER_FLAG_NEW_LISTENER | more),
        )
    };
    match listen(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        // Before Linux 5.19.
        Err(Errno::INVAL) => listen(0),
        other => other,
    }
    .map(Some)
}

/// A system call that waits for [`let_through`].
pub struct Call {
    id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

/// Asks the kernel to switch straight to the listener and back. Before Linux 6.6 it cannot.
pub fn prefer_direct_wake_up(listener: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: usize = 1;
    // SAFETY: this request takes its flags by value.
    let _too_old = unsafe {
        call(
            libc::SYS_ioctl,
            [
                number(listener),
                word(libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS),
                SYNC_WAKE_UP,
            ],
        )
    };
}

pub fn receive(listener: BorrowedFd<'_>) -> Result<Call> {
    // SAFETY: the structure holds only integers, and the kernel requires it to be zeroed.
    let mut notification: libc::seccomp_notif = unsafe { zeroed() };
    // SAFETY: the request's number encodes the size of this structure.
    unsafe {
        call(
            libc::SYS_ioctl,
            [
                number(listener),
                word(libc::SECCOMP_IOCTL_NOTIF_RECV),
                address(&raw mut notification),
            ],
        )
    }?;
    Ok(Call {
        id: notification.id,
        thread: notification.pid,
        number: notification.data.nr.into(),
        arguments: notification.data.args,
    })
}

/// Lets the call go on to the kernel's own checks. Fails if the caller no longer waits.
pub fn let_through(listener: BorrowedFd<'_>, waiting: &Call) -> Result<()> {
    const CONTINUE: u32 = 1;
    let response = libc::seccomp_notif_resp {
        id: waiting.id,
        val: 0,
        error: 0,
        flags: CONTINUE,
    };
    // SAFETY: the request's number encodes the size of this structure, which the kernel only reads.
    unsafe {
        call(
            libc::SYS_ioctl,
            [
                number(listener),
                word(libc::SECCOMP_IOCTL_NOTIF_SEND),
                address(&response),
            ],
        )
    }
    .map(drop)
}
