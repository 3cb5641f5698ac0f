//! Whether a connection is about to be denied, as opposed to finding nobody there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use penfold_policy::{
    Denial, Destination, Grant, HostPattern, Object, Operation, Policy, Verdict, locate,
};

use super::calls::is_on_a_stream;
use super::names;
use crate::machine::{ABI_SCOPES, ABI_SOCKETS};
use crate::notify::{Address, Call};
use crate::{Plan, netlink};

pub struct Connections<'a> {
    policy: &'a Policy,
    plan: &'a Plan,
    /// Where look-ups go. The names in them are recorded instead.
    pub name_server: Option<SocketAddr>,
    own_paths: BTreeSet<PathBuf>,
    own_names: BTreeSet<Vec<u8>>,
    own_ports: BTreeSet<u16>,
    /// Whether the host serves each loopback address that has been tried, with TCP or without.
    host_serves: BTreeMap<(SocketAddr, bool), bool>,
    /// The same for the run, where the host does.
    run_serves: BTreeMap<(SocketAddr, bool), bool>,
    looked_up: Vec<String>,
    /// The inode of each granted socket, which is what Landlock has opened.
    granted: BTreeMap<&'a Path, u64>,
}

impl<'a> Connections<'a> {
    pub fn new(policy: &'a Policy, plan: &'a Plan) -> Self {
        let with_inode = |path: &'a PathBuf| Some((path.as_path(), path.metadata().ok()?.ino()));
        Self {
            granted: (policy.network.sockets.iter())
                .filter_map(with_inode)
                .collect(),
            policy,
            plan,
            name_server: None,
            own_paths: BTreeSet::new(),
            own_names: BTreeSet::new(),
            own_ports: BTreeSet::new(),
            host_serves: BTreeMap::new(),
            run_serves: BTreeMap::new(),
            looked_up: Vec::new(),
        }
    }

    pub fn bind(&mut self, address: Address) -> Option<Denial> {
        match address {
            Address::Path(path) => self
                .own_paths
                .insert(self.plan.locate(self.policy, &path).ok()?.path),
            Address::Abstract(name) => self.own_names.insert(name),
            Address::Inet(address) => self.own_ports.insert(address.port()),
        };
        None
    }

    /// Whether the command has gone on to serve the port itself, so that it never meant the host's.
    pub fn was_meant_for_the_run(&self, denial: &Denial) -> bool {
        matches!(denial.allow_with[..], [Grant::HostPort(port)] if self.own_ports.contains(&port))
    }

    pub fn connect(&mut self, call: &Call<'_>, address: Address) -> Option<Denial> {
        match address {
            Address::Inet(address) => self.connect_inet(call, address),
            Address::Path(path) => {
                let inside = self.plan.locate(self.policy, &path).ok()?;
                let is_own = self.own_paths.contains(&inside.path)
                    || (self.plan.is_private(&inside.path)
                        && inside.path.starts_with(&self.plan.temp)
                        && inside.object != Object::Absent);
                let socket = locate(&path).ok().filter(|_| !is_own)?.path;
                let found = socket.metadata().ok();
                let inode = found.filter(|found| found.file_type().is_socket())?.ino();
                let is_new = self.granted.get(&*socket).is_some_and(|it| *it != inode);
                let verdict = match is_new && self.plan.shape.landlock_abi >= ABI_SOCKETS {
                    true => Verdict::deny(
                        "its server has made the socket anew since the run began; run the command again",
                        [],
                    ),
                    false => self.plan.why_connect_socket(self.policy, &socket),
                };
                verdict.into_denial(Operation::Connect, socket.display())
            }
            Address::Abstract(name) => {
                let is_closed =
                    self.plan.shape.has_own_network || self.plan.shape.landlock_abi >= ABI_SCOPES;
                let target = format!("@{}", String::from_utf8_lossy(&name).replace('\0', "@"));
                let is_the_hosts = || {
                    String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default())
                        .contains(&format!(" {target}\n"))
                };
                (is_closed && !self.own_names.contains(&name) && is_the_hosts()).then_some(())?;
                Verdict::deny("the host's abstract sockets are always closed", [])
                    .into_denial(Operation::Connect, target)
            }
        }
    }

    fn connect_inet(&mut self, call: &Call<'_>, address: SocketAddr) -> Option<Denial> {
        // Resolvers connect to port 0 only to ask for a route.
        let is_a_look_up = self
            .name_server
            .is_some_and(|server| server.port() == address.port());
        if !self.plan.shape.has_own_network || address.port() == 0 || is_a_look_up {
            return None;
        }
        let destination = Destination::from(address);
        let port = destination.port;
        let is_tcp = is_on_a_stream(call);
        if destination.host.is_loopback() {
            let is_the_runs = self.own_ports.contains(&port) && destination.is_relayable();
            let host_serves = self.host_serves.entry((address, is_tcp));
            let host_serves =
                !is_the_runs && *host_serves.or_insert_with(|| self::host_serves(address, is_tcp));
            let is_beside_a_relay =
                self.policy.network.host_ports.contains(&port) && !destination.is_relayable();
            let run_serves = || {
                let known = self.run_serves.entry((address, is_tcp));
                *known.or_insert_with(|| is_served(&call.thread.to_string(), address, is_tcp))
            };
            (host_serves && (is_beside_a_relay || !{ run_serves }())).then_some(())?;
        }
        let is_proxied =
            || !destination.is_relayable() && self.policy.why_connect(&destination).allowed;
        let verdict = if !is_tcp {
            Verdict::deny("only TCP is relayed or proxied", [Grant::Net])
        } else if destination.host.is_loopback() && !is_proxied() {
            let grant = match destination.is_relayable() {
                true => Grant::HostPort(port),
                false => Grant::Host(destination.clone().into()),
            };
            Verdict::deny("the host's loopback is closed by default", [grant])
        } else if self.plan.proxy_port.is_some() {
            Verdict::deny(
                "the command did not use the proxy, which is the only way out",
                [Grant::Net],
            )
        } else if matches!(port, 80 | 443) {
            self.policy.why_connect(&destination)
        } else {
            Verdict::deny("the network is closed by default", [Grant::Net])
        };
        let is_it = |proxy: &Destination| {
            let are_both_local = proxy.host.is_loopback() && destination.host.is_loopback();
            proxy.port == port && (are_both_local || proxy.host == destination.host)
        };
        let verdict = self.as_the_callers_proxy(is_it).unwrap_or(verdict);
        verdict.into_denial(Operation::Connect, destination)
    }

    /// A look-up shows which host was wanted, though not which port.
    pub fn look_up(&mut self, name: &str) -> Option<Denial> {
        // A resolver tries the name again with each of its search domains.
        let is_a_retry = self.looked_up.iter().any(|first| {
            let domain = name
                .strip_prefix(first.as_str())
                .and_then(|rest| rest.strip_prefix('.'));
            name == first || domain.is_some_and(names::is_a_search_domain)
        });
        let host: HostPattern = name
            .parse()
            .ok()
            .filter(|_| !is_a_retry && self.looked_up.len() <= Denial::LIMIT)?;
        self.looked_up.push(name.to_owned());
        let verdict = match self.plan.proxy_port {
            Some(_) => Verdict::deny(
                "the command looked the name up itself, and did not use the proxy",
                [Grant::Net],
            ),
            None => Verdict::deny(
                "the network is closed by default",
                [Grant::Host(host.clone())],
            ),
        };
        let verdict = self
            .as_the_callers_proxy(|proxy| proxy.host.to_string().eq_ignore_ascii_case(name))
            .unwrap_or(verdict);
        verdict.into_denial(Operation::Connect, host)
    }

    /// Opening the caller's proxy would open every site, under a flag that looks narrow.
    fn as_the_callers_proxy(&self, is_it: impl Fn(&Destination) -> bool) -> Option<Verdict> {
        if self.plan.proxy_port.is_some() {
            return None;
        }
        let proxies = penfold_proxy::callers_proxies(&self.policy.environment);
        let (variable, _) = proxies.iter().find(|(_, proxy)| is_it(proxy))?;
        let reason = format!(
            "it is the proxy in {variable}, so the site is unknown; --allow-host opens one site through it"
        );
        Some(Verdict::deny(reason, [Grant::Net]))
    }
}

/// Whether a server at one address would take a connection to another.
fn takes(local: SocketAddr, address: SocketAddr) -> bool {
    // A relay tries both of the usual addresses.
    let is_relayable = |address: SocketAddr| Destination::from(address).is_relayable();
    let ip = local.ip().to_canonical();
    local.port() == address.port()
        && (ip.is_unspecified()
            || ip == address.ip().to_canonical()
            || (is_relayable(local) && is_relayable(address)))
}

fn host_serves(address: SocketAddr, is_tcp: bool) -> bool {
    match netlink::servers(address.port(), is_tcp) {
        Ok(servers) => servers.into_iter().any(|local| takes(local, address)),
        // A kernel may be built without sock_diag(7).
        Err(_) => is_served("self", address, is_tcp),
    }
}

/// Whether anything waits on a loopback address in the network namespace of a process. Reading these
/// tables takes milliseconds; see proc_net(5).
fn is_served(process: &str, address: SocketAddr, is_tcp: bool) -> bool {
    const TCP_LISTEN: &str = "0A";
    const UDP_UNCONNECTED: &str = "07";
    let (tables, state) = match is_tcp {
        true => (["tcp", "tcp6"], TCP_LISTEN),
        false => (["udp", "udp6"], UDP_UNCONNECTED),
    };
    tables.iter().any(|table| {
        let text = fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default();
        text.lines().any(|line| {
            let mut fields = line.split_whitespace().skip(1).step_by(2);
            let local = fields.next().and_then(table_address);
            local.is_some_and(|local| takes(local, address)) && fields.next() == Some(state)
        })
    })
}

/// The kernel prints each four bytes of an address as one number, in the machine's byte order.
fn table_address(field: &str) -> Option<SocketAddr> {
    let (host, port) = field.split_once(':')?;
    let word = |digits: &[u8]| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let words: Option<Vec<u32>> = host.as_bytes().chunks(8).map(word).collect();
    let bytes: Vec<u8> = words?.into_iter().flat_map(u32::to_ne_bytes).collect();
    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(short) => IpAddr::from(short),
        Err(long) => IpAddr::from(<[u8; 16]>::try_from(long).ok()?),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
