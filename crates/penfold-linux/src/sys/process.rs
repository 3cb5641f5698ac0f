//! Making, replacing and ending processes.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{OwnedFd, RawFd};
use std::ptr;

use rustix::io::{Errno, Result};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::{checked, new_descriptor};

/// Forks into new namespaces. Returns the child's id and pidfd.
///
/// Another thread may hold a lock at this moment, so `child` must neither allocate nor lock. The
/// child sends no `SIGCHLD`, which keeps it from the caller's own handlers and `waitpid(-1)`.
pub fn fork_without_allocating(
    namespaces: UnshareFlags,
    child: impl FnOnce() -> c_int,
) -> Result<(Pid, OwnedFd)> {
    let flags = c_long::from(namespaces.bits()) | c_long::from(libc::CLONE_PIDFD);
    let mut pidfd: c_int = -1;
    // SAFETY: without CLONE_VM or a stack this is a plain fork, and the child works on its own copy
    // of memory. The third argument is the pidfd's place on x86-64 and on AArch64.
    let id = checked(unsafe {
        libc::syscall(
            libc::SYS_clone,
            flags,
            0usize,
            &raw mut pidfd,
            0usize,
            0usize,
        )
    })?;
    match i32::try_from(id).ok().and_then(Pid::from_raw) {
        // SAFETY: the kernel has just stored a new descriptor there.
        Some(pid) => Ok((pid, unsafe { new_descriptor(pidfd) }?)),
        None => exit(child()),
    }
}

/// Runs `child` in a new process that shares this one's memory until it execs, and `parent` here.
///
/// Sharing spares a second copy of the page tables. Both sides share `errno` too, which can change
/// the number in a failure's message but not whether it failed. Each process exits with what its
/// closure returns, so this returns only on failure.
pub fn split<F: Fn() -> c_int + Sync>(
    stack: &mut [MaybeUninit<u128>],
    child: &F,
    parent: impl FnOnce(Pid) -> c_int,
) -> Errno {
    extern "C" fn enter<F: Fn() -> c_int>(child: *mut c_void) -> c_int {
        // SAFETY: `split` passed a `&F`, and never returns once this process exists.
        exit((unsafe { &*child.cast::<F>() })())
    }
    let (top, argument) = (
        stack.as_mut_ptr_range().end,
        ptr::from_ref(child).cast_mut(),
    );
    // SAFETY: the stack is aligned, and borrowed for good since this process exits after `parent`; `F: Sync`
    // lets both processes use what it captures.
    let id = unsafe {
        libc::clone(
            enter::<F>,
            top.cast(),
            libc::CLONE_VM | libc::SIGCHLD,
            argument.cast(),
        )
    };
    match checked(id).map(|_| Pid::from_raw(id)) {
        Ok(Some(pid)) => exit(parent(pid)),
        Ok(None) => Errno::INVAL,
        Err(errno) => errno,
    }
}

/// Moves this process into new user and network namespaces.
pub fn enter_inner_namespaces(with_network: bool) -> Result<()> {
    let mut flags = UnshareFlags::NEWUSER;
    flags.set(UnshareFlags::NEWNET, with_network);
    // SAFETY: only unsharing the descriptor table is unsafe, and that is not among the flags.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

/// Strings with the null-terminated array of pointers that `execve` takes.
pub struct StringArray {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

// SAFETY: the pointers lead into the strings, which this value owns and never changes.
unsafe impl Sync for StringArray {}

impl StringArray {
    pub fn new(strings: Vec<CString>) -> Self {
        let pointers = strings
            .iter()
            .map(|string| string.as_ptr())
            .chain([ptr::null()]);
        Self {
            pointers: pointers.collect(),
            _strings: strings,
        }
    }
}

/// Returns only on failure.
pub fn exec(program: &CStr, arguments: &StringArray, variables: &StringArray) -> Errno {
    // SAFETY: both arrays end in null, and their strings live as long as they do.
    let returned = unsafe {
        libc::execve(
            program.as_ptr(),
            arguments.pointers.as_ptr(),
            variables.pointers.as_ptr(),
        )
    };
    checked(returned).err().unwrap_or(Errno::INVAL)
}

/// Ends this process without running the launcher's destructors or exit handlers.
fn exit(status: c_int) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor from 3 up but those in `kept`, which is sorted.
///
/// For a fork that never returns into the code that owns the others.
pub fn close_all_others_after_fork(kept: &[RawFd]) -> Result<()> {
    let mut first: c_uint = 3;
    for next in kept
        .iter()
        .map(|fd| fd.cast_unsigned())
        .chain([c_uint::MAX])
    {
        if first < next {
            // SAFETY: the owners of these descriptors are never used or dropped in this process.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}

/// Closes a descriptor that this fork inherited and whose owner it never uses again.
pub fn close_after_fork(fd: RawFd) {
    // SAFETY: as above.
    unsafe { libc::close(fd) };
}

/// Copies another process's memory, and returns how much could be read.
pub fn read_memory(process: u32, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let address = usize::try_from(address).map_err(|_| Errno::FAULT)?;
    let local = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    let remote = libc::iovec {
        iov_base: ptr::without_provenance_mut(address),
        iov_len: buffer.len(),
    };
    // SAFETY: `local` is exactly the buffer; only the kernel uses `remote`, in the other process.
    let read = unsafe { libc::process_vm_readv(process.cast_signed(), &local, 1, &remote, 1, 0) };
    usize::try_from(read).or_else(|_| checked(-1).map(|_| 0))
}
