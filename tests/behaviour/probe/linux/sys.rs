//! The calls that have no safe wrapper.
#![expect(unsafe_code, reason = "raw system calls")]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{io, mem, ptr};

use libc::{c_int, c_long, c_ulong, sock_filter};

static CAUGHT: [AtomicU32; 65] = [const { AtomicU32::new(0) }; 65];

fn check(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

fn counter(signal: c_int) -> Option<&'static AtomicU32> {
    CAUGHT.get(usize::try_from(signal).ok()?)
}

extern "C" fn count(signal: c_int) {
    if let Some(counter) = counter(signal) {
        counter.fetch_add(1, Ordering::SeqCst);
    }
}

pub fn times_caught(signal: c_int) -> u32 {
    counter(signal).map_or(0, |counter| counter.load(Ordering::SeqCst))
}

/// Without `SA_RESTART`, like the handlers of Python and dash.
pub fn count_signal(signal: c_int) -> io::Result<c_long> {
    // SAFETY: zeroes are an empty mask and no flags, and the handler only touches an atomic.
    check(unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = count as extern "C" fn(c_int) as usize;
        libc::sigaction(signal, &action, ptr::null_mut())
    })
}

pub fn raise_with_default_action(signal: c_int) -> io::Result<c_long> {
    // SAFETY: the default action runs no code of ours.
    check(unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal)
    })
}

/// Two thousand signals a second, for the rest of the process's life.
pub fn start_storm() -> io::Result<()> {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: 500,
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    count_signal(libc::SIGALRM)?;
    // SAFETY: the kernel reads one `itimerval`, and writes none for a null pointer.
    check(unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0_usize) })
        .map(drop)
}

/// Types a line into the terminal on standard input.
pub fn inject_line(text: &str, extra_bits: u64) -> io::Result<()> {
    const TIOCSTI: u64 = 0x5412;
    for byte in text.bytes().chain([b'\n']) {
        // SAFETY: the request reads the one byte that is pointed to.
        check(unsafe { libc::syscall(libc::SYS_ioctl, 0, TIOCSTI | extra_bits, &byte) })?;
    }
    Ok(())
}

/// The process keyring ends with the process.
pub fn make_own_keyring() -> io::Result<c_long> {
    let (get, own) = (libc::KEYCTL_GET_KEYRING_ID, libc::KEY_SPEC_PROCESS_KEYRING);
    // SAFETY: this operation takes only numbers.
    check(unsafe { libc::syscall(libc::SYS_keyctl, get, own, 1) })
}

/// Only the real call tells that a command does not exist.
pub fn reaches_bpf() -> io::Result<c_long> {
    // SAFETY: the attribute has size 0, so no memory is touched.
    match check(unsafe { libc::syscall(libc::SYS_bpf, c_int::MAX, 0_usize, 0) }) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(0),
        other => other,
    }
}

pub fn make_io_uring() -> io::Result<c_long> {
    let mut parameters = [0_u64; 15];
    // SAFETY: the kernel reads and writes the 120 bytes of `io_uring_params`.
    check(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, &mut parameters) })
}

pub fn landlock_abi() -> io::Result<c_long> {
    // SAFETY: asking for the version takes a null attribute of size 0.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1) })
}

/// New user and mount namespaces, in which the caller is root.
pub fn unshare_mounts() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    // SAFETY: neither flag affects memory or the descriptor table.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) })?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("0 {} 1", user.as_raw()))?;
    std::fs::write("/proc/self/gid_map", format!("0 {} 1", group.as_raw()))
}

fn seccomp(code: &[sock_filter], flags: c_ulong) -> io::Result<c_long> {
    let program = libc::sock_fprog {
        len: code.len().try_into().map_err(io::Error::other)?,
        filter: code.as_ptr().cast_mut(),
    };
    // SAFETY: this option takes only numbers.
    check(unsafe {
        libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            1_usize,
            0_usize,
            0_usize,
            0_usize,
        )
    })?;
    // SAFETY: the kernel copies `len` instructions from `code`, and writes to neither.
    check(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    })
}

pub fn install_filter(code: &[sock_filter]) -> io::Result<()> {
    seccomp(code, 0).map(drop)
}

pub fn install_asking_filter(code: &[sock_filter]) -> io::Result<OwnedFd> {
    let listener = seccomp(code, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
    let listener = listener.try_into().map_err(io::Error::other)?;
    // SAFETY: with this flag the call returns a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

/// What a call that a filter has paused should do.
pub enum Answer {
    Value(i64),
    Error(c_int),
    Proceed,
}

pub fn answer_next(
    listener: &OwnedFd,
    decide: impl FnOnce(&libc::seccomp_notif) -> Answer,
) -> io::Result<c_long> {
    const CONTINUE: u32 = 1;
    let listener = listener.as_raw_fd();
    // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
    let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
    // SAFETY: the request writes one `seccomp_notif`.
    check(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) })?;
    let (val, error, flags) = match decide(&call) {
        Answer::Value(value) => (value, 0, 0),
        Answer::Error(errno) => (0, -errno, 0),
        Answer::Proceed => (0, 0, CONTINUE),
    };
    let response = libc::seccomp_notif_resp {
        id: call.id,
        val,
        error,
        flags,
    };
    // SAFETY: the request reads one `seccomp_notif_resp`.
    check(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &response) })
}

/// Makes a call in the i386 convention, as syscall(2) gives it, and returns the raw result. The
/// third and later arguments are zero.
#[cfg(target_arch = "x86_64")]
pub fn call32(number: i32, first: i32, second: i32) -> i32 {
    let result;
    // SAFETY: the suite passes no valid address and no call that changes this process. LLVM
    // reserves `rbx`, so it is swapped back, and kernels before 4.17 clear `r8` to `r11`.
    unsafe {
        std::arch::asm!(
            "xchg {first}, rbx",
            "int 0x80",
            "xchg {first}, rbx",
            first = inout(reg) i64::from(first) => _,
            inout("eax") number => result,
            in("ecx") second, in("edx") 0, in("esi") 0, in("edi") 0,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
        );
    }
    result
}
