//! The command that a backend is asked to start.

use std::ffi::OsString;
use std::fs::File;
use std::time::Duration;

/// A program, its arguments and its standard streams.
#[derive(Debug, Default)]
pub struct Launch {
    /// A path, or a name to look up on the command's `PATH`.
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<OsString>,
    /// Standard input, output and error.
    pub streams: [Stream; 3],
    /// How long the tree may run.
    pub timeout: Option<Duration>,
    /// Whether to record denials.
    pub explain: bool,
    /// Whether the calling process exists only to stand in for the command, as the CLI does. The
    /// backend then takes over the caller's signals or console events, and may draw progress.
    pub foreground: bool,
}

/// One standard stream of the command.
#[derive(Debug, Default)]
pub enum Stream {
    /// The caller's own.
    #[default]
    Inherit,
    /// A file, a device or one end of a pipe.
    Handle(File),
}
