//! Writing out what one read has brought.

use std::io::{self, ErrorKind};

use tokio::net::TcpStream;

/// What became of the bytes that a socket had ready.
pub(super) enum Step {
    Moved,
    SourceClosed,
    SinkClosed,
}

/// Calls `write` with the count of bytes left, until there are none.
pub(super) async fn deliver(
    length: usize,
    sink: &TcpStream,
    mut write: impl FnMut(usize) -> io::Result<usize>,
) -> Step {
    if length == 0 {
        return Step::SourceClosed;
    }
    let mut left = length;
    while left > 0 {
        match sink.writable().await.and_then(|()| write(left)) {
            Ok(written @ 1..) => left -= written,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => return Step::SinkClosed,
        }
    }
    Step::Moved
}
