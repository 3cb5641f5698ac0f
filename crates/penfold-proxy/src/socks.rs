//! SOCKS5's CONNECT (RFC 1928) with its password method (RFC 1929), as a server and as a client.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use penfold_policy::{Destination, HostName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::error::Failure;
use crate::proxy::Proxy;
use crate::{ProxyConfig, dial, limits};

pub(crate) const VERSION: u8 = 5;
const PASSWORD_VERSION: u8 = 1;
const CONNECT: u8 = 1;

mod method {
    pub const NONE: u8 = 0;
    pub const PASSWORD: u8 = 2;
    pub const UNACCEPTABLE: u8 = 0xff;
}

mod address_type {
    pub const V4: u8 = 1;
    pub const NAME: u8 = 3;
    pub const V6: u8 = 4;
}

mod status {
    pub const SUCCEEDED: u8 = 0;
    pub const FAILED: u8 = 1;
    pub const NOT_ALLOWED: u8 = 2;
    pub const HOST_UNREACHABLE: u8 = 4;
    pub const REFUSED: u8 = 5;
    pub const BAD_COMMAND: u8 = 7;
    pub const BAD_ADDRESS: u8 = 8;
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(crate) async fn serve(proxy: &Proxy, mut client: TcpStream) -> io::Result<()> {
    let request = read_request(&mut client, &proxy.config);
    let destination = dial::within(limits::HANDSHAKE, request).await?;
    let status = match Box::pin(proxy.open_tunnel(&destination)).await {
        Ok(server) => {
            reply(&mut client, status::SUCCEEDED).await?;
            return proxy.join(client.into(), server).await;
        }
        Err(Failure::Denied(_)) => status::NOT_ALLOWED,
        Err(Failure::Upstream { .. }) => status::FAILED,
        Err(Failure::Unreachable { source, .. })
            if source.kind() == ErrorKind::ConnectionRefused =>
        {
            status::REFUSED
        }
        Err(_) => status::HOST_UNREACHABLE,
    };
    reply(&mut client, status).await
}

/// Reads not a byte more than the handshake, so what follows it stays in the socket.
pub(crate) async fn read_request(
    client: &mut impl Stream,
    config: &ProxyConfig,
) -> io::Result<Destination> {
    authenticate(client, config).await?;
    let status = match read_message(client).await? {
        (CONNECT, Some(destination)) => return Ok(destination),
        (CONNECT, None) => status::BAD_ADDRESS,
        _ => status::BAD_COMMAND,
    };
    reply(client, status).await?;
    Err(ErrorKind::Unsupported.into())
}

async fn authenticate(client: &mut impl Stream, config: &ProxyConfig) -> io::Result<()> {
    expect(client, VERSION).await?;
    let methods = read_counted(client).await?;
    if config.accepts(None) && methods.contains(&method::NONE) {
        return client.write_all(&[VERSION, method::NONE]).await;
    }
    if !methods.contains(&method::PASSWORD) {
        client.write_all(&[VERSION, method::UNACCEPTABLE]).await?;
        return Err(ErrorKind::PermissionDenied.into());
    }
    client.write_all(&[VERSION, method::PASSWORD]).await?;
    expect(client, PASSWORD_VERSION).await?;
    let _user = read_counted(client).await?;
    let is_valid = config.accepts(Some(&read_counted(client).await?));
    let verdict = [PASSWORD_VERSION, u8::from(!is_valid)];
    client.write_all(&verdict).await?;
    match is_valid {
        true => Ok(()),
        false => Err(ErrorKind::PermissionDenied.into()),
    }
}

/// The bound address is left at zero: no client of CONNECT needs it, and it describes the host.
async fn reply(client: &mut impl Stream, status: u8) -> io::Result<()> {
    let message = [VERSION, status, 0, address_type::V4, 0, 0, 0, 0, 0, 0];
    client.write_all(&message).await
}

/// Has an upstream proxy connect to a destination, which it resolves itself.
pub(crate) async fn ask_to_connect(
    server: &mut impl Stream,
    to: &Destination,
    login: Option<&(String, String)>,
) -> io::Result<()> {
    log_in(server, login).await?;
    let address = match &to.host {
        HostName::Name(name) => [vec![address_type::NAME], counted(name)?].concat(),
        HostName::Address(IpAddr::V4(ip)) => [&[address_type::V4], &ip.octets()[..]].concat(),
        HostName::Address(IpAddr::V6(ip)) => [&[address_type::V6], &ip.octets()[..]].concat(),
    };
    let request = [&[VERSION, CONNECT, 0], &address[..], &to.port.to_be_bytes()];
    server.write_all(&request.concat()).await?;
    match read_message(server).await? {
        (status::SUCCEEDED, _) => Ok(()),
        (status, _) => Err(io::Error::other(format!(
            "it answered with SOCKS5 status {status} for {to}"
        ))),
    }
}

async fn log_in(server: &mut impl Stream, login: Option<&(String, String)>) -> io::Result<()> {
    let greeting: &[u8] = match login {
        Some(_) => &[VERSION, 2, method::NONE, method::PASSWORD],
        None => &[VERSION, 1, method::NONE],
    };
    server.write_all(greeting).await?;
    expect(server, VERSION).await?;
    let is_welcome = match (server.read_u8().await?, login) {
        (method::NONE, _) => true,
        (method::PASSWORD, Some((user, password))) => {
            let message = [vec![PASSWORD_VERSION], counted(user)?, counted(password)?];
            server.write_all(&message.concat()).await?;
            matches!(read_array(server).await?, [_, status::SUCCEEDED])
        }
        _ => false,
    };
    match is_welcome {
        true => Ok(()),
        false => Err(io::Error::other("it wants a valid user name and password")),
    }
}

/// A request and a reply have one shape: a command or status, then an address, if it is valid.
async fn read_message(stream: &mut impl Stream) -> io::Result<(u8, Option<Destination>)> {
    expect(stream, VERSION).await?;
    let [code, _reserved, address_type] = read_array(stream).await?;
    let host = match address_type {
        address_type::V4 => Some(HostName::Address(read_array::<4>(stream).await?.into())),
        address_type::V6 => {
            let address = IpAddr::from(read_array::<16>(stream).await?);
            Some(HostName::Address(address.to_canonical()))
        }
        address_type::NAME => {
            let name = String::from_utf8(read_counted(stream).await?);
            name.ok().and_then(|name| name.parse().ok())
        }
        _ => return Ok((code, None)),
    };
    let port = stream.read_u16().await?;
    let host = host.filter(|_| port != 0);
    Ok((code, host.map(|host| Destination { host, port })))
}

async fn expect(stream: &mut impl Stream, version: u8) -> io::Result<()> {
    match stream.read_u8().await? == version {
        true => Ok(()),
        false => Err(io::Error::other("it does not speak SOCKS5")),
    }
}

async fn read_array<const N: usize>(stream: &mut impl Stream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn read_counted(stream: &mut impl Stream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

fn counted(text: &str) -> io::Result<Vec<u8>> {
    let length = u8::try_from(text.len())
        .map_err(|_| io::Error::other("SOCKS5 takes at most 255 bytes for a name or password"))?;
    Ok([&[length], text.as_bytes()].concat())
}
