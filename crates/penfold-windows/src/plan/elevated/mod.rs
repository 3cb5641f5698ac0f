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
mod reads;
mod refusal;
mod run;
mod scope;
mod snapshot;
mod stray;
#[cfg(test)]
mod tests;
mod token;
mod tools;
mod why;

pub use aces::{companions, companions_shown_by, desktop_dacl, handed_back, session_grants};
pub use arrivals::{ChangedPaths, Owned, Settled};
pub use background::{Assignment, Progress};
pub use descriptor::{filter_descriptor, owner_descriptor, owner_in};
pub use disk::{Disk, ObjectInfo};
pub use filters::{
    Condition, Filter, FilterSet, HIGH_PORTS, Installed, Layer, Loopback, PROBE_PORTS, ProbeResult,
};
pub use identity::{Account, Identities, Names};
pub use installation::{
    Installation, PROVISIONER, Password, Passwords, RUNNER, Record, announcement, state_folder,
};
pub use logon::{LogonFault, SECONDARY_LOGON_DISABLED};
pub use refusal::Refused;
pub use run::{Elevated, MachineState};
pub use scope::{Guard, WriteScope};
pub use snapshot::Snapshot;
pub use stray::is_exposed;
pub use token::{command_token, runner_aces, with_logons_denied};
pub use tools::caller;
