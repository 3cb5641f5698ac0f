//! What Linux keeps besides the store: the AppArmor profile, and placeholders that a crash left.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use penfold_core::{Health, SetupOptions, StatusItem};
use penfold_policy::{Host, Object, WorkspaceStore};

use crate::launch::{c_string, try_namespaces};
use crate::plan::View;
use crate::{Error, apparmor, placeholder, sys};

/// Where a run of this workspace may have left a placeholder. The placeholder's own mark says if it did.
const PLACEHOLDERS: &str = "stand-ins";
/// Each entry of that list costs a look at every start.
const MOST_CARRIED_OVER: usize = 16;
const NAMESPACES: &str = "user namespaces";

/// Installs the AppArmor profile where one is needed, and otherwise changes nothing.
pub fn setup(
    _host: &Host,
    options: &SetupOptions,
    announce: &mut dyn FnMut(&str),
) -> Result<Vec<StatusItem>, Error> {
    if *options != SetupOptions::default() {
        return Err(Error::WindowsOption);
    }
    // Root gets namespaces without the profile, so trying them would prove nothing.
    if apparmor::is_restricting() && (!apparmor::is_current() || try_namespaces().is_err()) {
        announce(&format!(
            "writing and loading {}, which lets this one executable make user namespaces",
            apparmor::PROFILE
        ));
        apparmor::install()?;
        return Ok(vec![StatusItem::new(
            apparmor::PROFILE,
            Health::Changed,
            "installed",
        )]);
    }
    Ok(kernel_status())
}

/// The kernel's features, the profile and any leftover placeholder.
pub fn status(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let mut items = kernel_status();
    for kept in host.store()?.workspaces()? {
        let left = kept
            .read_list(PLACEHOLDERS)?
            .into_iter()
            .filter(|path| is_abandoned(path));
        items.extend(left.map(|path| {
            StatusItem::new(
                path.display(),
                Health::Pending,
                "a placeholder that a killed run left; the next run or `penfold repair` removes it",
            )
        }));
    }
    Ok(items)
}

/// Removes the placeholders that killed runs left.
pub fn repair(host: &Host) -> Result<Vec<StatusItem>, Error> {
    Ok(host
        .store()?
        .workspaces()?
        .iter()
        .flat_map(remove_abandoned_placeholders)
        .collect())
}

/// Removes the placeholders that killed runs left for one workspace.
pub fn forget(host: &Host, workspace: &Path) -> Result<Vec<StatusItem>, Error> {
    Ok(remove_abandoned_placeholders(
        &host.store()?.workspace(workspace),
    ))
}

/// Removes the placeholders and the profile.
pub fn uninstall(host: &Host) -> Result<Vec<StatusItem>, Error> {
    let mut items = repair(host)?;
    if apparmor::is_installed() {
        items.push(match apparmor::remove() {
            Ok(()) => StatusItem::new(apparmor::PROFILE, Health::Changed, "removed"),
            Err(error) => StatusItem::new(apparmor::PROFILE, Health::Broken, error),
        });
    }
    Ok(items)
}

fn kernel_status() -> Vec<StatusItem> {
    let namespaces = match try_namespaces() {
        Ok(()) => StatusItem::new(
            NAMESPACES,
            Health::Ok,
            "available, so the backend `linux` works",
        ),
        Err(Error::NoNamespaces { cause, .. }) if apparmor::is_restricting() => StatusItem::new(
            NAMESPACES,
            Health::Broken,
            format!("{cause}; run `penfold setup` as root"),
        ),
        Err(Error::NoNamespaces { cause, .. }) => {
            let detail = format!(
                "{cause}; change that where it is set, which penfold will not, or use `--backend linux-landlock`"
            );
            StatusItem::new(NAMESPACES, Health::Broken, detail)
        }
        Err(other) => StatusItem::new(NAMESPACES, Health::Broken, other),
    };
    let landlock = match sys::landlock::abi() {
        0 => StatusItem::new(
            "Landlock",
            Health::Pending,
            "not available; `penfold plan` states what that leaves open",
        ),
        abi => StatusItem::new("Landlock", Health::Ok, format!("version {abi}")),
    };
    let profile = apparmor::is_installed().then(|| match apparmor::is_current() {
        true => StatusItem::new(
            apparmor::PROFILE,
            Health::Ok,
            "installed for this executable",
        ),
        false => StatusItem::new(
            apparmor::PROFILE,
            Health::Pending,
            "installed for another executable; run `penfold setup` as root",
        ),
    });
    [namespaces, landlock].into_iter().chain(profile).collect()
}

/// Notes where this run may leave a placeholder, and removes those left where it will not look.
pub(crate) fn record_placeholders(
    store: &WorkspaceStore,
    view: Option<&View>,
) -> Result<(), Error> {
    let recorded = store.read_list(PLACEHOLDERS)?;
    let mounts = view
        .iter()
        .flat_map(|view| &view.mounts)
        .filter(|mount| mount.placeholder.is_some());
    let ours: BTreeSet<&PathBuf> = mounts.clone().map(|mount| &mount.path).collect();
    let mut list: BTreeSet<PathBuf> = BTreeSet::new();
    for path in recorded.iter().rev() {
        let is_still_there = || {
            !remove_if_abandoned(path)
                && rustix::fs::lstat(path).is_ok_and(|found| placeholder::is_marked(&found))
        };
        if ours.contains(path) || is_still_there() {
            list.insert(path.clone());
        }
    }
    for mount in mounts.filter(|mount| mount.object == Object::Absent) {
        let is_new = |folder: &&Path| {
            view.is_some_and(|view| {
                view.pinned
                    .binary_search_by(|pin| pin.as_path().cmp(folder))
                    .is_ok()
            }) && !folder.exists()
        };
        list.extend(
            mount
                .path
                .ancestors()
                .skip(1)
                .take_while(is_new)
                .map(Path::to_owned),
        );
        list.insert(mount.path.clone());
    }
    // Runs with and without `--git-write` take turns, and need not rewrite it for each other.
    let is_recorded = |path: &PathBuf| recorded.binary_search(path).is_ok();
    if !list.iter().all(is_recorded) || recorded.len() > list.len() + MOST_CARRIED_OVER {
        if recorded.len() < MOST_CARRIED_OVER {
            list.extend(recorded);
        }
        match penfold_core::state::write_list(store, PLACEHOLDERS, &Vec::from_iter(list)) {
            // Only clearing up after a crash needs the list, and this run may be about to free space.
            Err(penfold_policy::Error::State { source, .. }) if is_for_want_of_space(&source) => {}
            written => written?,
        }
    }
    Ok(())
}

fn is_for_want_of_space(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

pub(crate) fn remove_abandoned_placeholders(store: &WorkspaceStore) -> Vec<StatusItem> {
    let recorded = store.read_list(PLACEHOLDERS).unwrap_or_default();
    let removed = recorded
        .iter()
        .rev()
        .filter(|path| remove_if_abandoned(path));
    removed
        .map(|path| StatusItem::new(path.display(), Health::Changed, "removed a placeholder"))
        .collect()
}

fn remove_if_abandoned(path: &Path) -> bool {
    c_string(path).is_ok_and(|path| placeholder::remove_if_abandoned(&path))
}

fn is_abandoned(path: &Path) -> bool {
    c_string(path).is_ok_and(|path| placeholder::abandoned(&path).is_some())
}
