//! The thread that serves a run's listeners, behind a synchronous face.

use std::net::{self, SocketAddr};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use socket2::{SockRef, Socket};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tokio::time;

use crate::findings::Recorder;
use crate::proxy::Proxy;
use crate::relay::Relay;
use crate::{Error, Findings, ProxyConfig, dial, limits};

/// How long to wait for a descriptor to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A running set of proxies and relays. Dropping it stops them at once.
#[derive(Debug)]
pub struct Gateway {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    shared: Arc<Shared>,
}

/// The listeners that a [`Gateway`] will serve.
#[derive(Default)]
#[must_use]
pub struct GatewayBuilder {
    services: Vec<(net::TcpListener, Service)>,
    shared: Arc<Shared>,
}

enum Service {
    Proxy(Arc<Proxy>),
    Relay(Arc<Relay>),
}

/// What all of a gateway's connections share.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub(crate) recorder: Recorder,
    /// Changes when the command has ended.
    ended: watch::Sender<()>,
}

/// Held while bytes that the command sent may still be on their way out.
pub(crate) type Unflushed = watch::Receiver<()>;

impl Shared {
    pub(crate) fn unflushed(&self) -> Unflushed {
        self.ended.subscribe()
    }
}

impl Gateway {
    /// A gateway with no listeners yet.
    pub fn builder() -> GatewayBuilder {
        GatewayBuilder::default()
    }

    /// Stops the gateway, once the command has ended. What the command sent last is delivered
    /// first, which takes at most two seconds.
    pub fn finish(mut self) -> Findings {
        if let Some((flush, thread)) = self.running.take() {
            let _ = flush.send(());
            let _ = thread.join();
        }
        self.shared.recorder.take()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if let Some((flush, thread)) = self.running.take() {
            drop(flush);
            let _ = thread.join();
        }
    }
}

impl GatewayBuilder {
    /// Serves HTTP, CONNECT and SOCKS5 on one listener.
    pub fn proxy(mut self, listener: net::TcpListener, config: ProxyConfig) -> Self {
        let proxy = Arc::new(Proxy::new(config, Arc::clone(&self.shared)));
        self.services.push((listener, Service::Proxy(proxy)));
        self
    }

    /// Joins each of the command's connections to the first of the targets that answers.
    pub fn relay(self, listener: net::TcpListener, targets: Vec<SocketAddr>) -> Self {
        let inward = None;
        self.add_relay(listener, Relay { targets, inward })
    }

    /// Joins each connection from outside to the first of the command's targets that answers.
    /// `sockets` makes an unconnected TCP socket in the command's network, and must be quick.
    pub fn relay_with(
        self,
        listener: net::TcpListener,
        targets: Vec<SocketAddr>,
        sockets: impl Fn(SocketAddr) -> io::Result<Socket> + Send + Sync + 'static,
    ) -> Self {
        let inward = Some(Box::new(sockets) as _);
        self.add_relay(listener, Relay { targets, inward })
    }

    fn add_relay(mut self, listener: net::TcpListener, relay: Relay) -> Self {
        let service = Service::Relay(Arc::new(relay));
        self.services.push((listener, service));
        self
    }

    /// Starts serving, on a new thread that has a runtime of its own.
    pub fn start(self) -> Result<Gateway, Error> {
        let shared = Arc::clone(&self.shared);
        let (report, started) = mpsc::channel();
        let (flush, stop) = oneshot::channel();
        let thread = thread::Builder::new().name("penfold-gateway".to_owned());
        let thread = thread.spawn(move || self.run(report, stop))?;
        let gateway = Gateway {
            running: Some((flush, thread)),
            shared,
        };
        // The channel closes unused once every listener is being served.
        started
            .recv()
            .map_or(Ok(gateway), |error| Err(error.into()))
    }

    fn run(self, report: mpsc::Sender<io::Error>, stop: oneshot::Receiver<()>) {
        let shared = Arc::clone(&self.shared);
        let runtime = match self.listen() {
            Ok(runtime) => runtime,
            Err(error) => return drop(report.send(error)),
        };
        drop(report);
        runtime.block_on(async {
            if stop.await.is_ok() {
                shared.ended.send_replace(());
                let _ = time::timeout(limits::FLUSH, shared.ended.closed()).await;
            }
        });
        // A lookup cannot be cancelled, and must not hold up the end of the run.
        runtime.shutdown_background();
    }

    fn listen(self) -> io::Result<Runtime> {
        // `splice` and `writev` have no MSG_NOSIGNAL, and the caller may not ignore the signal.
        #[cfg(target_os = "linux")]
        nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block()?;
        let runtime = runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .max_blocking_threads(limits::LOOKUPS)
            .build()?;
        let context = runtime.enter();
        for (listener, service) in self.services {
            listener.set_nonblocking(true)?;
            // Listening again only lengthens the backlog, which a burst of clients would overrun.
            SockRef::from(&listener).listen(limits::CONNECTIONS.into())?;
            let door = Door {
                listener: TcpListener::from_std(listener)?,
                places: Arc::new(Semaphore::new(limits::CONNECTIONS.into())),
                shared: Arc::clone(&self.shared),
                service,
            };
            runtime.spawn(door.serve(self.shared.unflushed()));
        }
        drop(context);
        Ok(runtime)
    }
}

impl fmt::Debug for GatewayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listeners = self.services.iter().map(|(listener, _)| listener);
        f.debug_list().entries(listeners).finish()
    }
}

/// One listener, and what is done with its clients.
struct Door {
    listener: TcpListener,
    places: Arc<Semaphore>,
    shared: Arc<Shared>,
    service: Service,
}

impl Door {
    async fn serve(self, mut unflushed: Unflushed) -> io::Result<()> {
        loop {
            tokio::select! {
                Some((client, place)) = self.accept() => self.admit(client, place),
                _ = unflushed.changed() => break,
            }
        }
        // The command may have connected, written and ended before its turn came.
        while let Ok(place) = Arc::clone(&self.places).try_acquire_owned()
            && let Ok((client, _)) = SockRef::from(&self.listener).accept()
        {
            client.set_nonblocking(true)?;
            self.admit(TcpStream::from_std(client.into())?, place);
        }
        Ok(())
    }

    async fn accept(&self) -> Option<(TcpStream, OwnedSemaphorePermit)> {
        if self.places.available_permits() == 0 {
            self.shared.recorder.notice(format_args!(
                "{} connections were open at once, so further ones had to wait",
                limits::CONNECTIONS
            ));
        }
        let place = Arc::clone(&self.places).acquire_owned().await.ok()?;
        loop {
            use io::ErrorKind::{ConnectionAborted, ConnectionReset};
            match self.listener.accept().await {
                Ok((client, _)) => return Some((client, place)),
                Err(error) if matches!(error.kind(), ConnectionAborted | ConnectionReset) => {}
                Err(error) => {
                    self.shared.recorder.notice(format_args!(
                        "cannot accept a connection: {error}; raise the limit on open files"
                    ));
                    time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// A connection's error concerns its two ends alone, and they have seen it.
    fn admit(&self, client: TcpStream, place: OwnedSemaphorePermit) {
        if let Ok(peer) = client.peer_addr() {
            dial::tune(&SockRef::from(&client), peer);
        }
        let unflushed = self.shared.unflushed();
        match &self.service {
            Service::Proxy(proxy) => spawn_in(place, Arc::clone(proxy).serve(client, unflushed)),
            Service::Relay(relay) => {
                let shared = Arc::clone(&self.shared);
                spawn_in(place, Arc::clone(relay).serve(client, shared, unflushed));
            }
        }
    }
}

fn spawn_in(place: OwnedSemaphorePermit, connection: impl Future<Output: Send> + Send + 'static) {
    tokio::spawn(async move {
        connection.await;
        drop(place);
    });
}
