//! One port carried across the sandbox's boundary.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;

use crate::dial::{self, Sockets};
use crate::shared::{FlushGuard, Shared};
use crate::{limits, splice};

pub(crate) struct Relay {
    pub(crate) targets: Vec<SocketAddr>,
    /// Makes sockets inside the sandbox. Without it, the clients are inside and the targets not.
    pub(crate) inward: Option<Box<Sockets>>,
}

impl Relay {
    pub(crate) async fn serve(
        self: Arc<Self>,
        client: TcpStream,
        shared: Arc<Shared>,
        flush_guard: FlushGuard,
    ) -> io::Result<()> {
        let sockets = self.inward.as_deref().unwrap_or(&dial::own_socket);
        let server = dial::within(limits::CONNECT, dial::connect(&self.targets, sockets)).await;
        match (server, &self.inward) {
            (Ok(server), None) => splice::join(&client, &server, flush_guard).await,
            (Ok(server), Some(_)) => splice::join(&server, &client, flush_guard).await,
            (Err(error), inward) => {
                // A browser that comes before the command's server is up is no fault.
                if let (None, Some(target)) = (inward, self.targets.first()) {
                    shared.recorder.notice(format_args!(
                        "cannot reach {target} on the host: {error}; start the server there"
                    ));
                }
                splice::reset_on_close(&client);
                Err(error)
            }
        }
    }
}
