//! The messages of SOCKS5's CONNECT (RFC 1928) and of its password method (RFC 1929).

use std::io;
use std::net::IpAddr;

use penfold_policy::{Destination, HostName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

pub(crate) const VERSION: u8 = 5;
pub(crate) const PASSWORD_VERSION: u8 = 1;
pub(crate) const CONNECT: u8 = 1;

pub(crate) mod method {
    pub const NONE: u8 = 0;
    pub const PASSWORD: u8 = 2;
    pub const UNACCEPTABLE: u8 = 0xff;
}

pub(crate) mod address_type {
    pub const V4: u8 = 1;
    pub const NAME: u8 = 3;
    pub const V6: u8 = 4;
}

pub(crate) mod status {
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

/// A request and a reply have one shape: a command or status, then an address, if it is valid.
pub(crate) async fn read_message(
    stream: &mut impl Stream,
) -> io::Result<(u8, Option<Destination>)> {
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

pub(crate) async fn expect(stream: &mut impl Stream, version: u8) -> io::Result<()> {
    match stream.read_u8().await? == version {
        true => Ok(()),
        false => Err(io::Error::other("it does not speak SOCKS5")),
    }
}

pub(crate) async fn read_array<const N: usize>(stream: &mut impl Stream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

pub(crate) async fn read_counted(stream: &mut impl Stream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
