//! What the launcher tells the tracer.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};

/// The latest notified calls that may really wait once they are let through, such as opening a FIFO.
/// A signal is meant to interrupt those. The launcher writes this file, and the tracer reads it.
pub struct MayWait {
    file: File,
    added: u64,
}

impl MayWait {
    const SLOTS: usize = 16;

    pub fn new() -> io::Result<Self> {
        Ok(memfd_create("may-wait", MemfdFlags::CLOEXEC)?.into())
    }

    pub fn add(&mut self, number: i64, arguments: &[u64]) {
        let offset = self.added % Self::SLOTS as u64 * 8;
        self.added += 1;
        // Without the entry the call is restarted, as under `SA_RESTART`.
        let _ = self
            .file
            .write_at(&Self::fingerprint(number, arguments), offset);
    }

    pub fn contains(&self, number: i64, arguments: &[u64]) -> bool {
        let mut slots = [[0; 8]; Self::SLOTS];
        self.file.read_at(slots.as_flattened_mut(), 0).is_ok()
            && slots.contains(&Self::fingerprint(number, arguments))
    }

    fn fingerprint(number: i64, arguments: &[u64]) -> [u8; 8] {
        let mix = |sum: u64, argument: &u64| sum.rotate_left(17) ^ argument;
        let sum = arguments.iter().take(3).fold(number.cast_unsigned(), mix);
        sum.to_ne_bytes()
    }
}

impl From<OwnedFd> for MayWait {
    fn from(file: OwnedFd) -> Self {
        Self {
            file: file.into(),
            added: 0,
        }
    }
}

impl AsFd for MayWait {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
