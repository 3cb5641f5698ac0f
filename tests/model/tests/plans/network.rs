//! Which flows the planned filters let through.

use std::net::{IpAddr, SocketAddr};

use fastrand::Rng;
use penfold_model::firewall::{Field, Filter, Flow, ICMP, Layer, StartResources, TCP, Test, UDP};
use penfold_model::trial::{RunOptions, Sandbox};
use penfold_model::{Sid, Token, stock};
use penfold_windows::plan::elevated::{self as plan, Condition, FilterSet, Loopback, Names};

use crate::machine::{Machine, OFFLINE, ONLINE, Tier, identities, logon};
use crate::translate;

/// Loopback, and addresses set aside for documentation. No packet is sent to any.
const ADDRESSES: [&str; 6] = [
    "127.0.0.1",
    "127.9.8.7",
    "::1",
    "192.0.2.1",
    "128.0.0.1",
    "2001:db8::1",
];
const PORTS: [u16; 9] = [1, 53, 445, 49087, 49088, 49151, 49152, 55555, 65535];

fn condition(planned: &Condition) -> (Field, Test) {
    let ports = |it: &std::ops::RangeInclusive<u16>| {
        Test::Within((*it.start()).into()..=(*it.end()).into())
    };
    let only = |value: u128| Test::Within(value..=value);
    match planned {
        Condition::User(dacl) => (Field::UserId, Test::Grants(translate::descriptor(dacl))),
        Condition::Protocol(number) => (Field::Protocol, only((*number).into())),
        Condition::RemoteV4 { network, mask } => {
            let (first, last) = ((network & mask).to_bits(), (network | !mask).to_bits());
            (
                Field::RemoteAddress,
                Test::Within(first.into()..=last.into()),
            )
        }
        Condition::RemoteV6(address) => (Field::RemoteAddress, only(address.to_bits())),
        Condition::RemotePorts(range) => (Field::RemotePort, ports(range)),
        Condition::LocalPorts(range) => (Field::LocalPort, ports(range)),
    }
}

fn filters(loopback: Loopback) -> Vec<Filter> {
    let who = identities();
    let planned = FilterSet::of(Names::of(who.user)).filters(who.offline, loopback);
    let filter = |planned: plan::Filter| {
        let (resources, is_v6) = match planned.layer {
            plan::Layer::OutboundV4 => (StartResources::Connect, false),
            plan::Layer::OutboundV6 => (StartResources::Connect, true),
            plan::Layer::InboundV4 => (StartResources::Accept, false),
            plan::Layer::InboundV6 => (StartResources::Accept, true),
        };
        Filter {
            layer: Layer { resources, is_v6 },
            sublayer: planned.sublayer,
            weight: planned.weight.into(),
            conditions: planned.conditions.iter().map(condition).collect(),
            blocks: !planned.permits,
        }
    };
    planned.into_iter().map(filter).collect()
}

fn command(net: bool) -> Token {
    let mut machine = Machine::with_project(Tier::Elevated);
    machine
        .confine(&RunOptions {
            net,
            ..machine.options()
        })
        .unwrap()
        .token
}

/// Flows of every kind, each with the port that is listened on.
fn flows(token: &Token) -> impl Iterator<Item = (Flow<'_>, u16)> {
    let mut random = Rng::with_seed(4);
    (0..3000).map(move |_| {
        let address: IpAddr = random.choice(ADDRESSES).unwrap().parse().unwrap();
        let [local, remote] =
            [(); 2].map(|()| SocketAddr::new(address, random.choice(PORTS).unwrap()));
        let resources = random
            .choice([StartResources::Connect, StartResources::Accept])
            .unwrap();
        let protocol = random.choice([TCP, TCP, UDP, ICMP]).unwrap();
        let listener = if resources == StartResources::Connect {
            remote
        } else {
            local
        };
        (
            Flow {
                resources,
                protocol,
                local,
                remote,
                token,
            },
            listener.port(),
        )
    })
}

fn keeps_offline_in(filters: &[Filter], token: &Token, is_open: fn(u16) -> bool) -> bool {
    flows(token).all(|(flow, port)| {
        let is_granted = flow.protocol == TCP && flow.remote.ip().is_loopback() && is_open(port);
        flow.is_permitted(filters) == is_granted
    })
}

fn is_high(port: u16) -> bool {
    port >= 49152
}

#[test]
fn offline_has_the_high_loopback_ports_and_nothing_else() {
    for token in [command(false), logon(OFFLINE)] {
        assert!(keeps_offline_in(&filters(Loopback::High), &token, is_high));
    }
}

#[test]
fn opening_all_of_loopback_leaves_the_probe_ports_and_the_network_closed() {
    let is_open = |port| !(49088..49152).contains(&port);
    assert!(keeps_offline_in(
        &filters(Loopback::All),
        &command(false),
        is_open
    ));
}

#[test]
fn every_filter_is_needed() {
    let (all, token) = (filters(Loopback::High), command(false));
    for dropped in 0..all.len() {
        let mut fewer = all.clone();
        fewer.remove(dropped);
        assert!(
            !keeps_offline_in(&fewer, &token, is_high),
            "{:?}",
            all[dropped]
        );
    }
}

/// The DNS client runs as a service, and the kernel makes SMB connections: both admitted gaps.
#[test]
fn the_filters_match_no_one_but_offline() {
    let services =
        [Sid::SYSTEM, Sid::LOCAL_SERVICE].map(|sid| stock::token(sid, &[], Sid::logon(1)));
    let others = [
        command(true),
        logon(ONLINE),
        stock::user_token(),
        stock::elevated_token(stock::BOB),
    ];
    let all = filters(Loopback::All);
    for token in others.iter().chain(&services) {
        assert!(flows(token).all(|(flow, _)| !all.iter().any(|it| flow.matches(it))));
    }
}

/// This is the admitted gap of switched tokens, and the reason that the account is in the list.
#[test]
fn a_token_whose_restricting_sids_lack_the_account_is_not_matched() {
    let mut switched = command(false);
    switched.restrict(&[Sid::EVERYONE], true);
    let flow = Flow::connect(&switched, "192.0.2.1:443".parse().unwrap());
    assert!(flow.is_permitted(&filters(Loopback::High)));
}
