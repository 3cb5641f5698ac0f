//! The ends of a tunnel.

use std::io;

use hyper::body::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// One end of a tunnel, and the bytes that were read from it along with its handshake.
pub(crate) struct TunnelEnd {
    pub(crate) stream: TcpStream,
    pub(crate) early: Bytes,
}

impl From<TcpStream> for TunnelEnd {
    fn from(stream: TcpStream) -> Self {
        let early = Bytes::new();
        Self { stream, early }
    }
}

/// Takes back the socket of a connection that has become a tunnel.
pub(crate) async fn upgraded_end<S>(upgrade: OnUpgrade) -> io::Result<TunnelEnd>
where
    S: AsyncRead + AsyncWrite + Unpin + Into<TcpStream> + 'static,
{
    let upgraded = upgrade.await.map_err(io::Error::other)?;
    let parts = upgraded.downcast::<TokioIo<S>>();
    let parts = parts.map_err(|_| io::ErrorKind::Unsupported)?;
    Ok(TunnelEnd {
        stream: parts.io.into_inner().into(),
        early: parts.read_buf,
    })
}
