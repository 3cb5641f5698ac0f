//! Servers and clients. A server answers `served N`, where N counts its callers, so the answer to a
//! control shows whether anything arrived before it.

use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use data_encoding::BASE64;
use socket2::{SockAddr, Socket, Type};

use crate::{Reply, misused, parse, uninterrupted};

const PATIENCE: Duration = Duration::from_secs(20);

pub fn take(step: &[&str]) -> Option<Reply> {
    Some(match *step {
        ["listen", endpoint] => listen(endpoint),
        ["call", endpoint] => call(endpoint),
        ["proxy", protocol, endpoint] => through_proxy(protocol, endpoint.strip_prefix("tcp:")?),
        _ => return None,
    })
}

/// An endpoint is `tcp:`, `udp:`, `unix:` or `unixgram:` and an address. `@` starts an abstract one.
fn socket_for(endpoint: &str) -> io::Result<(Socket, SockAddr, Type)> {
    let (scheme, place) = endpoint.split_once(':').unwrap_or_default();
    let unix = || SockAddr::unix(place.replacen('@', "\0", 1));
    let (address, kind) = match scheme {
        "tcp" => (parse::<SocketAddr>(place).into(), Type::STREAM),
        "udp" => (parse::<SocketAddr>(place).into(), Type::DGRAM),
        "unix" => (unix()?, Type::STREAM),
        "unixgram" => (unix()?, Type::DGRAM),
        _ => misused(endpoint),
    };
    Ok((Socket::new(address.domain(), kind, None)?, address, kind))
}

/// Returns the endpoint, with the port that the system chose.
fn listen(endpoint: &str) -> Reply {
    let (socket, address, kind) = socket_for(endpoint)?;
    if cfg!(unix) && kind == Type::STREAM && !address.is_unix() {
        // As the trial of a free port does, which so passes one that is in TIME_WAIT; see socket(7).
        socket.set_reuse_address(true)?;
    }
    socket.bind(&address)?;
    let bound = socket.local_addr()?.as_socket();
    if kind == Type::STREAM {
        socket.listen(128)?;
        thread::spawn(move || serve_streams(&socket));
    } else {
        thread::spawn(move || serve_datagrams(&socket));
    }
    Ok(bound.map_or(endpoint.to_owned(), |bound| {
        format!("{}{bound}", &endpoint[..4])
    }))
}

fn serve_streams(socket: &Socket) -> io::Result<()> {
    for count in 1.. {
        let (stream, _) = uninterrupted(|| socket.accept())?;
        thread::spawn(move || {
            read_head(&stream)?;
            let body = format!("served {count}");
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}", body.len());
            write!(&stream, "{head}\r\nConnection: close\r\n\r\n{body}")
        });
    }
    Ok(())
}

fn serve_datagrams(socket: &Socket) -> io::Result<()> {
    for count in 1.. {
        let (_, caller) = uninterrupted(|| socket.recv_from(&mut [MaybeUninit::uninit(); 64]))?;
        // A caller in another network namespace cannot be answered, and still counts.
        let _ = socket.send_to(format!("served {count}").as_bytes(), &caller);
    }
    Ok(())
}

fn call(endpoint: &str) -> Reply {
    let (socket, address, kind) = socket_for(endpoint)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    if kind == Type::STREAM {
        uninterrupted(|| socket.connect(&address))?;
        return get(&socket, "/", "localhost", "");
    }
    if address.is_unix() {
        // An empty name asks the kernel for one, which the answer needs.
        socket.bind(&SockAddr::unix("")?)?;
    }
    uninterrupted(|| socket.connect(&address))?;
    socket.send(b"hello")?;
    let mut answer = [0; 64];
    let length = uninterrupted(|| (&socket).read(&mut answer))?;
    Ok(String::from_utf8_lossy(&answer[..length]).into())
}

/// Fetches from `HOST:PORT` through the proxy that the variables name.
fn through_proxy(protocol: &str, target: &str) -> Reply {
    let url = env::var("HTTPS_PROXY").map_err(io::Error::other)?;
    let authority = url.trim_start_matches("http://").trim_end_matches('/');
    let (login, proxy) = authority.rsplit_once('@').unwrap_or(("", authority));
    let stream = TcpStream::connect(proxy)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let header = match login {
        "" => String::new(),
        _ => format!(
            "Proxy-Authorization: Basic {}\r\n",
            BASE64.encode(login.as_bytes())
        ),
    };
    match protocol {
        "http" => return get(&stream, &format!("http://{target}/"), target, &header),
        "connect" => {
            write!(
                &stream,
                "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{header}\r\n"
            )?;
            let head = read_head(&stream)?;
            if !is_success(&head) {
                return Err(io::Error::other(head));
            }
        }
        "socks" => socks_handshake(&stream, login, target)?,
        _ => misused(protocol),
    }
    get(&stream, "/", target, "")
}

/// RFC 1928, with the login of RFC 1929.
fn socks_handshake(mut stream: &TcpStream, login: &str, target: &str) -> io::Result<()> {
    let counted = |text: &str| [&[u8::try_from(text.len()).unwrap_or(0)], text.as_bytes()].concat();
    let mut exchange = |request: &[u8], length: usize, expected: u8| {
        let mut answer = vec![0; length];
        stream.write_all(request)?;
        stream.read_exact(&mut answer)?;
        match answer[1] == expected {
            true => Ok(()),
            false => Err(io::Error::other(format!("SOCKS answer {answer:?}"))),
        }
    };
    if let Some((user, password)) = login.split_once(':') {
        exchange(&[5, 1, 2], 2, 2)?;
        exchange(&[vec![1], counted(user), counted(password)].concat(), 2, 0)?;
    } else {
        exchange(&[5, 1, 0], 2, 0)?;
    }
    let (host, port) = target.rsplit_once(':').unwrap_or_default();
    let port = parse::<u16>(port).to_be_bytes();
    exchange(&[&[5, 1, 0, 3], &counted(host)[..], &port].concat(), 10, 0)
}

fn get(mut stream: impl Read + Write, resource: &str, host: &str, header: &str) -> Reply {
    let head =
        format!("GET {resource} HTTP/1.1\r\nHost: {host}\r\n{header}Connection: close\r\n\r\n");
    stream.write_all(head.as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    match response.split_once("\r\n\r\n") {
        Some((head, body)) if is_success(head) => Ok(body.to_owned()),
        _ => Err(io::Error::other(response)),
    }
}

fn is_success(head: &str) -> bool {
    head.split(' ').nth(1) == Some("200")
}

fn read_head(stream: impl Read) -> Reply {
    let (mut reader, mut head) = (BufReader::with_capacity(1, stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    Ok(head)
}
