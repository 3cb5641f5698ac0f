//! The one decision that HTTP, CONNECT and SOCKS5 share: whether and how to reach a destination.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use hyper::http::uri::Scheme;
use penfold_policy::{Denial, Destination, Grant, HostName, Operation};
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;

use crate::config::ProxyConfig;
use crate::error::Failure;
use crate::shared::{FlushGuard, Shared};
use crate::tunnel::TunnelEnd;
use crate::upstream::Upstream;
use crate::{address, dial, limits, splice};

pub(crate) struct Proxy {
    pub(crate) config: ProxyConfig,
    pub(crate) shared: Arc<Shared>,
    /// Behind an upstream proxy the local resolver may never answer, so each name is asked for once.
    lookups: Mutex<BTreeMap<Destination, Arc<OnceCell<Vec<SocketAddr>>>>>,
}

/// How an admitted destination is reached.
pub(crate) enum Route {
    /// The addresses that passed the check. The name is never resolved again.
    Direct(Vec<SocketAddr>),
    Through(Box<Upstream>),
}

impl Proxy {
    pub(crate) fn new(config: ProxyConfig, shared: Arc<Shared>) -> Self {
        Self {
            config,
            shared,
            lookups: Mutex::default(),
        }
    }

    /// Keeps the gateway going for a moment after the command has ended.
    pub(crate) fn flush_guard(&self) -> FlushGuard {
        self.shared.flush_guard()
    }

    /// Checks a destination, and connects to it.
    pub(crate) async fn open_tunnel(
        &self,
        destination: &Destination,
    ) -> Result<TunnelEnd, Failure> {
        let route = self.route(destination, Scheme::HTTPS).await?;
        self.connect(destination, &route).await
    }

    /// Carries a tunnel's bytes until both ends have closed.
    pub(crate) async fn join(
        &self,
        mut client: TunnelEnd,
        mut server: TunnelEnd,
    ) -> io::Result<()> {
        let flush_guard = self.flush_guard();
        server.stream.write_all(&client.early).await?;
        client.stream.write_all(&server.early).await?;
        drop((client.early, server.early));
        splice::join(&client.stream, &server.stream, flush_guard).await
    }

    /// Checks a destination. The scheme chooses among the upstream proxies.
    pub(crate) async fn route(&self, to: &Destination, scheme: Scheme) -> Result<Route, Failure> {
        // Before any lookup, which would itself carry the name to the outside.
        self.admit(to)?;
        if let Some(upstream) = self.config.upstreams.for_destination(to, scheme) {
            // The upstream proxy picks the address, so every one must pass.
            for address in self.advisory_lookup(to).await {
                self.admit_address(to, address).map_err(|d| self.deny(d))?;
            }
            return Ok(Route::Through(Box::new(upstream)));
        }
        let lookup = dial::within(limits::CONNECT, dial::resolve(to, self.config.resolver));
        let mut addresses = lookup.await.map_err(|source| Failure::Unresolved {
            destination: to.clone(),
            source,
        })?;
        let mut denials = Vec::new();
        addresses.retain(|&address| {
            let verdict = self.admit_address(to, address);
            verdict.map_err(|denial| denials.push(denial)).is_ok()
        });
        // The first in sorted order names an IPv4 address, where more servers listen.
        match denials.into_iter().min_by_key(|d| d.allow_with.clone()) {
            Some(denial) if addresses.is_empty() => Err(self.deny(denial)),
            _ => Ok(Route::Direct(addresses)),
        }
    }

    /// Opens a stream of bytes to a destination, along the route that was found for it.
    pub(crate) async fn connect(
        &self,
        to: &Destination,
        route: &Route,
    ) -> Result<TunnelEnd, Failure> {
        match route {
            Route::Direct(addresses) => {
                let connecting = dial::connect(addresses, &dial::own_socket);
                let stream = dial::within(limits::CONNECT, connecting).await;
                stream
                    .map(TunnelEnd::from)
                    .map_err(|source| Failure::Unreachable {
                        destination: to.clone(),
                        source,
                    })
            }
            Route::Through(upstream) => {
                let tunnel = upstream.tunnel(to, self.config.resolver);
                let end = dial::within(limits::CONNECT, tunnel).await;
                end.map_err(|source| self.upstream_failed(upstream, source))
            }
        }
    }

    /// Records that an upstream proxy failed.
    pub(crate) fn upstream_failed(&self, upstream: &Upstream, source: io::Error) -> Failure {
        let failure = Failure::Upstream {
            proxy: upstream.address.clone(),
            variable: upstream.variable,
            source,
        };
        self.shared.recorder.notice(&failure);
        failure
    }

    /// Refuses a destination that the policy does not grant.
    pub(crate) fn admit(&self, destination: &Destination) -> Result<(), Failure> {
        let verdict = self.config.policy.why_connect(destination);
        let Some(mut denial) = verdict.into_denial(Operation::Connect, destination) else {
            return Ok(());
        };
        // For a client of the proxy this is narrower than a host port, and every backend takes it.
        if !matches!(destination.host, HostName::Name(_)) {
            denial.allow_with = vec![Grant::Host(destination.clone().into())];
        }
        Err(self.deny(denial))
    }

    /// Whoever controls a name's DNS must not be able to turn it on this machine or its network.
    fn admit_address(&self, named: &Destination, address: SocketAddr) -> Result<(), Denial> {
        let literal = Destination::from(address);
        match address::internal_kind(address.ip()) {
            Some(kind) if !self.config.policy.why_connect(&literal).allowed => Err(Denial::new(
                Operation::Connect,
                named,
                format!(
                    "the name resolves to the {kind} address {}, which is not listed",
                    literal.host
                ),
                [Grant::Host(literal.into())],
            )),
            _ => Ok(()),
        }
    }

    /// What a name means here, if that can be learned quickly.
    async fn advisory_lookup(&self, destination: &Destination) -> Vec<SocketAddr> {
        if !matches!(destination.host, HostName::Name(_)) {
            return Vec::new();
        }
        let lookup = {
            let mut all = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
            if all.len() >= limits::ADVISED_NAMES {
                all.clear();
            }
            Arc::clone(all.entry(destination.clone()).or_default())
        };
        let look_up = || async {
            let lookup = dial::resolve(destination, self.config.resolver);
            dial::within(limits::ADVISORY_LOOKUP, lookup)
                .await
                .unwrap_or_default()
        };
        lookup.get_or_init(look_up).await.clone()
    }

    fn deny(&self, denial: Denial) -> Failure {
        self.shared.recorder.denial(&denial);
        Failure::Denied(denial)
    }
}
