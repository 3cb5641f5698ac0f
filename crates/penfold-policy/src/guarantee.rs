//! What a backend states about one policy on one machine.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

/// One thing that the process tree cannot do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guarantee {
    /// Create or change anything outside the roots, metadata included.
    Write,
    /// Delete or rename anything outside the roots.
    Delete,
    /// Change, delete, rename or create a protected path.
    Protect,
    /// Read a hidden path or a withheld variable.
    Hide,
    /// Exchange packets with anything not granted.
    Network,
    /// Reach the host's loopback services, sockets, processes or input.
    Host,
    /// Outlive the run, even if the launcher is killed.
    Lifetime,
}

impl Guarantee {
    /// Every guarantee, in the order of the docs.
    pub const ALL: [Self; 7] = [
        Self::Write,
        Self::Delete,
        Self::Protect,
        Self::Hide,
        Self::Network,
        Self::Host,
        Self::Lifetime,
    ];
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Write => "write",
            Self::Delete => "delete",
            Self::Protect => "protect",
            Self::Hide => "hide",
            Self::Network => "network",
            Self::Host => "host",
            Self::Lifetime => "lifetime",
        })
    }
}

/// How far a guarantee holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "level", rename_all = "kebab-case")]
pub enum Level {
    /// The operating system enforces all of it.
    Enforced,
    /// It holds, apart from the gap.
    Partial {
        /// Exactly what is not stopped.
        gap: String,
    },
    /// It does not hold.
    Absent {
        /// Why not.
        gap: String,
    },
}

impl Level {
    /// `Enforced` when there is no gap, and otherwise `Partial` with all of them.
    pub fn with_gaps<'a>(gaps: impl IntoIterator<Item = &'a str>) -> Self {
        let gap = gaps.into_iter().collect::<Vec<_>>().join("; ");
        if gap.is_empty() {
            Self::Enforced
        } else {
            Self::Partial { gap }
        }
    }

    /// `enforced`, `partial` or `absent`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Enforced => "enforced",
            Self::Partial { .. } => "partial",
            Self::Absent { .. } => "absent",
        }
    }

    /// What is not stopped.
    pub fn gap(&self) -> Option<&str> {
        match self {
            Self::Enforced => None,
            Self::Partial { gap } | Self::Absent { gap } => Some(gap),
        }
    }
}

/// The level of every guarantee.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Guarantees {
    /// Nothing outside the roots is created or changed, metadata included.
    pub write: Level,
    /// Nothing outside the roots is deleted or renamed.
    pub delete: Level,
    /// No protected path is changed, deleted, renamed or created.
    pub protect: Level,
    /// No hidden path or withheld variable is read.
    pub hide: Level,
    /// No packet is exchanged with anything not granted.
    pub network: Level,
    /// The host's loopback services, sockets, processes and input are out of reach.
    pub host: Level,
    /// No process outlives the run, even if the launcher is killed.
    pub lifetime: Level,
}

impl Guarantees {
    /// The gap in `protect` that `--git-write` opens on every backend.
    pub const GIT_WRITE_GAP: &str = "with --git-write, refs, objects, the index and rebase scripts \
        can be rewritten, harmless config and your own commits' versions of protected files can \
        land, and a planted repository or pointer is disarmed only when the command has ended";

    /// The level of one guarantee.
    pub fn level(&self, guarantee: Guarantee) -> &Level {
        match guarantee {
            Guarantee::Write => &self.write,
            Guarantee::Delete => &self.delete,
            Guarantee::Protect => &self.protect,
            Guarantee::Hide => &self.hide,
            Guarantee::Network => &self.network,
            Guarantee::Host => &self.host,
            Guarantee::Lifetime => &self.lifetime,
        }
    }
}
