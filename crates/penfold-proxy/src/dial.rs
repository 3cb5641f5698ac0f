//! Resolving names and opening connections.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use penfold_policy::{Destination, HostName};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{self, JoinSet};
use tokio::time;

/// How long an address has to itself before the next is tried as well (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// Looks a name up, and may block.
pub(crate) type Resolver = fn(&str) -> io::Result<Vec<IpAddr>>;

/// Makes an unconnected TCP socket for an address.
pub(crate) type Sockets = dyn Fn(SocketAddr) -> io::Result<Socket> + Send + Sync;

pub(crate) fn system_resolver(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok((name, 0).to_socket_addrs()?.map(|a| a.ip()).collect())
}

pub(crate) fn own_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM, None)
}

/// Fails with `TimedOut` when the work takes longer than the limit.
pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let result = time::timeout(limit, work).await;
    result.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
}

pub(crate) async fn resolve(
    destination: &Destination,
    resolver: Resolver,
) -> io::Result<Vec<SocketAddr>> {
    let addresses = match destination.host.clone() {
        HostName::Address(address) => vec![address],
        HostName::Name(name) => task::spawn_blocking(move || resolver(&name)).await??,
    };
    let with_port = |address: IpAddr| SocketAddr::new(address.to_canonical(), destination.port);
    Ok(addresses.into_iter().map(with_port).collect())
}

/// Connects to the first address that answers. One that stays silent does not hold up the rest.
pub(crate) async fn connect(addresses: &[SocketAddr], sockets: &Sockets) -> io::Result<TcpStream> {
    let mut untried = addresses.iter();
    let mut attempts = JoinSet::new();
    let mut first_error = None;
    loop {
        if let Some(&address) = untried.next() {
            attempts.spawn(attempt(sockets(address), address));
        }
        let finished = tokio::select! {
            finished = attempts.join_next() => finished,
            () = time::sleep(HEAD_START), if untried.len() > 0 => continue,
        };
        match finished.transpose()? {
            Some(Ok(stream)) => return Ok(stream),
            Some(Err(error)) => first_error = first_error.or(Some(error)),
            None => return Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into())),
        }
    }
}

/// Options that only add speed, so a refusal of one is no fault.
pub(crate) fn tune(socket: &Socket, peer: SocketAddr) {
    let _ = socket.set_tcp_nodelay(true);
    // Loopback has no delay to cover: deep buffers only outgrow the processor's cache.
    if cfg!(target_os = "linux") && peer.ip().is_loopback() {
        let _ = socket.set_send_buffer_size(256 * 1024);
        let _ = socket.set_recv_buffer_size(512 * 1024);
        // BBR would pace each packet with a timer.
        #[cfg(target_os = "linux")]
        let _ = socket.set_tcp_congestion(b"reno");
    }
}

async fn attempt(socket: io::Result<Socket>, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = socket?;
    socket.set_nonblocking(true)?;
    tune(&socket, address);
    let socket = TcpSocket::from_std_stream(socket.into());
    socket.connect(address).await
}
