//! The proxy and the port relays, which the launcher serves across the network namespace's edge.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};

use penfold_policy::Policy;
use penfold_proxy::{Gateway, ProxyConfig};

use crate::protocol::{Channel, Event, WantSocket};
use crate::{Error, Plan};

const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

pub struct Ports {
    proxy: Option<(u16, ProxyConfig)>,
    host_ports: Vec<u16>,
    published: Vec<(u16, TcpListener)>,
}

impl Ports {
    /// Takes the published ports before anything runs.
    pub fn bind(policy: &Policy, plan: &Plan) -> Result<Self, Error> {
        let mut published = Vec::new();
        for &port in &policy.network.publish {
            for address in on_loopback(port) {
                match TcpListener::bind(address) {
                    Ok(listener) => published.push((port, listener)),
                    // The machine may have no IPv6.
                    Err(error) if address.is_ipv6() && error.kind() != io::ErrorKind::AddrInUse => {
                    }
                    Err(source) => return Err(Error::Publish { port, source }),
                }
            }
        }
        let proxy = plan
            .proxy_port
            .map(|port| ProxyConfig::new(policy).map(|config| (port, config)))
            .transpose()?;
        Ok(Self {
            proxy,
            host_ports: policy.network.host_ports.clone(),
            published,
        })
    }

    /// Where the supervisor is to listen.
    pub fn inside(&self) -> Vec<SocketAddr> {
        let proxy = self.proxy.iter().map(|(port, _)| on_loopback(*port)[0]);
        proxy
            .chain(self.host_ports.iter().flat_map(|port| on_loopback(*port)))
            .collect()
    }

    /// Starts serving, given the listeners of [`Self::inside`]. With nothing to serve, starts nothing.
    pub fn serve(
        self,
        listeners: Vec<Option<OwnedFd>>,
        requests: Channel,
    ) -> Result<Option<Gateway>, Error> {
        if listeners.is_empty() && self.published.is_empty() {
            return Ok(None);
        }
        let addresses = self.inside();
        let mut proxy = self.proxy.map(|(_, config)| config);
        let mut gateway = Gateway::builder();
        for (address, listener) in addresses.into_iter().zip(listeners) {
            gateway = match (proxy.take(), listener) {
                (Some(config), Some(listener)) => gateway.proxy(listener.into(), config),
                (None, Some(listener)) => {
                    gateway.relay(listener.into(), on_loopback(address.port()).into())
                }
                (_, None) => gateway,
            };
        }
        let requests = Arc::new(Mutex::new(requests));
        for (port, listener) in self.published {
            let requests = requests.clone();
            gateway = gateway.relay_with(
                listener,
                on_loopback(port).into(),
                move |address: SocketAddr| {
                    let requests = requests.lock().unwrap_or_else(PoisonError::into_inner);
                    requests.send(&WantSocket {
                        is_ipv6: address.is_ipv6(),
                    });
                    let answer = requests.receive::<Event>();
                    let socket = answer.and_then(|mut answer| answer.descriptors.next());
                    Ok(socket.ok_or(io::ErrorKind::AddrNotAvailable)?.into())
                },
            );
        }
        Ok(Some(gateway.start()?))
    }
}

fn on_loopback(port: u16) -> [SocketAddr; 2] {
    LOOPBACK.map(|address| SocketAddr::new(address, port))
}
