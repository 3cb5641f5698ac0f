//! The run's own network, and the sockets in it that the launcher serves.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Result;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::{self, Pid, PidfdFlags};
use rustix::thread::{self, ThreadNameSpaceType, UnshareFlags};

use super::blueprint::Network;
use super::{Channel, Failure, Message, Step};
use crate::sys::{self, Inherited};

const BACKLOG: i32 = 1024;
const DNS_PORT: u16 = 53;

/// Moves this process into a new network, which has only a loopback.
pub fn create() -> std::result::Result<(), Failure> {
    sys::process::unshare(UnshareFlags::NEWNET).map_err(Step::UserNamespace.failed())?;
    socket(false, SocketType::DGRAM)
        .and_then(|socket| sys::misc::raise_loopback(socket.as_fd()))
        .map_err(Step::Network.failed())
}

/// Enters the command's network namespace, and sends the launcher its sockets, in order.
pub fn join(network: &Network, command: Pid, launcher: &Channel<Inherited>) -> Result<()> {
    let pidfd = process::pidfd_open(command, PidfdFlags::empty())?;
    thread::move_into_thread_name_spaces(pidfd.as_fd(), ThreadNameSpaceType::NETWORK)?;
    for address in &network.listeners {
        match listen(address) {
            // The machine may have no IPv6.
            Err(_) if address.is_ipv6() => launcher.send(Message::Socket),
            listener => launcher.send_with(Message::Socket, Some(listener?.as_fd()))?,
        }
    }
    if let Some(address) = network.name_server {
        send_if_possible(launcher, bind_name_server(address));
    }
    Ok(())
}

/// Answers a request for an unconnected socket.
pub fn send_socket(requests: &Channel<Inherited>, is_ipv6: bool) {
    send_if_possible(requests, socket(is_ipv6, SocketType::STREAM));
}

/// The launcher waits for the message, and can do without the socket.
fn send_if_possible(launcher: &Channel<Inherited>, socket: Result<OwnedFd>) {
    let sent = socket.and_then(|socket| launcher.send_with(Message::Socket, Some(socket.as_fd())));
    if sent.is_err() {
        launcher.send(Message::Socket);
    }
}

fn listen(address: &SocketAddr) -> Result<OwnedFd> {
    let listener = socket(address.is_ipv6(), SocketType::STREAM)?;
    sockopt::set_socket_reuseaddr(&listener, true)?;
    net::bind(&listener, address)?;
    net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

fn bind_name_server(address: Ipv4Addr) -> Result<OwnedFd> {
    let socket = socket(false, SocketType::DGRAM)?;
    if !address.is_loopback() {
        sys::misc::add_loopback_address(socket.as_fd(), address)?;
    }
    net::bind(&socket, &SocketAddr::from((address, DNS_PORT)))?;
    Ok(socket)
}

fn socket(is_ipv6: bool, kind: SocketType) -> Result<OwnedFd> {
    let family = if is_ipv6 {
        AddressFamily::INET6
    } else {
        AddressFamily::INET
    };
    net::socket_with(family, kind, SocketFlags::CLOEXEC, None)
}
