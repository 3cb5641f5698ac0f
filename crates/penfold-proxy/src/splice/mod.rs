//! Carrying bytes between two sockets. An idle connection holds no buffer.

mod deliver;
#[cfg(target_os = "linux")]
mod pipe;

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use self::deliver::{Step, deliver};
use crate::shared::FlushGuard;

/// A peer that does not read keeps a buffer for as long as it likes, so few are large.
static LARGE_BUFFERS: Semaphore = Semaphore::const_new(16);
const LARGE_BUFFER_BYTES: usize = 256 * 1024;
const SMALL_BUFFER_BYTES: usize = 16 * 1024;

/// Joins a socket of the command to one outside, until both directions have ended.
pub(crate) async fn join(
    inside: &TcpStream,
    outside: &TcpStream,
    flush_guard: FlushGuard,
) -> io::Result<()> {
    let outward = async {
        let _flush_guard = flush_guard;
        pump(inside, outside).await
    };
    let result = tokio::try_join!(outward, pump(outside, inside));
    result.map(drop).inspect_err(|_| {
        reset_on_close(inside);
        reset_on_close(outside);
    })
}

/// Keeps the peer from taking a broken stream for a complete one.
pub(crate) fn reset_on_close(stream: &TcpStream) {
    // This fails only where the connection is already gone.
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Fails only if the source does. What a closed sink sent is still for the other direction to read.
async fn pump(source: &TcpStream, sink: &TcpStream) -> io::Result<()> {
    loop {
        source.readable().await?;
        match step(source, sink).await {
            // Waiting for readiness does not yield while there is data.
            Ok(Step::Moved) => tokio::task::yield_now().await,
            Ok(Step::SourceClosed) => {
                let _ = SockRef::from(sink).shutdown(Shutdown::Write);
                return Ok(());
            }
            Ok(Step::SinkClosed) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
}

async fn step(source: &TcpStream, sink: &TcpStream) -> io::Result<Step> {
    #[cfg(target_os = "linux")]
    if let Some(pipe) = pipe::Pipe::borrow() {
        return pipe.step(source, sink).await;
    }
    let large = LARGE_BUFFERS.try_acquire();
    let mut buffer = Vec::with_capacity(match large {
        Ok(_) => LARGE_BUFFER_BYTES,
        Err(_) => SMALL_BUFFER_BYTES,
    });
    let length = source.try_read_buf(&mut buffer)?;
    Ok(deliver(length, sink, |left| {
        sink.try_write(&buffer[length - left..])
    })
    .await)
}
