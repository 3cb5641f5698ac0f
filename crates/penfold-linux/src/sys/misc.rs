//! Mount attributes and network interfaces.

use std::ffi::{CStr, c_char, c_short, c_ulong};
use std::mem::zeroed;
use std::net::Ipv4Addr;
use std::os::fd::BorrowedFd;

use rustix::io::Result;
use rustix::mount::MountAttrFlags;

use super::{address, call, number, word};

/// Sets attributes on a mount and all below it, and stops mounts propagating to or from them. With
/// an empty path, the descriptor is the mount.
pub fn restrict_mounts(folder: BorrowedFd<'_>, path: &CStr, set: MountAttrFlags) -> Result<()> {
    let attributes = libc::mount_attr {
        attr_set: set.bits().into(),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    let flags = word(libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    let given = [
        number(folder),
        address(path),
        flags,
        address(&attributes),
        size_of_val(&attributes),
    ];
    // SAFETY: the path is a valid string, and the size is that of the attributes.
    unsafe { call(libc::SYS_mount_setattr, given) }.map(drop)
}

fn interface_request(name: &CStr) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { zeroed() };
    for (place, byte) in request.ifr_name.iter_mut().zip(name.to_bytes()) {
        *place = c_char::from_ne_bytes([*byte]);
    }
    request
}

fn configure_interface(
    socket: BorrowedFd<'_>,
    command: c_ulong,
    request: &libc::ifreq,
) -> Result<()> {
    // SAFETY: both commands that are used here only read one `ifreq`.
    unsafe {
        call(
            libc::SYS_ioctl,
            [number(socket), word(command), address(request)],
        )
    }
    .map(drop)
}

/// Brings up the loopback interface of the socket's namespace.
pub fn raise_loopback(socket: BorrowedFd<'_>) -> Result<()> {
    const UP: c_short = 1;
    let mut request = interface_request(c"lo");
    request.ifr_ifru.ifru_flags = UP;
    configure_interface(socket, libc::SIOCSIFFLAGS, &request)
}

/// Gives the loopback interface one more address, and that address only.
pub fn add_loopback_address(socket: BorrowedFd<'_>, added: Ipv4Addr) -> Result<()> {
    const INET: libc::sa_family_t = 2;
    for (command, value) in [
        (libc::SIOCSIFADDR, added),
        (libc::SIOCSIFNETMASK, Ipv4Addr::BROADCAST),
    ] {
        let mut data = [0; 14];
        data[2..6].copy_from_slice(&value.octets().map(|byte| c_char::from_ne_bytes([byte])));
        let mut request = interface_request(c"lo:dns");
        request.ifr_ifru.ifru_addr = libc::sockaddr {
            sa_family: INET,
            sa_data: data,
        };
        configure_interface(socket, command, &request)?;
    }
    Ok(())
}
