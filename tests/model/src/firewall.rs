//! Which filter of the Windows Filtering Platform decides a connection.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use crate::rights::Mapping;
use crate::{Descriptor, Token};

/// The IP protocol number of TCP.
pub const TCP: u8 = 6;
/// The IP protocol number of UDP.
pub const UDP: u8 = 17;
/// The IP protocol number of ICMP.
pub const ICMP: u8 = 1;

const FWP_ACTRL_MATCH_FILTER: u32 = 0x1;
const FWP_CONDITION_FLAG_IS_LOOPBACK: u128 = 0x1;

/// The moment at which an application layer is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartResources {
    /// `ALE_RESOURCE_ASSIGNMENT`
    Bind,
    /// `ALE_AUTH_LISTEN`
    Listen,
    /// `ALE_AUTH_CONNECT`: a TCP connection, or the first packet sent to a peer.
    Connect,
    /// `ALE_AUTH_RECV_ACCEPT`: a TCP connection, or the first packet from a peer.
    Accept,
}

/// An application layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer {
    /// When it is asked.
    pub resources: StartResources,
    /// Whether it sees IPv6 instead of IPv4.
    pub is_v6: bool,
}

impl Layer {
    /// The layer that has this GUID in `fwpmu.h`.
    pub fn from_key(key: u128) -> Option<Self> {
        let (resources, is_v6) = match key {
            0x1247d66d_0b60_4a15_8d44_7155d0f53a0c => (StartResources::Bind, false),
            0x55a650e1_5f0a_4eca_a653_88f53b26aa8c => (StartResources::Bind, true),
            0x88bb5dad_76d7_4227_9c71_df0a3ed7be7e => (StartResources::Listen, false),
            0x7ac9de24_17dd_4814_b4bd_a9fbc95a321b => (StartResources::Listen, true),
            0xc38d57d1_05a7_4c33_904f_7fbceee60e82 => (StartResources::Connect, false),
            0x4a72393b_319f_44bc_84c3_ba54dcb3b6b4 => (StartResources::Connect, true),
            0xe1cd9fe7_f4b5_4273_96c0_592e487b8650 => (StartResources::Accept, false),
            0xa3b42c97_9f04_4672_b87e_cee9c483257f => (StartResources::Accept, true),
            _ => return None,
        };
        Some(Self { resources, is_v6 })
    }
}

/// Something that a condition tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Microsoft's")]
pub enum Field {
    UserId,
    Protocol,
    LocalAddress,
    LocalPort,
    RemoteAddress,
    RemotePort,
    Flags,
}

impl Field {
    /// The field that has this GUID in `fwpmu.h`.
    pub fn from_key(key: u128) -> Option<Self> {
        Some(match key {
            0xaf043a0a_b34d_4f86_979c_c90371af6e66 => Self::UserId,
            0x3971ef2b_623e_4f9a_8cb1_6e79b806b9a7 => Self::Protocol,
            0xd9ee00de_c1ef_4617_bfe3_ffd8f5a08957 => Self::LocalAddress,
            0x0c1ba1af_5765_453f_af22_a8f791ac775b => Self::LocalPort,
            0xb235ae9a_1d64_49b8_a44c_5ff3d9095045 => Self::RemoteAddress,
            0xc35a604d_d22b_4e1a_91b4_68f674ee674b => Self::RemotePort,
            0x632ce23b_5167_435c_86d7_e903684aa80c => Self::Flags,
            _ => return None,
        })
    }
}

/// What a condition asks of its field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    /// The number or address lies in this range.
    Within(RangeInclusive<u128>),
    /// These bits are all set.
    AllSet(u128),
    /// This descriptor gives the token the right to match.
    Grants(Descriptor),
}

/// One filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// Where it is asked.
    pub layer: Layer,
    /// The GUID of its sublayer.
    pub sublayer: u128,
    /// In a sublayer, the heaviest filter that matches decides.
    pub weight: u64,
    /// Each field must pass one of its tests.
    pub conditions: Vec<(Field, Test)>,
    /// Whether it blocks, as opposed to permits.
    pub blocks: bool,
}

/// A connection, as one of its ends sees it.
#[derive(Clone, Copy, Debug)]
pub struct Flow<'a> {
    /// What this end is doing.
    pub resources: StartResources,
    /// The IP protocol number.
    pub protocol: u8,
    /// This end.
    pub local: SocketAddr,
    /// The other end.
    pub remote: SocketAddr,
    /// Who made this end's socket.
    pub token: &'a Token,
}

impl<'a> Flow<'a> {
    /// A TCP connection from an ephemeral port.
    pub fn connect(token: &'a Token, remote: SocketAddr) -> Self {
        let remote = SocketAddr::new(remote.ip().to_canonical(), remote.port());
        Self {
            resources: StartResources::Connect,
            protocol: TCP,
            local: SocketAddr::new(remote.ip(), 50_000),
            remote,
            token,
        }
    }

    fn value(&self, field: Field) -> Option<u128> {
        let number = |address: SocketAddr| match address.ip() {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let is_loopback = self.remote.ip().is_loopback();
        Some(match field {
            Field::UserId => return None,
            Field::Protocol => self.protocol.into(),
            Field::LocalAddress => number(self.local),
            Field::LocalPort => self.local.port().into(),
            Field::RemoteAddress => number(self.remote),
            Field::RemotePort => self.remote.port().into(),
            Field::Flags => u128::from(is_loopback) * FWP_CONDITION_FLAG_IS_LOOPBACK,
        })
    }

    fn passes(&self, field: Field, test: &Test) -> bool {
        // Whether the right to match counts as a write is not documented. If it does, a filter
        // misses a token whose restricting SIDs it does not name.
        let mapping = Mapping::new(0, FWP_ACTRL_MATCH_FILTER, 0, FWP_ACTRL_MATCH_FILTER);
        match (test, self.value(field)) {
            (Test::Grants(who), None) => self.token.gets(FWP_ACTRL_MATCH_FILTER, who, mapping),
            (Test::Within(range), Some(value)) => range.contains(&value),
            (Test::AllSet(bits), Some(value)) => value & bits == *bits,
            _ => false,
        }
    }

    /// Whether a filter applies to this flow.
    pub fn matches(&self, filter: &Filter) -> bool {
        let field_passes = |field: Field| {
            let mut tests = filter.conditions.iter().filter(|(on, _)| *on == field);
            tests.any(|(_, test)| self.passes(field, test))
        };
        (filter.layer.resources, filter.layer.is_v6) == (self.resources, self.local.is_ipv6())
            && (filter.conditions.iter()).all(|(field, _)| field_passes(*field))
    }

    /// Whether the flow goes through: no sublayer's deciding filter blocks it.
    ///
    /// The order of equal weights is not defined, so there the permit is taken to come first.
    pub fn is_permitted<'f>(&self, filters: impl IntoIterator<Item = &'f Filter>) -> bool {
        let mut matching: Vec<_> = (filters.into_iter())
            .filter(|filter| self.matches(filter))
            .collect();
        matching.sort_by_key(|filter| (Reverse(filter.weight), filter.blocks));
        let mut blocks_in = BTreeMap::new();
        for filter in matching {
            blocks_in.entry(filter.sublayer).or_insert(filter.blocks);
        }
        !blocks_in.into_values().any(|blocks| blocks)
    }
}
