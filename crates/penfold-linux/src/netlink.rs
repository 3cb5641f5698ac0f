//! The few netlink requests that penfold makes; see netlink(7), rtnetlink(7) and sock_diag(7).

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER_BYTES: usize = 16;
const REQUEST: u16 = 0x1;
const ACK: u16 = 0x4;
const DUMP: u16 = 0x300;
const CREATE: u16 = 0x400;
const ERROR: u16 = 2;
const DONE: u16 = 3;
const INET: u8 = 2;
const INET6: u8 = 10;
const TCP: u8 = 6;
const UDP: u8 = 17;
/// In every network namespace.
const LOOPBACK_INDEX: u32 = 1;

pub const DNS_PORT: u16 = 53;

pub fn raise_loopback() -> io::Result<()> {
    const UP: u32 = 1;
    // `ifinfomsg`: family and type, index, flags, and the mask of flags to change.
    let link = [0, LOOPBACK_INDEX, UP, UP].map(u32::to_ne_bytes);
    request(None, libc::RTM_NEWLINK, ACK, link.as_flattened()).map(drop)
}

/// Delivers UDP for one name server's port to this namespace. The route is in a table of its own,
/// so no interface gains an address and all else stays unreachable.
pub fn divert_name_server(server: Ipv4Addr) -> io::Result<()> {
    const TABLE: u8 = 53;
    const FR_ACT_TO_TBL: u8 = 1;
    const FRA_IP_PROTO: u16 = 22;
    const FRA_DPORT_RANGE: u16 = 24;
    let rule = [
        vec![INET, 0, 0, 0, TABLE, 0, 0, FR_ACT_TO_TBL, 0, 0, 0, 0],
        attribute(FRA_IP_PROTO, &[UDP]),
        attribute(FRA_DPORT_RANGE, [DNS_PORT.to_ne_bytes(); 2].as_flattened()),
    ];
    request(None, libc::RTM_NEWRULE, ACK | CREATE, &rule.concat())?;
    let (origin, scope, kind) = (libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL);
    let route = [
        vec![INET, 32, 0, 0, TABLE, origin, scope, kind, 0, 0, 0, 0],
        attribute(libc::RTA_DST, &server.octets()),
        attribute(libc::RTA_OIF, &LOOPBACK_INDEX.to_ne_bytes()),
        attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets()),
    ];
    request(None, libc::RTM_NEWROUTE, ACK | CREATE, &route.concat()).map(drop)
}

/// The addresses at which sockets of this network namespace wait on a port. `/proc/net/tcp` would
/// walk the table of every connection too, which takes milliseconds.
pub fn servers(port: u16, is_tcp: bool) -> io::Result<Vec<SocketAddr>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const LISTENING: u32 = 1 << 10;
    const UNCONNECTED: u32 = 1 << 7;
    let (protocol, states) = match is_tcp {
        true => (TCP, LISTENING),
        false => (UDP, UNCONNECTED),
    };
    let mut found = Vec::new();
    for family in [INET, INET6] {
        // `inet_diag_req_v2`, whose socket id starts with the local port.
        let start = [family, protocol, 0, 0];
        let query = [
            &start[..],
            &states.to_ne_bytes(),
            &port.to_be_bytes(),
            &[0; 46],
        ];
        let diag = Some(net::netlink::SOCK_DIAG);
        let replies = request(diag, SOCK_DIAG_BY_FAMILY, DUMP, &query.concat())?;
        found.extend(replies.iter().filter_map(|reply| local_address(reply)));
    }
    Ok(found)
}

/// Reads an `inet_diag_msg`.
fn local_address(reply: &[u8]) -> Option<SocketAddr> {
    let port = u16::from_be_bytes(*reply.get(4..)?.first_chunk()?);
    let address = reply.get(8..)?;
    let address = match *reply.first()? {
        INET => IpAddr::from(*address.first_chunk::<4>()?),
        _ => IpAddr::from(*address.first_chunk::<16>()?),
    };
    Some(SocketAddr::new(address, port))
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(4 + value.len()).unwrap_or(u16::MAX);
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// Sends one message to the kernel, and returns the body of each reply.
fn request(
    protocol: Option<Protocol>,
    kind: u16,
    flags: u16,
    body: &[u8],
) -> io::Result<Vec<Vec<u8>>> {
    let (family, cloexec) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
    let socket = net::socket_with(family, SocketType::RAW, cloexec, protocol)?;
    let length = u32::try_from(HEADER_BYTES + body.len()).map_err(io::Error::other)?;
    let (kind, flags) = (kind.to_ne_bytes(), (REQUEST | flags).to_ne_bytes());
    let message = [&length.to_ne_bytes()[..], &kind, &flags, &[0; 8], body];
    net::send(&socket, &message.concat(), SendFlags::empty())?;

    let (mut buffer, mut replies) = (vec![0; 8 << 10], Vec::new());
    loop {
        let (received, _) = net::recv(&socket, &mut buffer, RecvFlags::empty())?;
        let mut rest = &buffer[..received];
        while let Some([a, b, c, d, kind @ ..]) = rest.first_chunk::<6>() {
            let length = u32::from_ne_bytes([*a, *b, *c, *d]) as usize;
            let body = rest.get(HEADER_BYTES..length);
            let body = body.ok_or(io::ErrorKind::InvalidData)?;
            if let ERROR | DONE = u16::from_ne_bytes(*kind) {
                return match body.first_chunk().copied().map(i32::from_ne_bytes) {
                    Some(negated @ ..0) => Err(io::Error::from_raw_os_error(-negated)),
                    _ => Ok(replies),
                };
            }
            replies.push(body.to_vec());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[test]
    fn servers_are_found_by_port_and_protocol() {
        let tcp = TcpListener::bind("127.0.0.2:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.3:0").unwrap();
        for (address, is_tcp) in [(tcp.local_addr(), true), (udp.local_addr(), false)] {
            let address = address.unwrap();
            assert!(servers(address.port(), is_tcp).unwrap().contains(&address));
            assert!(!servers(address.port(), !is_tcp).unwrap().contains(&address));
        }
    }
}
