//! Signal masks, dispositions and descriptors.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Result;

use super::{address, call, call_for_descriptor, number, word};

/// Missing from the libc crate; the same on x86-64 and AArch64.
const F_SETSIG: c_int = 10;
const SET_BYTES: usize = size_of::<u64>();
const LAST_SIGNAL: c_int = 64;

/// A set of signals, as the kernel has it.
#[derive(Clone, Copy, Default)]
pub struct SignalSet(u64);

impl SignalSet {
    pub const ALL: Self = Self(u64::MAX);

    pub fn of(signals: &[c_int]) -> Self {
        Self(
            signals
                .iter()
                .fold(0, |set, signal| set | 1 << (signal - 1)),
        )
    }

    /// Adds these to this thread's mask, and returns the mask from before.
    pub fn block(self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    pub fn unblock(self) {
        self.apply(libc::SIG_UNBLOCK);
    }

    pub fn set_as_mask(self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(self, how: c_int) -> Self {
        let mut before = 0u64;
        // SAFETY: both sets have the stated size, and with a valid `how` the call cannot fail.
        let _done = unsafe {
            call(
                libc::SYS_rt_sigprocmask,
                [
                    word(how),
                    address(&self.0),
                    address(&raw mut before),
                    SET_BYTES,
                ],
            )
        };
        Self(before)
    }

    /// Takes one of these if it is pending.
    pub fn take_pending(self) -> Option<Received> {
        let (mut info, at_once) = ([0i32; 32], [0i64; 2]);
        // SAFETY: `info` has the 128 bytes of a `siginfo_t`, and `at_once` is a `timespec`.
        unsafe {
            call(
                libc::SYS_rt_sigtimedwait,
                [
                    address(&self.0),
                    address(&raw mut info),
                    address(&at_once),
                    SET_BYTES,
                ],
            )
        }
        .ok()?;
        let [number, _, code, _, sender, ..] = info;
        Some(Received {
            number,
            sender: (code <= 0).then_some(sender),
        })
    }
}

/// One signal that was pending.
pub struct Received {
    pub number: c_int,
    /// `None` for the kernel, and 0 for a process outside this PID namespace.
    pub sender: Option<i32>,
}

/// A descriptor that is readable while one of some blocked signals is pending.
pub struct SignalQueue {
    descriptor: OwnedFd,
    set: SignalSet,
}

impl SignalQueue {
    pub fn new(set: SignalSet) -> Result<Self> {
        // SAFETY: the set has the stated size, and -1 asks for a new descriptor.
        let descriptor = unsafe {
            call_for_descriptor(
                libc::SYS_signalfd4,
                [
                    word(-1),
                    address(&set.0),
                    SET_BYTES,
                    word(libc::SFD_CLOEXEC),
                ],
            )
        }?;
        Ok(Self { descriptor, set })
    }

    pub fn next(&self) -> Option<Received> {
        self.set.take_pending()
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// The kernel's `sigaction` is the handler, then three more words.
fn exchange_handler(signal: c_int, new: Option<usize>) -> usize {
    let (new, mut old) = (new.map(|handler| [handler, 0, 0, 0]), [0usize; 4]);
    let new = new.as_ref().map_or(0, |new| address(new));
    // SAFETY: both have the kernel's layout, and callers set no handler that is code.
    let _uncatchable = unsafe {
        call(
            libc::SYS_rt_sigaction,
            [word(signal), new, address(&raw mut old), SET_BYTES],
        )
    };
    old[0]
}

/// Ignores a signal or restores its default, and returns whether it was ignored before.
pub fn set_ignored(signal: c_int, is_ignored: bool) -> bool {
    exchange_handler(
        signal,
        Some(if is_ignored {
            libc::SIG_IGN
        } else {
            libc::SIG_DFL
        }),
    ) == libc::SIG_IGN
}

/// Drops the launcher's handlers, which must not run in another process. Ignored signals stay
/// ignored, as under `nohup`.
pub fn drop_handlers() {
    for signal in 1..=LAST_SIGNAL {
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&exchange_handler(signal, None)) {
            set_ignored(signal, false);
        }
    }
}

/// `kill`, which takes any signal, and a negative number for a group.
pub fn send(target: i32, signal: c_int) -> Result<()> {
    // SAFETY: the call touches no memory.
    unsafe { call(libc::SYS_kill, [word(target), word(signal)]) }.map(drop)
}

fn control(descriptor: BorrowedFd<'_>, command: c_int, value: c_int) -> Result<()> {
    // SAFETY: every command that is used here takes an integer.
    unsafe {
        call(
            libc::SYS_fcntl,
            [number(descriptor), word(command), word(value)],
        )
    }
    .map(drop)
}

/// Has the kernel send this process `SIGCONT` whenever the socket becomes readable, or no longer.
pub fn continue_on_input(socket: BorrowedFd<'_>, is_on: bool) -> Result<()> {
    control(
        socket,
        libc::F_SETOWN,
        rustix::process::getpid().as_raw_pid(),
    )?;
    control(socket, F_SETSIG, libc::SIGCONT)?;
    control(socket, libc::F_SETFL, if is_on { libc::O_ASYNC } else { 0 })
}

/// Has the kernel send one `SIGIO` when a name is next made, removed or renamed in a folder.
///
/// This is dnotify. Closing an inotify descriptor takes milliseconds, and a user has only 128.
pub fn notify_on_change(folder: BorrowedFd<'_>) -> Result<()> {
    const CREATE_DELETE_RENAME: c_int = 0x4 | 0x8 | 0x10;
    control(folder, libc::F_NOTIFY, CREATE_DELETE_RENAME)
}
