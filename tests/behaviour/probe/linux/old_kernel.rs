//! Seccomp filters that make this kernel look like an older or a stricter one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::{self, Command};
use std::thread;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use super::sys::{self, Answer};
use crate::misused;

/// Offsets in `seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const FIRST_ARGUMENT: u32 = 16;

fn instruction(code: u32, k: u32, skip_if_false: u8) -> sock_filter {
    let code = u16::try_from(code).unwrap_or_else(|_| misused(code));
    sock_filter {
        code,
        jt: 0,
        jf: skip_if_false,
        k,
    }
}

/// Takes an action on a call, or only when its first argument has one of some bits.
fn rule(call: c_long, bits: Option<u32>, action: u32) -> Vec<sock_filter> {
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0);
    let call = u32::try_from(call).unwrap_or_else(|_| misused(call));
    let skip = if bits.is_some() { 3 } else { 1 };
    let mut code = vec![load(NUMBER), instruction(BPF_JMP | BPF_JEQ, call, skip)];
    if let Some(bits) = bits {
        code.extend([
            load(FIRST_ARGUMENT),
            instruction(BPF_JMP | BPF_JSET, bits, 1),
        ]);
    }
    code.push(instruction(BPF_RET, action, 0));
    code
}

fn filter(rules: &[Vec<sock_filter>]) -> Vec<sock_filter> {
    let allow = instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0);
    rules.concat().into_iter().chain([allow]).collect()
}

fn fail_with(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno.cast_unsigned()
}

/// As Docker's default profile does.
pub fn forbid_namespaces() -> io::Result<()> {
    let any = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET;
    let any = Some(any.cast_unsigned());
    sys::install_filter(&filter(&[
        rule(libc::SYS_unshare, any, fail_with(libc::EPERM)),
        rule(libc::SYS_clone, any, fail_with(libc::EPERM)),
        rule(libc::SYS_clone3, None, fail_with(libc::ENOSYS)),
    ]))
}

pub fn remove_calls(names: &str) -> io::Result<()> {
    let number = |name| match name {
        "clone3" => libc::SYS_clone3,
        "close_range" => libc::SYS_close_range,
        "fsopen" => libc::SYS_fsopen,
        "inotify_init1" => libc::SYS_inotify_init1,
        "landlock" => libc::SYS_landlock_create_ruleset,
        "landlock_restrict_self" => libc::SYS_landlock_restrict_self,
        "mount" => libc::SYS_mount,
        "mount_setattr" => libc::SYS_mount_setattr,
        "move_mount" => libc::SYS_move_mount,
        "open_tree" => libc::SYS_open_tree,
        "openat2" => libc::SYS_openat2,
        "pidfd_open" => libc::SYS_pidfd_open,
        "pivot_root" => libc::SYS_pivot_root,
        "seccomp" => libc::SYS_seccomp,
        _ => misused(name),
    };
    let remove = |name| rule(number(name), None, fail_with(libc::ENOSYS));
    sys::install_filter(&filter(&names.split(',').map(remove).collect::<Vec<_>>()))
}

/// A filter cannot return a positive number by itself, so this process stays to answer.
pub fn run_with_landlock(abi: i64, has_signal_scope: bool, mut command: Command) -> io::Result<()> {
    let ask = rule(
        libc::SYS_landlock_create_ruleset,
        None,
        libc::SECCOMP_RET_USER_NOTIF,
    );
    let listener = sys::install_asking_filter(&filter(&[ask]))?;
    thread::spawn(move || {
        loop {
            // This fails when the caller has died in the meantime.
            let _ = sys::answer_next(&listener, |call| {
                create_ruleset(abi, has_signal_scope, call)
            });
        }
    });
    process::exit(command.status()?.code().unwrap_or(crate::MISUSED))
}

/// Gives the version, and refuses the rights that came after it.
fn create_ruleset(abi: i64, has_signal_scope: bool, call: &libc::seccomp_notif) -> Answer {
    const VERSION: u64 = 1;
    let [address, size, flags, ..] = call.data.args;
    if flags & u64::from(u32::MAX) == VERSION {
        return Answer::Value(abi);
    }
    let file_rights = match abi {
        1 => 13,
        2 => 14,
        3 | 4 => 15,
        5..=8 => 16,
        _ => 17,
    };
    let known_bits = [
        file_rights,
        if abi < 4 { 0 } else { 2 },
        if abi < 6 {
            0
        } else {
            1 + i32::from(has_signal_scope)
        },
    ];
    let memory = File::open(format!("/proc/{}/mem", call.pid));
    let is_too_new = |(offset, bits): (u64, i32)| {
        let mut field = [0; 8];
        let read = |memory: &File| memory.read_exact_at(&mut field, address + offset).is_ok();
        memory.as_ref().is_ok_and(read) && u64::from_ne_bytes(field) >> bits != 0
    };
    match (0..size).step_by(8).zip(known_bits).any(is_too_new) {
        true => Answer::Error(libc::EINVAL),
        false => Answer::Proceed,
    }
}
