//! A system call that waits for its answer, and reading its arguments.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::io::IoSliceMut;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::sys;

pub enum Address {
    Inet(SocketAddr),
    Path(PathBuf),
    Abstract(Vec<u8>),
}

/// Where a call has a path: the numbers of its arguments.
#[derive(Clone, Copy)]
pub enum Place {
    Named(usize),
    /// A folder's descriptor, and the path in the next argument.
    At(usize),
    Descriptor,
}

pub struct Call<'a> {
    listener: BorrowedFd<'a>,
    id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

impl<'a> Call<'a> {
    pub(super) fn new(listener: BorrowedFd<'a>, notification: &libc::seccomp_notif) -> Self {
        Self {
            listener,
            id: notification.id,
            thread: notification.pid,
            number: notification.data.nr.into(),
            arguments: notification.data.args,
        }
    }

    /// If the caller has gone, what was read of it may be another process's.
    pub fn is_waiting(&self) -> bool {
        sys::notify::is_waiting(self.listener, self.id)
    }

    /// Gives the caller a descriptor, as an `open` with these flags would, and returns its number.
    pub fn give(&self, file: BorrowedFd<'_>, flags: i32) -> rustix::io::Result<i64> {
        let flags = (flags & libc::O_CLOEXEC).cast_unsigned();
        sys::notify::add_descriptor(self.listener, self.id, file, flags)
    }

    /// An argument's low half, which is all that the kernel reads of an `int`.
    pub fn int(&self, index: usize) -> i32 {
        let low = u32::try_from(self.arguments[index] & u64::from(u32::MAX));
        low.unwrap_or(0).cast_signed()
    }

    /// Up to `length` bytes of what an argument points to.
    pub fn memory(&self, index: usize, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec {
            base: usize::try_from(self.arguments[index]).unwrap_or(0),
            len: length,
        };
        let caller = Pid::from_raw(self.thread.cast_signed());
        let read = process_vm_readv(caller, &mut [IoSliceMut::new(&mut bytes)], &[remote]);
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    /// An absolute path as the command sees it, with its links yet to be followed.
    pub fn path(&self, place: Place) -> Option<PathBuf> {
        let text = |index: usize| match self.arguments[index] {
            0 => Some(PathBuf::new()),
            _ => [256, 4096].into_iter().find_map(|length| {
                let bytes = self.memory(index, length);
                Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes()).into())
            }),
        };
        let is_named = |path: &PathBuf| !path.as_os_str().is_empty();
        match place {
            Place::Named(index) => self.absolute(libc::AT_FDCWD, &text(index).filter(is_named)?),
            Place::At(index) => self.absolute(self.int(index), &text(index + 1)?),
            Place::Descriptor => self.absolute(self.int(0), Path::new("")),
        }
    }

    fn absolute(&self, folder: i32, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() {
            return Some(path.to_owned());
        }
        let link = match folder {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            // The standard streams are the caller's own, whatever files they are.
            0..=2 if path.as_os_str().is_empty() => return None,
            descriptor => format!("/proc/{}/fd/{descriptor}", self.thread),
        };
        let base = fs::read_link(link).ok().filter(|base| base.is_absolute());
        Some(base?.join(path))
    }

    /// The socket address in an argument, whose length is in the next.
    pub fn address(&self, index: usize) -> Option<Address> {
        let length = usize::try_from(self.int(index + 1)).ok()?;
        let bytes = self.memory(index, length.min(size_of::<libc::sockaddr_un>()));
        let (family, rest) = bytes.split_first_chunk()?;
        let port = || rest.first_chunk().copied().map(u16::from_be_bytes);
        Some(match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => {
                let address = Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?);
                Address::Inet((address, port()?).into())
            }
            libc::AF_INET6 => {
                let address = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
                Address::Inet((address, port()?).into())
            }
            libc::AF_UNIX => match rest.split_first()? {
                (0, name) => Address::Abstract(name.to_vec()),
                _ => {
                    let path = OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?);
                    Address::Path(self.absolute(libc::AT_FDCWD, path.as_ref())?)
                }
            },
            _ => return None,
        })
    }
}
