//! Taking blocked signals.

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// A descriptor that is readable while one of some blocked signals is pending; see signalfd(2).
pub fn queue(signals: &SigSet) -> nix::Result<SignalFd> {
    SignalFd::with_flags(signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

/// Discards those of these signals that are pending, and returns whether there was any.
pub fn take_pending(signals: impl Into<SigSet>) -> bool {
    queue(&signals.into()).is_ok_and(|queue| queue.count() > 0)
}

/// The same for one signal, by its number.
pub fn take_pending_number(number: i32) -> bool {
    Signal::try_from(number).is_ok_and(take_pending)
}
