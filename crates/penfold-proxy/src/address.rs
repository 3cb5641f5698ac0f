//! The addresses that a name may not lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

/// From IANA's registry of special-purpose addresses. 198.18.0.0/15 is left out, because VPN
/// clients answer with it for public names.
const INTERNAL_V4: [(Ipv4Net, &str); 10] = [
    (v4([0, 0, 0, 0], 8), "unspecified"),
    (v4([10, 0, 0, 0], 8), "private"),
    (v4([100, 64, 0, 0], 10), "carrier-grade NAT"),
    (v4([127, 0, 0, 0], 8), "loopback"),
    (v4([169, 254, 0, 0], 16), "link-local"),
    (v4([172, 16, 0, 0], 12), "private"),
    (v4([192, 0, 0, 0], 24), "reserved"),
    (v4([192, 168, 0, 0], 16), "private"),
    (v4([224, 0, 0, 0], 4), "multicast"),
    (v4([240, 0, 0, 0], 4), "reserved"),
];

const INTERNAL_V6: [(Ipv6Net, &str); 6] = [
    (Ipv6Net::new_assert(Ipv6Addr::LOCALHOST, 128), "loopback"),
    (v6([0x2001, 0], 32), "Teredo"),
    (v6([0xfc00, 0], 7), "private"),
    (v6([0xfe80, 0], 10), "link-local"),
    (v6([0xfec0, 0], 10), "private"),
    (v6([0xff00, 0], 8), "multicast"),
];

const GLOBAL_UNICAST: Ipv6Net = v6([0x2000, 0], 3);

const fn v4([a, b, c, d]: [u8; 4], length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), length)
}

const fn v6([a, b]: [u16; 2], length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), length)
}

/// The kind of an address that is not on the public internet.
pub(crate) fn internal_kind(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => INTERNAL_V4
            .iter()
            .find_map(|(net, kind)| net.contains(&address).then_some(*kind)),
        IpAddr::V6(address) => match embedded_v4(address) {
            Some(inner) => internal_kind(inner.into()),
            None => INTERNAL_V6
                .iter()
                .find_map(|(net, kind)| net.contains(&address).then_some(*kind))
                .or((!GLOBAL_UNICAST.contains(&address)).then_some("reserved")),
        },
    }
}

/// Where a packet to an IPv4-mapped, NAT64 or 6to4 address ends up.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn internal_addresses_are_known_in_every_form() {
        for (kind, addresses) in [
            ("unspecified", "0.0.0.0 0.1.2.3 ::ffff:0.0.0.0"),
            ("loopback", "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1"),
            ("loopback", "64:ff9b::127.0.0.1 2002:7f00:1::"),
            ("private", "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1"),
            ("private", "fc00::1 fd12::1 fec0::1 2002:c0a8:101::5"),
            ("link-local", "169.254.1.1 fe80::1 64:ff9b::169.254.1.1"),
            ("carrier-grade NAT", "100.64.0.0 100.127.255.255"),
            ("multicast", "224.0.0.1 239.255.255.255 ff02::1"),
            ("reserved", "255.255.255.255 :: ::10.0.0.1 64:ff9b:1::1"),
            ("Teredo", "2001::1"),
        ] {
            for address in addresses.split(' ') {
                let found = internal_kind(address.parse().unwrap());
                assert_eq!(found, Some(kind), "{address}");
            }
        }
    }

    #[test]
    fn their_public_neighbours_are_not() {
        let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 \
            172.32.0.0 198.18.0.1 223.255.255.255 2001:db8::1 ::ffff:192.0.2.1 \
            64:ff9b::192.0.2.1 2002:c000:201::";
        for address in addresses.split(' ') {
            assert_eq!(internal_kind(address.parse().unwrap()), None, "{address}");
        }
    }
}
