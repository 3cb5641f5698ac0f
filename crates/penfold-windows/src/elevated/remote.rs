//! A runner, seen from the launcher.

use std::io::{self, PipeReader, PipeWriter};
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use penfold_policy::Environment;

use super::set_up::SetUp;
use crate::error::ElevatedError::{
    FiltersMissing, Logon, Runner as RunnerFailed, RunnerDied, RunnerOutdated, RunnerSilent,
};
use crate::error::Error;
use crate::plan::elevated::{Account, Identities, LogonFault, desktop_dacl, session_grants};
use crate::plan::{Ace, Dacl, environment_block};
use crate::protocol::{self, Event, Failure, Order, Release};
use crate::session::locked;
use crate::sys::{Desktop, Process, logon, security, session, system};

/// How long a runner may take to answer. A virus scanner can hold a new program for many seconds.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// Another child of the caller may have inherited the runner's end of the pipe, so its death is
/// looked for too.
const GLANCE: Duration = Duration::from_millis(100);
/// Longer than the runner itself waits for the command's processes.
const TIME_TO_LEAVE: Duration = Duration::from_secs(10);

/// The launcher's end of the control pipe. Closing it ends the command's tree.
#[derive(Clone, Debug)]
pub(super) struct Orders(Arc<Mutex<Option<PipeWriter>>>);

impl Orders {
    pub fn send(&self, order: &Order) -> Result<(), protocol::Error> {
        let pipe = locked(&self.0);
        protocol::send(
            pipe.as_ref()
                .ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?,
            order,
        )
    }
}

/// A runner that is logged on. Dropping it ends it, and its command.
#[derive(Debug)]
pub(super) struct Runner {
    pub process: Process,
    pub orders: Orders,
    events: Mutex<Receiver<Result<Event, protocol::Error>>>,
    /// A pseudoconsole's host has the unrestricted token, so no command may hook this desktop.
    _desktop: Desktop,
}

impl Runner {
    /// Makes the run's one logon. A refusal is never retried.
    pub fn start(set_up: &SetUp, account: Account) -> Result<Self, Error> {
        let (who, password) = (&set_up.record.identities, set_up.password(account)?);
        admit_to_session(who, Dacl::with)
            .map_err(Error::system("let the sandbox accounts into this session"))?;
        let desktop = Desktop::create(&desktop_dacl(who.user, who.group));
        let desktop = desktop.map_err(Error::system("make the runner's desktop"))?;
        let pipes = io::pipe().and_then(|orders| Ok((orders, io::pipe()?)));
        let ((their_orders, orders), (events, their_events)) =
            pipes.map_err(Error::system("make the control pipes"))?;

        // The account's own variables are in its registry, which a command can write.
        let system = system::system_folder().map_err(Error::system("find System32"))?;
        let environment = Environment::from_iter(system.parent().map(|root| ("SystemRoot", root)));
        let name = set_up.name(account);
        let started = logon::Logon {
            name: &name,
            password: &password,
            program: &set_up.installation.runner(),
            environment: &environment_block(&environment),
            cwd: &system,
            desktop: desktop.name(),
            streams: [their_orders.as_handle(), their_events.as_handle()],
        }
        .start();
        drop((their_orders, their_events));
        let process = started.map_err(|error| {
            let fault = LogonFault::of(error.raw_os_error().unwrap_or_default());
            if fault == LogonFault::WrongPassword {
                // The refusal is reported even if it cannot be noted.
                let _ = set_up.note_refusal(account);
            }
            Logon { name, fault }
        })?;
        Ok(Self {
            process,
            orders: Orders(Arc::new(Mutex::new(Some(orders)))),
            events: Mutex::new(listen(events).map_err(Error::system("listen to the runner"))?),
            _desktop: desktop,
        })
    }

    /// Waits until it has started. No order and no handle may be given to it before.
    pub fn ready(self) -> Result<Self, Error> {
        match self.next(PATIENCE)? {
            // Several programs may embed penfold, and the latest of them sets it up.
            Event::Ready { release } if release >= Release::current() => Ok(self),
            _ => Err(RunnerOutdated.into()),
        }
    }

    /// Sends an order, and waits for its answer.
    pub fn ask(&self, order: &Order, patience: Duration) -> Result<Event, Error> {
        match self.orders.send(order) {
            // A runner that has gone explains itself better than its pipe does.
            Ok(()) | Err(protocol::Error::Pipe(_)) => self.next(patience),
            Err(error) => Err(error.into()),
        }
    }

    pub fn next(&self, patience: Duration) -> Result<Event, Error> {
        self.within(patience)?.ok_or_else(|| RunnerSilent.into())
    }

    /// The next event, or `None` if the runner is alive and has said nothing in that time.
    pub fn within(&self, time: Duration) -> Result<Option<Event>, Error> {
        let (events, start, mut death) = (locked(&self.events), Instant::now(), None);
        loop {
            let left = time.saturating_sub(start.elapsed());
            let wait = match death {
                None => left.min(GLANCE),
                // It has said its last word, which a busy machine may be slow to pass on.
                Some(0) => PATIENCE,
                Some(_) => GLANCE,
            };
            match events.recv_timeout(wait) {
                Ok(event) => return Ok(Some(event?)),
                Err(RecvTimeoutError::Timeout) if death.is_none() => {
                    death = self.exit_code(Some(Duration::ZERO))?;
                    if death.is_none() && left.is_zero() {
                        return Ok(None);
                    }
                }
                Err(_) => {
                    let code = self.exit_code(Some(GLANCE * 10))?;
                    return Err(code.map_or(RunnerSilent, RunnerDied).into());
                }
            }
        }
    }

    fn exit_code(&self, timeout: Option<Duration>) -> Result<Option<u32>, Error> {
        self.process
            .wait(timeout)
            .map_err(Error::system("wait for the runner"))
    }

    /// Ends the runner's tree, and then the runner. Its job dies with it, if it comes to that.
    pub fn dismiss(&self) -> Result<(), Error> {
        locked(&self.orders.0).take();
        if self.exit_code(Some(TIME_TO_LEAVE))?.is_none() {
            // The call fails on a process that has just ended by itself.
            let ended = logon::terminate(&self.process, 1);
            if self.exit_code(Some(TIME_TO_LEAVE))?.is_none() {
                ended.map_err(Error::system("end the runner"))?;
            }
        }
        Ok(())
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        // A drop has nobody to report to.
        let _ = self.dismiss();
    }
}

/// The error for an answer that is not the one that was waited for.
pub(super) fn unexpected(event: Event) -> Error {
    match event {
        Event::Failed(Failure::NotBlocked { address }) => FiltersMissing(address).into(),
        Event::Failed(Failure::Step { message }) => RunnerFailed(message).into(),
        _ => protocol::Error::Malformed.into(),
    }
}

/// A pipe cannot be read with a timeout, so a thread reads it until the runner's end.
fn listen(pipe: PipeReader) -> io::Result<Receiver<Result<Event, protocol::Error>>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        while let Some(event) = protocol::receive(&pipe).transpose() {
            let is_last = event.is_err();
            if sender.send(event).is_err() || is_last {
                break;
            }
        }
    })?;
    Ok(receiver)
}

/// Changes the entries of both accounts at once, so that runs of the two cannot undo each other's.
pub(super) fn admit_to_session(
    who: &Identities,
    change: fn(&Dacl, &[Ace]) -> Dacl,
) -> io::Result<()> {
    let edit = |object: BorrowedHandle<'_>, aces: [Ace; 2]| {
        // A NULL DACL admits everyone.
        let Some(old) = security::read_dacl(&object)? else {
            return Ok(());
        };
        let new = change(&old, &aces);
        if new == old {
            Ok(())
        } else {
            security::write_dacl(&object, &new)
        }
    };
    let [offline, online] = [who.offline, who.online].map(session_grants);
    edit(session::Station::open()?.as_handle(), [offline.0, online.0])?;
    // Only programs that make named objects need this, and over ssh the folder is not the user's.
    if let Ok(Some(folder)) = session::named_objects() {
        edit(folder.as_handle(), [offline.1, online.1])?;
    }
    Ok(())
}
