//! What the provisioner found and did, in a form that crosses the UAC prompt.

use std::fmt;
use std::path::PathBuf;

use penfold_core::{Health, StatusItem};
use serde::{Deserialize, Serialize};

use crate::plan::elevated::SECONDARY_LOGON_DISABLED;

/// One part of an installation, which can be inspected, applied and undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// The group of both accounts.
    Group,
    /// The Offline and the Online account, in that group and in Users.
    Accounts,
    /// The installation's folder.
    Folder,
    /// The file that holds the SIDs and the loopback setting.
    Record,
    /// The kinds of logon that the group is denied.
    Rights,
    /// The accounts' absence from the sign-in screen.
    Hiding,
    /// The Offline account's network filters.
    Filters,
    /// The accounts' profiles.
    Profiles,
    /// The copy of the runner.
    Runner,
    /// The passwords, and the file that holds them.
    Passwords,
}

impl Step {
    /// The order of set-up. Until the last step nobody knows a password, so no account can be
    /// used before it is fenced.
    pub const SETUP: [Self; 10] = [
        Self::Group,
        Self::Accounts,
        Self::Folder,
        Self::Record,
        Self::Rights,
        Self::Hiding,
        Self::Filters,
        Self::Profiles,
        Self::Runner,
        Self::Passwords,
    ];

    /// The order of uninstall. The accounts go before their fence does. The folder goes last, as
    /// the sign that something is left which only an administrator can see.
    pub const UNINSTALL: [Self; 10] = [
        Self::Passwords,
        Self::Runner,
        Self::Profiles,
        Self::Accounts,
        Self::Hiding,
        Self::Rights,
        Self::Group,
        Self::Filters,
        Self::Record,
        Self::Folder,
    ];
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Group => "sandbox group",
            Self::Accounts => "sandbox accounts",
            Self::Folder => "set-up folder",
            Self::Record => "set-up record",
            Self::Rights => "logon rights",
            Self::Hiding => "sign-in screen",
            Self::Filters => "network filters",
            Self::Profiles => "account profiles",
            Self::Runner => "runner",
            Self::Passwords => "passwords",
        })
    }
}

/// The state of a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    /// It is as it should be, and this describes it.
    Right(String),
    /// Nothing of it is there.
    Absent,
    /// Something of it is there, with this fault.
    Wrong(String),
    /// Only an administrator can look.
    Unseen,
}

/// A step, as the provisioner left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The step.
    pub step: Step,
    /// Its state.
    pub finding: Finding,
    /// Whether this call changed it.
    pub changed: bool,
}

impl Item {
    /// The line that `penfold` shows.
    pub fn status(&self) -> StatusItem {
        let (health, detail) = match (&self.finding, self.changed) {
            (Finding::Right(detail), true) => (Health::Changed, detail.clone()),
            (Finding::Right(detail), false) => (Health::Ok, detail.clone()),
            (Finding::Absent, true) => (Health::Changed, "removed".to_owned()),
            (Finding::Absent, false) => (Health::Broken, "missing; run `penfold repair`".into()),
            (Finding::Wrong(fault), _) => {
                (Health::Broken, format!("{fault}; run `penfold repair`"))
            }
            (Finding::Unseen, _) => {
                let detail = "not checked: only an elevated shell can list them";
                (Health::Ok, detail.to_owned())
            }
        };
        StatusItem::new(self.step, health, detail)
    }
}

/// The answer to one request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The steps that were reached, in order.
    pub items: Vec<Item>,
    /// What stopped the rest.
    pub failure: Option<Error>,
}

impl Report {
    /// Whether nothing of an installation could be seen.
    pub fn shows_nothing(&self) -> bool {
        let is_nothing = |item: &Item| matches!(item.finding, Finding::Absent | Finding::Unseen);
        self.items.iter().all(is_nothing)
    }

    /// Whether nothing that could be seen is amiss.
    pub fn is_sound(&self) -> bool {
        let is_fine = |item: &Item| matches!(item.finding, Finding::Right(_) | Finding::Unseen);
        self.failure.is_none() && self.items.iter().all(is_fine)
    }
}

impl From<Error> for Report {
    fn from(failure: Error) -> Self {
        Self {
            items: Vec::new(),
            failure: Some(failure),
        }
    }
}

/// Why the provisioner stopped. An error of Windows is carried as its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the messages say what each variant holds")]
pub enum Error {
    #[error(
        "bad request: {problem}; the form is `penfold-provision (status | setup | uninstall) \
         [--user USER] [--loopback high|all] [--json]`"
    )]
    BadRequest { problem: String },
    #[error(
        "the UAC prompt was declined, and nothing was changed; run the command again and accept \
         it, or have an administrator run `penfold setup --for USER`"
    )]
    Declined,
    #[error("this needs an administrator; run it from an elevated shell")]
    NotElevated,
    #[error("no user is called {name}; give the name as DOMAIN\\NAME, or give the SID")]
    UnknownUser { name: String },
    #[error("{name} is not a person's account; name the user with `penfold setup --for USER`")]
    NotAPerson { name: String },
    #[error(
        "this is a domain controller, where the sandbox accounts would be accounts of the whole \
         domain; use another machine, or --backend windows-unelevated"
    )]
    DomainController,
    #[error("{SECONDARY_LOGON_DISABLED}")]
    SecondaryLogonDisabled,
    #[error(
        "the account or group {name} exists, and penfold did not create it; have an \
         administrator rename or delete it"
    )]
    NotOurs { name: String },
    #[error("a later release of penfold wrote {}; use that release", path.display())]
    Newer { path: PathBuf },
    #[error("{} is missing; put it there from penfold's release, or install again", path.display())]
    HelperMissing { path: PathBuf },
    #[error(
        "refusing to start the provisioner: Windows would load {} into it as an administrator; \
         remove that file, or move penfold to a folder of its own", path.display()
    )]
    PlantedLibrary { path: PathBuf },
    #[error(
        "refusing to start the provisioner: sandboxed commands could have changed {}, which lies \
         in a writable root or was made in one; install a fresh copy of penfold outside your \
         workspaces", path.display()
    )]
    Exposed { path: PathBuf },
    #[error("{} changed while the prompt was open; run the command again", path.display())]
    RunnerChanged { path: PathBuf },
    #[error(
        "penfold-provision.exe ended without a report; run the command again, and it continues \
         where it stopped"
    )]
    NoReport,
    #[error("cannot {action}: {cause}; run the command again")]
    System { action: String, cause: String },
    #[error("cannot {action} the {step}: {cause}; run the command again, and it continues there")]
    Step {
        action: String,
        step: Step,
        cause: String,
    },
}

impl Error {
    /// Turns an error of Windows into [`Error::System`].
    pub(crate) fn system<E: fmt::Display>(action: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::System {
            action: action.to_owned(),
            cause: cause.to_string(),
        }
    }

    /// Turns an error of Windows into [`Error::Step`].
    pub(crate) fn step<E: fmt::Display>(action: &str, step: Step) -> impl FnOnce(E) -> Self {
        move |cause| Self::Step {
            action: action.to_owned(),
            step,
            cause: cause.to_string(),
        }
    }
}
