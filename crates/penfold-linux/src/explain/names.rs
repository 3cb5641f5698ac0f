//! The name server that an observed run talks to. It refuses every query, as the closed network
//! would, but learns the name, which no `connect` shows.

use std::fs;
use std::net::{Ipv4Addr, UdpSocket};

use simple_dns::{Packet, PacketFlag, RCODE};

const SETTINGS: &str = "/etc/resolv.conf";

/// The first IPv4 name server of the host's.
pub fn name_server() -> Option<Ipv4Addr> {
    let text = fs::read_to_string(SETTINGS).ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok())
}

pub fn is_a_search_domain(domain: &str) -> bool {
    let text = fs::read_to_string(SETTINGS).unwrap_or_default();
    let lists = text
        .lines()
        .filter_map(|line| line.strip_prefix("search").or(line.strip_prefix("domain")));
    let mut listed = lists.flat_map(str::split_whitespace);
    listed.any(|one| one.trim_end_matches('.').eq_ignore_ascii_case(domain))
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
