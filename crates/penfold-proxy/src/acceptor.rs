//! Accepting a listener's clients, up to a limit at once.

use std::sync::Arc;
use std::time::Duration;
use std::{io, net};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time;

use crate::proxy::Proxy;
use crate::relay::Relay;
use crate::shared::{FlushGuard, Shared};
use crate::{dial, limits, server};

/// How long to wait for a descriptor to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) enum Service {
    Proxy(Arc<Proxy>),
    Relay(Arc<Relay>),
}

/// One listener, and what is done with its clients.
pub(crate) struct Acceptor {
    listener: TcpListener,
    permits: Arc<Semaphore>,
    shared: Arc<Shared>,
    service: Service,
}

impl Acceptor {
    /// Must be called inside the runtime.
    pub(crate) fn new(
        listener: net::TcpListener,
        service: Service,
        shared: Arc<Shared>,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        // Listening again only lengthens the backlog, which a burst of clients would overrun.
        SockRef::from(&listener).listen(limits::CONNECTIONS.into())?;
        Ok(Self {
            listener: TcpListener::from_std(listener)?,
            permits: Arc::new(Semaphore::new(limits::CONNECTIONS.into())),
            shared,
            service,
        })
    }

    pub(crate) async fn serve(self, mut flush_guard: FlushGuard) -> io::Result<()> {
        loop {
            tokio::select! {
                Some((client, permit)) = self.accept() => self.admit(client, permit),
                _ = flush_guard.changed() => break,
            }
        }
        // The command may have connected, written and ended before its turn came.
        while let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned()
            && let Ok((client, _)) = SockRef::from(&self.listener).accept()
        {
            client.set_nonblocking(true)?;
            self.admit(TcpStream::from_std(client.into())?, permit);
        }
        Ok(())
    }

    async fn accept(&self) -> Option<(TcpStream, OwnedSemaphorePermit)> {
        if self.permits.available_permits() == 0 {
            self.shared.recorder.notice(format_args!(
                "{} connections were open at once, so further ones had to wait",
                limits::CONNECTIONS
            ));
        }
        let permit = Arc::clone(&self.permits).acquire_owned().await.ok()?;
        loop {
            use io::ErrorKind::{ConnectionAborted, ConnectionReset};
            match self.listener.accept().await {
                Ok((client, _)) => return Some((client, permit)),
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
    fn admit(&self, client: TcpStream, permit: OwnedSemaphorePermit) {
        if let Ok(peer) = client.peer_addr() {
            dial::tune(&SockRef::from(&client), peer);
        }
        let flush_guard = self.shared.flush_guard();
        match &self.service {
            Service::Proxy(proxy) => spawn_holding(
                permit,
                server::serve(Arc::clone(proxy), client, flush_guard),
            ),
            Service::Relay(relay) => {
                let shared = Arc::clone(&self.shared);
                spawn_holding(permit, Arc::clone(relay).serve(client, shared, flush_guard));
            }
        }
    }
}

fn spawn_holding(
    permit: OwnedSemaphorePermit,
    connection: impl Future<Output: Send> + Send + 'static,
) {
    tokio::spawn(async move {
        connection.await;
        drop(permit);
    });
}
