//! `--explain`: watching the command's system calls to record what the sandbox denies.
//!
//! Seccomp shows each call to the launcher before the kernel judges it, and the launcher always
//! lets it through. It only observes, and is never the boundary.

mod calls;
mod connections;
mod files;
mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::net::UdpSocket;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub use calls::observed;
use calls::{Address, Intent};
use connections::Connections;
use files::Change;
pub use names::name_server;
use penfold_policy::{Denial, Grant, Operation, Policy};
use rustix::event::{PollFd, PollFlags, poll};

use crate::launch::Requests;
use crate::supervisor::{Message, Restarts};
use crate::sys::notify::{self, Call};
use crate::{Error, Plan};

/// The kinds of denial that can happen unseen.
pub fn unobserved(plan: &Plan, is_observed: bool) -> Vec<Operation> {
    match (is_observed, plan.view()) {
        (false, _) => vec![Operation::Read, Operation::Write, Operation::Connect],
        // Seccomp cannot pick opens by their path, and watching all reads would slow builds.
        (true, Some(_)) => vec![Operation::Read],
        // Here a socket is refused before it has a destination.
        (true, None) => vec![Operation::Read, Operation::Connect],
    }
}

/// What a started run hands to its observer.
pub struct Observation {
    pub listener: OwnedFd,
    pub name_server: Option<OwnedFd>,
    pub restarts: Arc<Restarts>,
    pub requests: Requests,
}

/// The thread that answers the notifications.
pub struct Observer {
    thread: JoinHandle<Vec<Denial>>,
    /// The thread ends when this closes, or is written to.
    stop: PipeWriter,
}

impl Observer {
    pub fn start(policy: Policy, plan: Plan, observation: Observation) -> Result<Self, Error> {
        let failed = Error::system("start observing the command");
        let (stopped, stop) = io::pipe().map_err(&failed)?;
        let work = move || Recorder::new(&policy, &plan, &observation).run(&stopped);
        let thread = thread::Builder::new()
            .name("penfold-explain".to_owned())
            .spawn(work)
            .map_err(&failed)?;
        Ok(Self { thread, stop })
    }

    pub fn finish(mut self) -> Vec<Denial> {
        let _ended_already = self.stop.write(&[0]);
        let mut denials = self.thread.join().unwrap_or_default();
        spare_git_write(&mut denials);
        denials
    }
}

/// Where a whole git folder must be opened anyway, `--git-write` would close its hooks and config again.
fn spare_git_write(denials: &mut [Denial]) {
    let grants = denials.iter().flat_map(|denial| denial.allow_with.clone());
    let opened: Vec<Grant> = grants.filter(|it| matches!(it, Grant::Write(_))).collect();
    for denial in denials {
        let target = Path::new(&denial.target);
        let holds_it = |it: &&Grant| matches!(it, Grant::Write(top) if target.starts_with(top));
        if let Some(grant @ Grant::GitWrite) = denial.allow_with.last_mut()
            && let Some(wider) = opened.iter().find(holds_it)
        {
            *grant = wider.clone();
        }
    }
}

struct Recorder<'a> {
    policy: &'a Policy,
    plan: &'a Plan,
    observation: &'a Observation,
    connections: Connections<'a>,
    seen: BTreeSet<(Operation, String)>,
    /// How many denials each operation and reason has had.
    counts: BTreeMap<(Operation, String), usize>,
    denials: Vec<Denial>,
}

impl<'a> Recorder<'a> {
    fn new(policy: &'a Policy, plan: &'a Plan, observation: &'a Observation) -> Self {
        Self {
            observation,
            policy,
            plan,
            connections: Connections::new(policy, plan),
            seen: BTreeSet::new(),
            counts: BTreeMap::new(),
            denials: Vec::new(),
        }
    }

    fn run(mut self, stopped: &PipeReader) -> Vec<Denial> {
        let listener = &self.observation.listener;
        let name_server = self
            .observation
            .name_server
            .as_ref()
            .and_then(|socket| socket.try_clone().ok())
            .map(UdpSocket::from);
        notify::prefer_direct_wake_up(listener.as_fd());
        self.connections.name_server = name_server
            .as_ref()
            .and_then(|socket| socket.local_addr().ok());
        let mut is_alive = true;
        loop {
            let calls = if is_alive {
                listener.as_fd()
            } else {
                stopped.as_fd()
            };
            let sources = [
                stopped.as_fd(),
                calls,
                name_server.as_ref().map_or(stopped.as_fd(), AsFd::as_fd),
            ];
            let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            let _interrupted = poll(&mut sources, None);
            let [stop, calls, queries] = sources.map(|source| source.revents());
            if !stop.is_empty() {
                self.denials
                    .retain(|denial| !self.connections.was_meant_for_the_run(denial));
                return self.denials;
            }
            if calls.contains(PollFlags::IN) {
                self.answer(listener);
            }
            is_alive &= !calls.contains(PollFlags::HUP);
            if let Some(socket) = name_server.as_ref().filter(|_| !queries.is_empty()) {
                let denial =
                    names::refuse_query(socket).and_then(|name| self.connections.look_up(&name));
                self.record(denial);
            }
        }
    }

    fn answer(&mut self, listener: &OwnedFd) {
        let Ok(call) = notify::receive(listener.as_fd()) else {
            return;
        };
        let denials = self.judge(&call);
        // If the caller has gone, what was read of it may be another process's.
        if notify::let_through(listener.as_fd(), &call).is_ok() {
            self.record(denials);
        }
    }

    fn judge(&mut self, call: &Call) -> Vec<Denial> {
        let Observation {
            restarts, requests, ..
        } = self.observation;
        let judge_one = |intent| {
            if self.may_wait(&intent) {
                restarts.note_that_call_may_wait(call.number, &call.arguments);
            }
            let (policy, plan) = (self.policy, self.plan);
            Vec::from_iter(match intent {
                Intent::Change(path, change) => files::judge(policy, plan, &path, change),
                Intent::Rename(from, to, change) => {
                    return files::judge_rename(policy, plan, [&from, &to], change);
                }
                Intent::Bind(address) => self.connections.bind(address),
                Intent::Connect(address) => self.connections.connect(call, address),
                Intent::Trace => requests.ask(Message::StopTracing).and(None),
            })
        };
        calls::intents(call)
            .into_iter()
            .flat_map(judge_one)
            .collect()
    }

    /// Whether the call could wait for long once it is let through.
    fn may_wait(&self, intent: &Intent) -> bool {
        match intent {
            Intent::Change(path, Change::Create | Change::Overwrite) => {
                let on_host = self.plan.on_host(self.policy, path);
                on_host
                    .and_then(|path| path.metadata().ok())
                    .is_some_and(|found| found.file_type().is_fifo())
            }
            Intent::Connect(Address::Inet(address)) => {
                !self.plan.shape.has_own_network && !address.ip().is_loopback()
            }
            _ => false,
        }
    }

    fn record(&mut self, denials: impl IntoIterator<Item = Denial>) {
        for denial in denials {
            let cause = (denial.operation, denial.reason.clone());
            let count = self.counts.entry(cause).or_default();
            // One too many shows that the limit was passed.
            if *count <= Denial::LIMIT
                && self.seen.insert((denial.operation, denial.target.clone()))
            {
                *count += 1;
                self.denials.push(denial);
            }
        }
    }
}
