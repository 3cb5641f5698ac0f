//! The sockets of the run's own network that the launcher serves.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::socket::{setsockopt, sockopt::IpTransparent};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::netlink::{self, DNS_PORT};
use crate::protocol::{Channel, Event, WantSocket};

const BACKLOG: i32 = 1024;

/// Sends the launcher one listener for each address, in order.
pub fn send_listeners(launcher: &Channel, addresses: &[SocketAddr]) -> io::Result<()> {
    for address in addresses {
        match listen(address) {
            // The machine may have no IPv6.
            Err(_) if address.is_ipv6() => launcher.send(&Event::Socket),
            listener => launcher.send_with(&Event::Socket, &[listener?.as_fd()])?,
        }
    }
    Ok(())
}

/// Sends the launcher a socket that gets the queries for a name server.
pub fn send_name_server(launcher: &Channel, address: Ipv4Addr) {
    let bind = || {
        let socket = socket(false, SocketType::DGRAM)?;
        if !address.is_loopback() {
            netlink::divert_name_server(address)?;
            // This allows an address that no interface has; see ip(7).
            setsockopt(&socket, IpTransparent, &true)?;
        }
        net::bind(&socket, &SocketAddr::from((address, DNS_PORT)))?;
        Ok(socket)
    };
    send_if_possible(launcher, bind());
}

/// Answers one request for an unconnected socket. Returns whether more can come.
pub fn answer(requests: &Channel) -> bool {
    let request = requests.receive::<WantSocket>();
    let made = request.map(|request| socket(request.message.is_ipv6, SocketType::STREAM));
    made.map(|made| send_if_possible(requests, made)).is_some()
}

/// The launcher waits for the message, and can do without the socket.
fn send_if_possible(launcher: &Channel, socket: io::Result<OwnedFd>) {
    let sent = socket.and_then(|socket| launcher.send_with(&Event::Socket, &[socket.as_fd()]));
    if sent.is_err() {
        launcher.send(&Event::Socket);
    }
}

fn listen(address: &SocketAddr) -> io::Result<OwnedFd> {
    let listener = socket(address.is_ipv6(), SocketType::STREAM)?;
    sockopt::set_socket_reuseaddr(&listener, true)?;
    net::bind(&listener, address)?;
    net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

fn socket(is_ipv6: bool, kind: SocketType) -> io::Result<OwnedFd> {
    let family = match is_ipv6 {
        true => AddressFamily::INET6,
        false => AddressFamily::INET,
    };
    Ok(net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?)
}
