//! The decisions of `windows-elevated`, in which commands run as accounts of their own.

mod aces;
mod arrivals;
mod background;
mod claims;
mod descriptor;
mod disk;
mod filters;
mod identity;
mod installation;
mod logon;
mod reach;
mod reads;
mod refusal;
mod run;
mod snapshot;
mod stray;
#[cfg(test)]
mod tests;
mod token;
mod tools;

pub use aces::{companions, companions_shown_by, desktop_dacl, handed_back, session_grants};
pub use arrivals::{Arrivals, Owned, Settled};
pub use background::{Assignment, Progress};
pub use descriptor::{filter_descriptor, owner_descriptor, owner_in};
pub use disk::{Disk, Sighting};
pub use filters::{
    Condition, Fence, Filter, HIGH_PORTS, Installed, Layer, Loopback, PROBE_PORTS, Probed,
};
pub use identity::{Account, Identities, Names};
pub use installation::{
    Installation, PROVISIONER, Password, Passwords, RUNNER, Record, Unusable, announcement, decode,
    encode,
};
pub use logon::{LogonFault, SECONDARY_LOGON_DISABLED};
pub use reach::{Guard, Reach};
pub use refusal::Refused;
pub use run::{Elevated, Situation};
pub use snapshot::Snapshot;
pub use stray::is_exposed;
pub use token::{command_token, runner_aces, with_logons_denied};
pub use tools::caller;
