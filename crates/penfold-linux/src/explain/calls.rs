//! The observed system calls, and what each one is about to do.

use std::path::PathBuf;

use Change::{Create, Make, Modify, ModifyLink, Overwrite, RemoveFile, RemoveFolder, Replace};
use Shape::{Bind, Connect, Metadata, One, Open, OpenHow, Rename, Trace, Unlink};

use super::files::Change;
use crate::notify::Place::{At, Descriptor, Named};
use crate::notify::{Address, Call, Place};
use crate::seccomp::Notified;

const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
/// Missing from the libc crate's table for some targets, and the same on all.
const SYS_FCHMODAT2: i64 = 452;

pub enum Intent {
    Change(PathBuf, Change),
    /// From a name to another, which it makes or replaces.
    Rename(PathBuf, PathBuf, Change),
    Bind(Address),
    Connect(Address),
    Trace,
}

#[derive(Clone, Copy)]
enum Shape {
    /// The flags are in this argument.
    Open(Place, usize),
    /// `openat2`, whose flags are in memory.
    OpenHow,
    /// `unlinkat`, whose flags say which kind of thing it removes.
    Unlink,
    One(Place, Change),
    /// With `AT_SYMLINK_NOFOLLOW` among the flags in this argument, a link itself is meant.
    Metadata(Place, usize),
    /// The flags are in this argument, if the call has any.
    Rename(Place, Place, Option<usize>),
    Bind,
    /// The address is in this argument, and its length in the next.
    Connect(usize),
    Trace,
}

const CALLS: &[(i64, Shape)] = &[
    (libc::SYS_openat, Open(At(0), 2)),
    (libc::SYS_openat2, OpenHow),
    (libc::SYS_mkdirat, One(At(0), Make)),
    (libc::SYS_mknodat, One(At(0), Make)),
    (libc::SYS_symlinkat, One(At(1), Make)),
    (libc::SYS_linkat, One(At(2), Make)),
    (libc::SYS_unlinkat, Unlink),
    (libc::SYS_renameat, Rename(At(0), At(2), None)),
    (libc::SYS_renameat2, Rename(At(0), At(2), Some(4))),
    (libc::SYS_truncate, One(Named(0), Overwrite)),
    (libc::SYS_fchmod, One(Descriptor, Modify)),
    (libc::SYS_fchown, One(Descriptor, Modify)),
    (libc::SYS_fchmodat, One(At(0), Modify)),
    (SYS_FCHMODAT2, Metadata(At(0), 3)),
    (libc::SYS_fchownat, Metadata(At(0), 4)),
    (libc::SYS_utimensat, Metadata(At(0), 3)),
    (libc::SYS_setxattr, One(Named(0), Modify)),
    (libc::SYS_lsetxattr, One(Named(0), ModifyLink)),
    (libc::SYS_removexattr, One(Named(0), Modify)),
    (libc::SYS_lremovexattr, One(Named(0), ModifyLink)),
    (libc::SYS_fsetxattr, One(Descriptor, Modify)),
    (libc::SYS_fremovexattr, One(Descriptor, Modify)),
    (libc::SYS_ptrace, Trace),
    (libc::SYS_bind, Bind),
    (libc::SYS_connect, Connect(1)),
    (libc::SYS_sendto, Connect(4)),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(i64, Shape)] = &[
    (libc::SYS_open, Open(Named(0), 1)),
    (libc::SYS_creat, One(Named(0), Create)),
    (libc::SYS_mkdir, One(Named(0), Make)),
    (libc::SYS_mknod, One(Named(0), Make)),
    (libc::SYS_symlink, One(Named(1), Make)),
    (libc::SYS_link, One(Named(1), Make)),
    (libc::SYS_unlink, One(Named(0), RemoveFile)),
    (libc::SYS_rmdir, One(Named(0), RemoveFolder)),
    (libc::SYS_rename, Rename(Named(0), Named(1), None)),
    (libc::SYS_chmod, One(Named(0), Modify)),
    (libc::SYS_chown, One(Named(0), Modify)),
    (libc::SYS_lchown, One(Named(0), ModifyLink)),
    (libc::SYS_utime, One(Named(0), Modify)),
    (libc::SYS_utimes, One(Named(0), Modify)),
    (libc::SYS_futimesat, One(At(0), Modify)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(i64, Shape)] = &[];

pub fn notified() -> Vec<Notified> {
    let only_if = |shape: &Shape| match *shape {
        Open(_, flags) => Some((flags, WRITING.cast_unsigned())),
        // A send on a connected socket has no address.
        Connect(index) => Some((index + 1, u32::MAX)),
        _ => None,
    };
    let as_filter = |(index, bits): (usize, u32)| (u32::try_from(index).unwrap_or(0), bits);
    CALLS
        .iter()
        .chain(OLDER_CALLS)
        .map(|(number, shape)| Notified {
            number: *number,
            only_if: only_if(shape).map(as_filter),
        })
        .collect()
}

pub fn intents(call: &Call<'_>) -> Vec<Intent> {
    let mut known = CALLS.iter().chain(OLDER_CALLS);
    let shape = known.find(|(number, _)| *number == call.number);
    let intent = shape.and_then(|(_, shape)| intent(call, *shape));
    let socket_file = match &intent {
        Some(Intent::Bind(Address::Path(path))) => Some(Intent::Change(path.clone(), Make)),
        _ => None,
    };
    socket_file.into_iter().chain(intent).collect()
}

fn intent(call: &Call<'_>, shape: Shape) -> Option<Intent> {
    let has = |index: usize, flag: i32| call.int(index) & flag != 0;
    let (place, change) = match shape {
        Open(place, flags) => (place, opening(call.int(flags))?),
        OpenHow => {
            let flags = call.memory(2, 4).try_into().ok()?;
            (At(0), opening(i32::from_ne_bytes(flags))?)
        }
        Unlink if has(2, libc::AT_REMOVEDIR) => (At(0), RemoveFolder),
        Unlink => (At(0), RemoveFile),
        One(place, change) => (place, change),
        Metadata(place, flags) if has(flags, libc::AT_SYMLINK_NOFOLLOW) => (place, ModifyLink),
        Metadata(place, _) => (place, Modify),
        Rename(from, to, flags) => {
            let keeps_target =
                flags.is_some_and(|flags| has(flags, libc::RENAME_NOREPLACE.cast_signed()));
            let change = if keeps_target { Make } else { Replace };
            return Some(Intent::Rename(call.path(from)?, call.path(to)?, change));
        }
        Bind => return call.address(1).map(Intent::Bind),
        Connect(index) => return call.address(index).map(Intent::Connect),
        Trace => return Some(Intent::Trace),
    };
    Some(Intent::Change(call.path(place)?, change))
}

/// Whether the call's socket is for TCP, or too short-lived to tell.
pub fn is_on_a_stream(call: &Call<'_>) -> bool {
    let socket = format!("/proc/{}/fd/{}", call.thread, call.int(0));
    let mut protocol = [0; 32];
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol).is_err()
        || protocol.starts_with(b"TCP")
        || protocol.starts_with(b"MPTCP")
}

fn opening(flags: i32) -> Option<Change> {
    let has = |bits: i32| flags & bits == bits;
    if flags & WRITING == 0 || has(libc::O_PATH) {
        None
    } else if has(libc::O_CREAT) {
        Some(if has(libc::O_EXCL) { Make } else { Create })
    } else {
        Some(if has(libc::O_TMPFILE) {
            Modify
        } else {
            Overwrite
        })
    }
}
