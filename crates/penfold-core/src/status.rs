//! What `setup`, `status`, `repair`, `forget` and `uninstall` report.

use serde::Serialize;

/// One thing that penfold keeps on this machine, or has just changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StatusItem {
    /// The step or the object.
    pub subject: String,
    /// Its state.
    pub health: Health,
    /// What was found or done, with the remedy if one is needed.
    pub detail: String,
}

/// The state of a [`StatusItem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Health {
    /// As it should be.
    Ok,
    /// Changed by this command.
    Changed,
    /// Not there, or not finished.
    Pending,
    /// Wrong.
    Broken,
}

impl StatusItem {
    /// An item from anything printable.
    pub fn new(subject: impl ToString, health: Health, detail: impl ToString) -> Self {
        Self {
            subject: subject.to_string(),
            health,
            detail: detail.to_string(),
        }
    }
}

/// The choices of `penfold setup`. Both concern Windows only.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetupOptions {
    /// Set up for this user instead of the caller, from an elevated shell and with no prompt.
    pub for_user: Option<String>,
    /// Let runs without network reach every loopback port, not just the high ones.
    pub all_loopback: bool,
}
