//! Making, replacing and ending processes.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::{self, NonNull};

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::{self, DumpableBehavior, Pid, WaitId, WaitIdOptions};
use rustix::thread::UnshareFlags;

use super::{address, call, word};

/// The stack of a new process. Its code has no recursion and only small buffers.
pub struct Stack {
    space: Box<[MaybeUninit<u128>]>,
    sharing: c_int,
}

impl Stack {
    pub fn in_shared_memory() -> Self {
        Self {
            sharing: libc::CLONE_VM,
            ..Self::in_a_copy_of_memory()
        }
    }

    pub fn in_a_copy_of_memory() -> Self {
        const BYTES: usize = 96 << 10;
        Self {
            space: Box::new_uninit_slice(BYTES / size_of::<u128>()),
            sharing: 0,
        }
    }

    fn top(&mut self) -> *mut c_void {
        self.space.as_mut_ptr_range().end.cast()
    }
}

/// Whether a new process can share this one's memory. A process that is not dumpable may not write
/// its own id maps, and that flag belongs to the memory.
pub fn can_share_memory() -> bool {
    process::dumpable_behavior() == Ok(DumpableBehavior::Dumpable)
}

struct Life {
    stack: Stack,
    body: Box<dyn FnMut() -> c_int + Send>,
}

/// A child that runs a closure in this process's memory, which spares copying the page tables of
/// however large a caller. It sends no `SIGCHLD`, which keeps it from the caller's own handlers
/// and from `waitpid(-1)`. Dropping it waits for its end.
pub struct Process {
    pub pid: Pid,
    pidfd: OwnedFd,
    life: Option<NonNull<Life>>,
}

// SAFETY: `Life` is `Send`, and only the child touches it until that has ended.
unsafe impl Send for Process {}
// SAFETY: a shared reference gives no access to the `Life`.
unsafe impl Sync for Process {}

impl Process {
    /// Every signal must be blocked. `body` must keep to the rules at the top of `sys`.
    pub fn start(
        namespaces: UnshareFlags,
        body: impl FnMut() -> c_int + Send + 'static,
    ) -> Result<Self> {
        extern "C" fn enter(life: *mut c_void) -> c_int {
            // SAFETY: this is the `Life` that `start` leaked, which nothing else uses meanwhile.
            exit(unsafe { ((*life.cast::<Life>()).body)() })
        }
        let mut life = Box::new(Life {
            stack: Stack::in_shared_memory(),
            body: Box::new(body),
        });
        let top = life.stack.top();
        let life = NonNull::from(Box::leak(life));
        let sharing = if can_share_memory() {
            libc::CLONE_VM
        } else {
            0
        };
        let flags = namespaces.bits().cast_signed() | sharing | libc::CLONE_PIDFD;
        let mut pidfd: c_int = -1;
        // SAFETY: the stack is aligned, and `reap` frees it and the closure only after the child's
        // end. With CLONE_PIDFD the fifth argument is where the descriptor goes.
        let id = unsafe { libc::clone(enter, top, flags, life.as_ptr().cast(), &raw mut pidfd) };
        let Some(pid) = Pid::from_raw(id.max(0)) else {
            let errno = Errno::from_io_error(&std::io::Error::last_os_error());
            // SAFETY: there is no child, so the box is this function's again.
            drop(unsafe { Box::from_raw(life.as_ptr()) });
            return Err(errno.unwrap_or(Errno::INVAL));
        };
        // SAFETY: the kernel has just stored a new descriptor there.
        let pidfd = unsafe { OwnedFd::from_raw_fd(pidfd) };
        Ok(Self {
            pid,
            pidfd,
            life: Some(life),
        })
    }

    /// Waits for the child's end.
    pub fn reap(&mut self) {
        let Some(life) = self.life.take() else { return };
        let options =
            WaitIdOptions::EXITED | WaitIdOptions::from_bits_retain(libc::__WALL.cast_unsigned());
        let status = retry_on_intr(|| process::waitid(WaitId::PidFd(self.pidfd.as_fd()), options));
        // A child that was killed may leave children of its own running in this memory.
        if status.is_ok_and(|status| status.is_some_and(|status| status.exited())) {
            // SAFETY: it came from `Box::leak`, and every process that used it has ended.
            drop(unsafe { Box::from_raw(life.as_ptr()) });
        }
    }
}

/// Readable once the child has ended.
impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reap();
    }
}

/// Runs `child` in a new process, and `parent` here, with the child's
/// id. Each process then exits with what its closure returns.
pub fn split<F: Fn() -> c_int + Sync>(
    stack: &mut Stack,
    child: &F,
    parent: impl FnOnce(Option<Pid>) -> c_int,
) -> ! {
    extern "C" fn enter<F: Fn() -> c_int>(child: *mut c_void) -> c_int {
        // SAFETY: `split` passed a `&F`, and never returns.
        exit((unsafe { &*child.cast::<F>() })())
    }
    let (flags, argument) = (
        stack.sharing | libc::SIGCHLD,
        ptr::from_ref(child).cast_mut(),
    );
    // SAFETY: the stack is aligned and borrowed for good, and `F: Sync` lets both processes use what
    // it captures. Only a failure, for want of processes, sets `errno`.
    let id = unsafe { libc::clone(enter::<F>, stack.top(), flags, argument.cast()) };
    exit(parent(Pid::from_raw(id.max(0))))
}

/// Moves this process into new namespaces.
pub fn unshare(namespaces: UnshareFlags) -> Result<()> {
    // SAFETY: only unsharing the descriptor table is unsafe, and that flag is taken out.
    unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }
}

/// Strings with the null-terminated array of pointers that `execve` takes.
pub struct StringArray {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

// SAFETY: the pointers lead into the strings, which this value owns and never changes.
unsafe impl Sync for StringArray {}
// SAFETY: as above.
unsafe impl Send for StringArray {}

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
    let given = [
        address(program),
        address(arguments.pointers.as_ptr()),
        address(variables.pointers.as_ptr()),
    ];
    // SAFETY: both arrays end in null, and their strings live as long as they do.
    unsafe { call(libc::SYS_execve, given) }
        .err()
        .unwrap_or(Errno::INVAL)
}

/// Ends this process without running the launcher's destructors or exit handlers.
fn exit(status: c_int) -> ! {
    loop {
        // SAFETY: the call touches no memory.
        let _never = unsafe { call(libc::SYS_exit_group, [word(status)]) };
    }
}

/// Closes every descriptor from 3 up but those in `kept`, which is sorted.
///
/// For a new process that never returns into the code that owns the others.
pub fn close_all_but_inherited(kept: &[RawFd]) -> Result<()> {
    let mut first: u32 = 3;
    for next in kept.iter().map(|fd| fd.cast_unsigned()).chain([u32::MAX]) {
        if first < next {
            // SAFETY: the owners of these descriptors are never used or dropped in this process.
            unsafe { call(libc::SYS_close_range, [word(first), word(next - 1)]) }?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}

/// Closes this process's copy of a descriptor whose owner it never uses again.
pub fn close_inherited(descriptor: impl AsFd) {
    // SAFETY: as above.
    let _closed = unsafe { call(libc::SYS_close, [super::number(descriptor)]) };
}

/// Copies another process's memory, and returns how much could be read.
pub fn read_memory(process: u32, from: u64, buffer: &mut [u8]) -> Result<usize> {
    let local = [address(buffer.as_mut_ptr()), buffer.len()];
    let remote = [word(from), buffer.len()];
    // SAFETY: each array is one `iovec`, and the local one is exactly the buffer.
    unsafe {
        call(
            libc::SYS_process_vm_readv,
            [word(process), address(&local), 1, address(&remote), 1],
        )
    }
}
