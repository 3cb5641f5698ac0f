//! What a standard stream of the command is connected to.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
#[cfg(unix)]
use std::os::fd::OwnedFd as Handle;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Handle;

use penfold_core::Stream;

const NULL_DEVICE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// What a standard stream of the command is connected to, as with [`std::process::Stdio`].
#[derive(Debug)]
pub struct Stdio(Kind);

#[derive(Debug)]
enum Kind {
    Inherit,
    Null,
    Piped,
    File(File),
}

impl Stdio {
    /// The caller's own stream.
    pub fn inherit() -> Self {
        Self(Kind::Inherit)
    }

    /// No input, or discarded output.
    pub fn null() -> Self {
        Self(Kind::Null)
    }

    /// A new pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Self {
        Self(Kind::Piped)
    }

    pub(crate) fn open_input(&self) -> io::Result<(Stream, Option<PipeWriter>)> {
        self.open(|(reader, writer)| (reader.into(), writer))
    }

    pub(crate) fn open_output(&self) -> io::Result<(Stream, Option<PipeReader>)> {
        self.open(|(reader, writer)| (writer.into(), reader))
    }

    fn open<T>(
        &self,
        split: fn((PipeReader, PipeWriter)) -> (Handle, T),
    ) -> io::Result<(Stream, Option<T>)> {
        let (file, ours) = match &self.0 {
            Kind::Inherit => return Ok((Stream::Inherit, None)),
            Kind::Null => (
                File::options().read(true).write(true).open(NULL_DEVICE)?,
                None,
            ),
            Kind::File(file) => (file.try_clone()?, None),
            Kind::Piped => {
                let (theirs, ours) = split(io::pipe()?);
                (theirs.into(), Some(ours))
            }
        };
        Ok((Stream::Handle(file), ours))
    }
}

/// A file, a pipe's end, a socket: anything that owns a descriptor or a handle.
impl<T: Into<Handle>> From<T> for Stdio {
    fn from(owner: T) -> Self {
        Self(Kind::File(owner.into().into()))
    }
}
