//! What the accounts have created, and the real user's control of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use penfold_policy::{Health, StatusItem};

use super::disk::LocalDisk;
use super::remote::{self, Runner};
use super::set_up::SetUp;
use crate::Error;
use crate::plan::elevated::{Account, Disk, Identities};
use crate::plan::utf16;
use crate::runner::protocol::{Event, Order};
use crate::sys::{Object, owner};
use crate::target;

/// As deep as repositories are protected.
const DEEPEST_REPOSITORY: usize = 2;

fn is_an_accounts(path: &Path, who: &Identities) -> bool {
    let owner = Object::inspect(path).and_then(|object| owner::owner_of(&object));
    owner.is_ok_and(|owner| [Some(who.offline), Some(who.online)].contains(&owner))
}

/// Git refuses such a repository outside the sandbox, which is all that stands between the user
/// and hooks that a command wrote. So its owner changes only when the user asks.
pub(super) fn notice(repository: &Path, who: &Identities) -> Option<String> {
    let git = repository.join(".git");
    is_an_accounts(&git, who).then(|| {
        format!(
            "{} was created in the sandbox and belongs to its account, so your own git reports \
             \"dubious ownership\"; review its config and hooks, then run `penfold repair`",
            git.display()
        )
    })
}

/// The working trees near the top of some roots whose `.git` an account owns.
pub(super) fn repositories(roots: &[PathBuf], who: &Identities) -> Vec<PathBuf> {
    let (mut found, mut level) = (Vec::new(), roots.to_vec());
    for depth in 0..=DEEPEST_REPOSITORY {
        level.retain(|path| path.symlink_metadata().is_ok_and(|it| it.is_dir()));
        found.extend(
            level
                .iter()
                .filter(|one| is_an_accounts(&one.join(".git"), who))
                .cloned(),
        );
        if depth < DEEPEST_REPOSITORY {
            level = level
                .iter()
                .flat_map(|folder| LocalDisk.children(folder))
                .collect();
        }
    }
    found.sort();
    found.dedup();
    found
}

/// Makes the real user the owner of the two objects that git looks at.
pub(super) fn take_repository(repository: &Path, who: &Identities) -> StatusItem {
    let take = |path: &PathBuf| {
        target::open(path, Object::inspect)?;
        owner::take_ownership(path, who.user).map_err(Error::file("take ownership of", path))
    };
    let paths = [repository.to_owned(), repository.join(".git")];
    match paths
        .iter()
        .filter(|path| is_an_accounts(path, who))
        .try_for_each(take)
    {
        Ok(()) => StatusItem::new(
            repository.display(),
            Health::Changed,
            "the repository is yours now",
        ),
        Err(error) => StatusItem::new(repository.display(), Health::Broken, error),
    }
}

/// Has accounts give the real user control of what they have closed to them in some trees.
pub(super) fn hand_back(
    set_up: &SetUp,
    trees: &[PathBuf],
    accounts: &[Account],
) -> Vec<StatusItem> {
    let order = Order::HandBack {
        user: set_up.record.identities.user,
        folders: trees.iter().map(utf16).collect(),
    };
    let ask = |account| match Runner::start(set_up, account)?
        .ready()?
        .ask(&order, Duration::MAX)?
    {
        Event::HandedBack { count } => Ok(count),
        other => Err(remote::unexpected(other)),
    };
    let item = |account| {
        let (health, detail) = match ask(account) {
            Ok(0) => return None,
            Ok(count) => (
                Health::Changed,
                format!("gave you control of {count} files and folders"),
            ),
            Err(error) => (
                Health::Pending,
                format!("could not be looked through: {error}"),
            ),
        };
        Some(StatusItem::new(
            format!("files of the {account} account"),
            health,
            detail,
        ))
    };
    let accounts = accounts.iter().copied().filter(|_| !trees.is_empty());
    accounts.filter_map(item).collect()
}
