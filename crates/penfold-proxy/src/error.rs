//! Why the gateway did not start, and why one request did not get through.

use std::io;

use penfold_policy::{Denial, Destination};

/// Why the gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of the caller's proxy variables is unusable. Its value may hold a password, and so is
    /// never shown.
    #[error(
        "cannot use the upstream proxy in {variable}: {problem}; \
         write it as http://HOST:PORT or socks5://HOST:PORT, or unset it"
    )]
    BadUpstream {
        /// The variable's name.
        variable: &'static str,
        /// What is wrong with its value.
        problem: &'static str,
    },
    /// The system gave no thread or descriptor.
    #[error("cannot start the network gateway: {0}; check the limits on threads and open files")]
    Start(#[from] io::Error),
}

/// Why a client did not reach its destination, as the one line that it is told.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("denied connect {}: {}; allow it with {}", .0.target, .0.reason, flags(.0))]
    Denied(Denial),
    #[error("cannot resolve {}: {source}", destination.host)]
    Unresolved {
        destination: Destination,
        source: io::Error,
    },
    #[error("cannot connect to {destination}: {source}")]
    Unreachable {
        destination: Destination,
        source: io::Error,
    },
    #[error("{destination} gave no usable answer: {source}")]
    Unanswered {
        destination: Destination,
        source: hyper::Error,
    },
    #[error("cannot use the upstream proxy {proxy}: {source}; check {variable}")]
    Upstream {
        proxy: Destination,
        variable: &'static str,
        source: io::Error,
    },
}

fn flags(denial: &Denial) -> String {
    let flags: Vec<_> = denial.allow_with.iter().map(ToString::to_string).collect();
    flags.join(" ")
}
