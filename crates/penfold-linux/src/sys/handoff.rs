//! Giving a value to the supervisor after it has started.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

/// A value that is put in once and borrowed once, with no lock and no allocation for the borrower.
pub struct Handoff<T> {
    value: AtomicPtr<T>,
    is_borrowed: AtomicBool,
}

impl<T: Send> Handoff<T> {
    pub fn new() -> Self {
        Self {
            value: AtomicPtr::new(ptr::null_mut()),
            is_borrowed: AtomicBool::new(false),
        }
    }

    /// A value that was put in before is leaked, since it may be borrowed.
    pub fn put(&self, value: T) {
        self.value
            .store(Box::into_raw(Box::new(value)), Ordering::Release);
    }

    #[expect(clippy::mut_from_ref, reason = "only the first call returns the value")]
    pub fn borrow(&self) -> Option<&mut T> {
        if self.is_borrowed.swap(true, Ordering::AcqRel) {
            return None;
        }
        // SAFETY: it is null or came from `Box::into_raw`, lives until `drop`, and has no other user.
        unsafe { self.value.load(Ordering::Acquire).as_mut() }
    }
}

impl<T> Drop for Handoff<T> {
    fn drop(&mut self) {
        let value = *self.value.get_mut();
        if !value.is_null() {
            // SAFETY: it came from `Box::into_raw`, and no borrow outlives `self`.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}
