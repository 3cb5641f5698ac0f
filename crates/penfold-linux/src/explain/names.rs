//! The name server that an observed run talks to. It refuses every query, as the closed network
//! would, but learns the name, which no `connect` shows.

use std::fs;
use std::net::{Ipv4Addr, UdpSocket};

use simple_dns::{Packet, PacketFlag, RCODE};

/// The first IPv4 name server of the host's.
pub fn name_server() -> Option<Ipv4Addr> {
    let text = fs::read_to_string("/etc/resolv.conf").ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok())
}

/// Answers one query, and returns the name in it.
pub fn refuse_query(socket: &UdpSocket) -> Option<String> {
    let mut buffer = [0; 1500];
    socket.set_nonblocking(true).ok()?;
    let (length, asker) = socket.recv_from(&mut buffer).ok()?;
    let query = Packet::parse(&buffer[..length]).ok()?;
    let name = query.questions.first()?.qname.to_string();
    let mut reply = Packet::new_reply(query.id());
    reply.questions = query.questions;
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    *reply.rcode_mut() = RCODE::Refused;
    socket.send_to(&reply.build_bytes_vec().ok()?, asker).ok()?;
    Some(name).filter(|name| !name.ends_with(".arpa") && !name.contains(['*', ':']))
}
