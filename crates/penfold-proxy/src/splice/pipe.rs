//! `splice(2)`, which moves a socket's pages through a pipe and never copies them.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::deliver::{Step, deliver};

/// Each takes two descriptors, so all of a gateway's connections share a few.
const PIPES: usize = 2;
/// The default of `fs.pipe-max-size`.
const CAPACITY: usize = 1024 * 1024;

thread_local! {
    static IDLE: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Pipe {
    /// An empty pipe, unless all are in use or no descriptor is left.
    pub(super) fn borrow() -> Option<Self> {
        IDLE.with_borrow_mut(Vec::pop).or_else(|| {
            if OPEN.get() == PIPES {
                return None;
            }
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
            // Past the user's quota the pipe keeps its size, and is only slower.
            let _ = fcntl_setpipe_size(&writer, CAPACITY);
            OPEN.set(OPEN.get() + 1);
            Some(Self { reader, writer })
        })
    }

    pub(super) async fn step(self, source: &TcpStream, sink: &TcpStream) -> io::Result<Step> {
        let fill = || splice(source, &self.writer, CAPACITY);
        let drain = |left| sink.try_io(Interest::WRITABLE, || splice(&self.reader, sink, left));
        let step = match source.try_io(Interest::READABLE, fill) {
            Ok(length) => Ok(deliver(length, sink, drain).await),
            Err(error) => Err(error),
        };
        // Bytes left in the pipe belong to this connection, and must reach no other.
        if !matches!(step, Ok(Step::SinkClosed)) {
            IDLE.with_borrow_mut(|idle| idle.push(self));
        }
        step
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        OPEN.set(OPEN.get() - 1);
    }
}

fn splice(from: impl AsFd, to: impl AsFd, length: usize) -> io::Result<usize> {
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    Ok(rustix::pipe::splice(from, None, to, None, length, flags)?)
}
