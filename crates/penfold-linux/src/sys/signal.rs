//! Signal masks, dispositions and descriptors.

use std::ffi::c_int;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use rustix::io::Result;

use super::{checked, new_descriptor};

/// Missing from the libc crate; the same on x86-64 and AArch64.
const F_SETSIG: c_int = 10;

/// A set of signals.
#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: &[c_int]) -> Self {
        // SAFETY: all zeroes is the empty set on Linux.
        let mut set: libc::sigset_t = unsafe { zeroed() };
        for signal in signals {
            // SAFETY: the set is initialised.
            unsafe { libc::sigaddset(&mut set, *signal) };
        }
        Self(set)
    }

    pub fn all() -> Self {
        let mut set = Self::of(&[]);
        // SAFETY: the set is initialised.
        unsafe { libc::sigfillset(&mut set.0) };
        set
    }

    /// Adds these to this thread's mask, and returns the mask from before.
    pub fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    pub fn unblock(&self) -> Self {
        self.apply(libc::SIG_UNBLOCK)
    }

    pub fn set_as_mask(&self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(&self, how: c_int) -> Self {
        let mut before = Self::of(&[]);
        // SAFETY: both sets are initialised, and a valid `how` is the call's only other condition.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }
}

/// One signal, as a [`SignalQueue`] received it.
pub struct Received {
    pub number: c_int,
    /// Whether the kernel sent it, as a terminal does, and not a process.
    pub is_from_kernel: bool,
}

/// Blocked signals, readable from a descriptor.
pub struct SignalQueue(OwnedFd);

impl SignalQueue {
    pub fn new(set: &SignalSet) -> Result<Self> {
        // SAFETY: the set is initialised, and -1 asks for a new descriptor.
        unsafe {
            new_descriptor(libc::signalfd(
                -1,
                &set.0,
                libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
            ))
        }
        .map(Self)
    }

    pub fn next(&self) -> Option<Received> {
        let mut info = MaybeUninit::<libc::signalfd_siginfo>::zeroed();
        let size = size_of::<libc::signalfd_siginfo>();
        // SAFETY: the buffer has that size.
        let read = unsafe { libc::read(self.0.as_raw_fd(), info.as_mut_ptr().cast(), size) };
        // SAFETY: the structure holds only integers, and began as zeroes.
        let info = unsafe { info.assume_init() };
        (read > 0).then_some(Received {
            number: info.ssi_signo.cast_signed(),
            is_from_kernel: info.ssi_code > 0,
        })
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn restore_default(signal: c_int) {
    // SAFETY: the default disposition runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Drops the launcher's handlers, which must not run in a fork. Ignored signals stay ignored, as
/// under `nohup`.
pub fn drop_handlers() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the old one.
        let handler = unsafe {
            let mut old: libc::sigaction = zeroed();
            libc::sigaction(signal, ptr::null(), &mut old);
            old.sa_sigaction
        };
        if handler != libc::SIG_DFL && handler != libc::SIG_IGN {
            restore_default(signal);
        }
    }
}

/// `kill`, which takes any signal, and 0 or a negative number for groups.
pub fn send(target: i32, signal: c_int) -> Result<()> {
    // SAFETY: `kill` touches no memory.
    checked(unsafe { libc::kill(target, signal) }).map(drop)
}

/// Has the kernel send this process `SIGCONT` whenever the socket becomes readable, or no longer.
pub fn continue_on_input(socket: BorrowedFd<'_>, is_on: bool) -> Result<()> {
    let owner = rustix::process::getpid().as_raw_pid();
    let flags = if is_on { libc::O_ASYNC } else { 0 };
    for (command, value) in [
        (libc::F_SETOWN, owner),
        (F_SETSIG, libc::SIGCONT),
        (libc::F_SETFL, flags),
    ] {
        // SAFETY: each of these commands takes an integer.
        checked(unsafe { libc::fcntl(socket.as_raw_fd(), command, value) })?;
    }
    Ok(())
}

/// Has the kernel send one `SIGIO` when a name is next made, removed or renamed in a folder.
///
/// This is dnotify. Closing an inotify descriptor takes milliseconds, and a user has only 128.
pub fn notify_on_change(folder: BorrowedFd<'_>) -> Result<()> {
    const CREATE_DELETE_RENAME: c_int = 0x4 | 0x8 | 0x10;
    // SAFETY: the command takes an integer.
    checked(unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, CREATE_DELETE_RENAME) })
        .map(drop)
}
