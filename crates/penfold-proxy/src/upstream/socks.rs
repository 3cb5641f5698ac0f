//! The client of an upstream SOCKS5 proxy.

use std::io;
use std::net::IpAddr;

use penfold_policy::{Destination, HostName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::socks::{
    CONNECT, PASSWORD_VERSION, Stream, VERSION, address_type, expect, method, read_array,
    read_message, status,
};

/// A user name and a password.
pub(crate) type Login = (Vec<u8>, Vec<u8>);

/// Has an upstream proxy connect to a destination, which it resolves itself.
pub(crate) async fn ask_to_connect(
    server: &mut impl Stream,
    to: &Destination,
    login: Option<&Login>,
) -> io::Result<()> {
    log_in(server, login).await?;
    let address = match &to.host {
        HostName::Name(name) => [vec![address_type::NAME], counted(name.as_bytes())?].concat(),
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

async fn log_in(server: &mut impl Stream, login: Option<&Login>) -> io::Result<()> {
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

fn counted(text: &[u8]) -> io::Result<Vec<u8>> {
    let length = u8::try_from(text.len())
        .map_err(|_| io::Error::other("SOCKS5 takes at most 255 bytes for a name or password"))?;
    Ok([&[length], text].concat())
}
