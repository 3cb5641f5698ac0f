//! What the tests need that has no safe form.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{hint, process, ptr};

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Pid, getpid};

/// Counts the calls that any other process makes.
struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;
static WATCH: OnceLock<(Pid, &AtomicUsize)> = OnceLock::new();

fn note_a_call() {
    if let Some((owner, count)) = WATCH.get()
        && getpid() != *owner
    {
        count.fetch_add(1, Ordering::Relaxed);
    }
}

// SAFETY: every request goes to the system's allocator as it is, and `note_a_call` allocates nothing.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note_a_call();
        // SAFETY: the caller's promise is the one that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note_a_call();
        // SAFETY: `System` made this block, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Starts counting. The count lies in a shared page, so that a forked process adds to it too.
pub fn foreign_allocator_calls() -> &'static AtomicUsize {
    let start = || {
        let (size, access) = (size_of::<AtomicUsize>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let page = unsafe { mm::mmap_anonymous(ptr::null_mut(), size, access, MapFlags::SHARED) };
        // SAFETY: the page is aligned, zeroed, never unmapped, and reached only through this atomic.
        (getpid(), unsafe {
            AtomicUsize::from_ptr(page.unwrap().cast())
        })
    };
    WATCH.get_or_init(start).1
}

/// Makes and frees one block in another process.
pub fn allocate_in_a_fork() {
    let mut command = process::Command::new("true");
    let allocate = || {
        drop(hint::black_box(Box::new(0u8)));
        Ok(())
    };
    // SAFETY: the C library's `fork` leaves its own allocator usable in the child.
    unsafe { command.pre_exec(allocate) };
    assert!(command.status().unwrap().success());
}

/// Closes a standard stream.
pub fn close(stream: RawFd) {
    assert!((0..=2).contains(&stream));
    // SAFETY: no value owns a standard stream, and this process runs only the one test.
    drop(unsafe { OwnedFd::from_raw_fd(stream) });
}
