//! Watches the roots during a run, so that its end looks at what is new and walks no other tree.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use penfold_policy::{Health, StatusItem, Store};

use super::ownership;
use super::set_up::SetUp;
use crate::journal::Journal;
use crate::plan::Sid;
use crate::plan::elevated::{Account, Arrivals, Owned, Settled};
use crate::sys::changes::{Change, Changes};
use crate::sys::{Object, owner};
use crate::{Error, target};

/// How often the changes are fetched, so that Windows has room for more.
const GLANCE: Duration = Duration::from_millis(100);

/// Each root, and what has turned up in it.
pub(super) type Roots = Vec<(PathBuf, Arrivals)>;

impl Owned for Object {
    fn owner(&self) -> io::Result<Option<Sid>> {
        owner::owner_of(self)
    }
}

/// A thread that notes what turns up. It ends when this is dropped.
pub(super) struct Watch {
    stop: Sender<()>,
    thread: JoinHandle<Roots>,
}

impl Watch {
    /// Returns once no change can be missed.
    pub fn begin(roots: Vec<PathBuf>) -> io::Result<Self> {
        let ((stop, stopped), (begun, wait)) = (mpsc::channel(), mpsc::channel::<()>());
        let thread = thread::Builder::new().spawn(move || {
            let watches = roots.iter().map(|root| Changes::watch(root).ok()).collect();
            drop(begun);
            roots.into_iter().zip(follow(watches, &stopped)).collect()
        })?;
        let _its_sender_is_dropped = wait.recv();
        Ok(Self { stop, thread })
    }

    pub fn end(self) -> Roots {
        drop(self.stop);
        self.thread.join().unwrap_or_default()
    }
}

/// Where a watch cannot be had or has failed, anything may be new.
fn follow(mut watches: Vec<Option<Changes>>, stopped: &Receiver<()>) -> Vec<Arrivals> {
    let mut all = vec![Arrivals::default(); watches.len()];
    loop {
        let goes_on = stopped.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout);
        for (watch, arrivals) in watches.iter_mut().zip(&mut all) {
            let note = |change| match change {
                Change::Came(name) => arrivals.add(&name),
                Change::Went(name) => arrivals.remove(&name),
                Change::Lost => *arrivals = Arrivals::everything(),
            };
            if watch
                .as_mut()
                .is_none_or(|watch| watch.drain(note).is_err())
            {
                (*watch, *arrivals) = (None, Arrivals::everything());
            }
        }
        if !goes_on {
            return all;
        }
    }
}

/// Makes what has turned up inherit. Only if some of it is closed to the user does this log on,
/// as each of `accounts`, to have it handed back.
pub(super) fn settle(
    set_up: &SetUp,
    store: &Store,
    roots: &Roots,
    accounts: &[Account],
) -> Vec<StatusItem> {
    let journal = Journal::of(store);
    let pass = |(root, arrivals): &(PathBuf, Arrivals)| {
        let wanted = !arrivals.is_empty() && root.is_dir();
        let Some(top) = wanted.then(|| target::open(root, Object::list)) else {
            return Ok(Settled::default());
        };
        top?.map_or(Ok(Settled::default()), |top| {
            let settled =
                arrivals.settle((top, root), &set_up.record.identities, || journal.lock());
            settled.map_err(Error::file("look through what is new in", root))
        })
    };
    let mut found: Vec<_> = roots.iter().map(pass).collect();
    let closed = found.iter().flatten().flat_map(|one| one.closed.clone());
    let mut items = ownership::hand_back(set_up, &closed.collect::<Vec<_>>(), accounts);
    for (first, root) in found.iter_mut().zip(roots) {
        if first.as_ref().is_ok_and(|it| !it.closed.is_empty()) {
            *first = pass(root);
        }
    }
    let told = found.into_iter().zip(roots);
    items.extend(told.flat_map(|(found, (root, _))| describe(root, found)));
    items
}

fn describe(root: &Path, found: Result<Settled, Error>) -> Vec<StatusItem> {
    let settled = match found {
        Ok(settled) => settled,
        Err(error) => return vec![StatusItem::new(root.display(), Health::Pending, error)],
    };
    let first_of = |paths: &[PathBuf], fault: &str| {
        let subject = match paths {
            [] => return None,
            [only] => only.display().to_string(),
            [first, rest @ ..] => format!("{} and {} more", first.display(), rest.len()),
        };
        Some(StatusItem::new(subject, Health::Pending, fault))
    };
    let closed = "its ACL shuts you out; if a command made it, run `penfold repair`";
    let open = "its own ACL lets every sandboxed command write there; `icacls /reset` removes that";
    let changed = (settled.changed > 0).then(|| {
        let detail = format!("{} files and folders inherit again", settled.changed);
        StatusItem::new(root.display(), Health::Changed, detail)
    });
    let faults = [(settled.closed, closed), (settled.open, open)];
    let faults = faults
        .iter()
        .filter_map(|(all, fault)| first_of(all, fault));
    changed.into_iter().chain(faults).collect()
}
