//! The launcher's side of a run.

mod child;
mod failure;
mod foreground;
mod gateway;
mod mounts;
mod program;
mod ruleset;
mod start;
mod streams;

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

pub use child::Child;
use child::Supervisor;
use foreground::Foreground;
use penfold_core::Launch;
use penfold_policy::{Policy, Settings, locate};
use rustix::process;
use rustix::thread::UnshareFlags;
use start::{Begun, Started};

use crate::explain::{self, Observer};
use crate::plan::Shape;
use crate::supervisor::blueprint::Identity;
use crate::supervisor::{self, Channel, Message};
use crate::{Error, Plan, maintenance, outdated, sys};

/// The supervisor makes the others itself, while the launcher goes on.
const NAMESPACES: UnshareFlags = UnshareFlags::NEWUSER.union(UnshareFlags::NEWPID);

/// The program and arguments that run a script.
pub fn shell(script: &OsStr) -> (OsString, Vec<OsString>) {
    (
        "/bin/sh".into(),
        vec!["-c".into(), "--".into(), script.to_owned()],
    )
}

/// Finds out whether this machine allows the namespaces that the plan needs.
pub fn probe(plan: &Plan) -> Result<(), Error> {
    plan.view().map_or(Ok(()), |_| try_namespaces())
}

pub(crate) fn try_namespaces() -> Result<(), Error> {
    let (ours, theirs) = channel_pair()?;
    let (identity, inherited) = (identity(), theirs.inherited());
    let supervisor = Supervisor::start(NAMESPACES, ours, move || {
        supervisor::rehearse(&identity, &inherited)
    })?;
    match supervisor.receive().ok_or_else(failure::vanished)? {
        (Message::Failed(failure), _) => Err(failure::without_context(failure)),
        _ => Ok(()),
    }
}

/// A launch that has begun. Making namespaces takes as long as making the policy, and needs only
/// its shape, so the two overlap. Nothing is run, or changed on the host, before [`Self::spawn`].
pub struct Prelude {
    head_start: Option<Begun>,
    foreground: Option<Foreground>,
    launch: Launch,
    /// The survey follows this at once.
    begun_at: Instant,
}

impl Prelude {
    /// Guesses the shape from the flags. A config file may prove the guess wrong, at some cost.
    pub fn begin(flags: &Settings, launch: Launch) -> Result<Self, Error> {
        let foreground = launch.foreground.then(Foreground::take_over).transpose()?;
        let shape = Shape::of(
            flags.backend.unwrap_or_default(),
            flags.network.all == Some(true),
            sys::landlock::abi(),
        );
        let head_start = shape
            .and_then(|shape| Begun::new(shape, &launch, foreground.as_ref()))
            .ok();
        Ok(Self {
            head_start,
            foreground,
            launch,
            begun_at: Instant::now(),
        })
    }

    /// Starts the command. The workspace's store must be leased.
    pub fn spawn(mut self, policy: Policy, plan: Plan) -> Result<Child, Error> {
        let plan = keep_program_in_reach(&policy, plan, &self.launch.program)?;
        outdated::drop_all(&policy, &plan);
        maintenance::record_placeholders(&policy.store, plan.view())?;
        let mut notices = Vec::new();
        let (plan, started) = self.start(&policy, plan, &mut notices)?;

        if let Some(foreground) = &self.foreground {
            foreground.release_streams();
            // For the proxy. The command keeps the limit that it would have had.
            supervisor::raise_descriptor_limit();
        }
        let (backend, store) = (plan.backend(), policy.store.clone());
        let unobserved = explain::unobserved(&plan, self.launch.explain);
        let helpers = started.ports.serve(started.listeners, &started.requests);
        let helpers = helpers.and_then(|gateway| {
            let observe = |observation| Observer::start(policy, plan, observation);
            Ok((gateway, started.observation.map(observe).transpose()?))
        });
        // The command is running, and an error would say that nothing ran.
        let (gateway, observer) = helpers.unwrap_or_else(|error| {
            notices.push(format!("the run was ended: {error}"));
            started.supervisor.send(Message::Kill);
            (None, None)
        });
        if let Some(layers) = &started.layers {
            layers.clear_volatile_marks();
        }
        Ok(Child {
            supervisor: started.supervisor,
            foreground: self.foreground,
            gateway,
            observer,
            layers: started.layers,
            store,
            backend,
            guarantees: started.guarantees,
            unobserved,
            notices,
        })
    }

    /// Neither of the two things that may be dropped here, with a notice, is part of the boundary.
    fn start(
        &mut self,
        policy: &Policy,
        mut plan: Plan,
        notices: &mut Vec<String>,
    ) -> Result<(Plan, Started), Error> {
        loop {
            let head_start = self
                .head_start
                .take()
                .filter(|begun| begun.shape == plan.shape);
            let is_early = head_start.is_some();
            let begun = head_start.map_or_else(
                || Begun::new(plan.shape, &self.launch, self.foreground.as_ref()),
                Ok,
            )?;
            match begun.complete(policy, &plan, &self.launch, self.begun_at) {
                // The survey may have set off an automount that the early copy of the tree lacks.
                Err(Error::Path { .. } | Error::Replaced(_)) if is_early => {}
                Err(Error::Overlay(cause)) if plan.machine.can_overlay => {
                    notices.push(format!("cannot overlay your package caches ({cause}), so this run's tools were pointed at the workspace's own"));
                    plan.machine.can_overlay = false;
                    plan = Plan::on(policy, plan.machine)?;
                    let _the_notice_covers_it = policy.seed_caches(&[]);
                }
                Err(error @ Error::CannotObserve(_)) if self.launch.explain => {
                    notices.push(error.to_string());
                    self.launch.explain = false;
                }
                other => return Ok((plan, other?)),
            }
        }
    }
}

/// Plans again if the program lies where a private folder would cover it.
fn keep_program_in_reach(policy: &Policy, mut plan: Plan, program: &OsStr) -> Result<Plan, Error> {
    let found = program
        .as_bytes()
        .contains(&b'/')
        .then(|| locate(&policy.cwd.join(program)).ok())
        .flatten();
    let on_the_way = found
        .into_iter()
        .flat_map(|found| found.links.into_iter().chain([found.path]));
    let covered: Vec<_> = on_the_way.filter(|path| plan.is_private(path)).collect();
    if covered.is_empty() {
        return Ok(plan);
    }
    plan.machine.programs.extend(covered);
    Plan::on(policy, plan.machine)
}

/// The channel on which any of the launcher's threads can ask something of the supervisor.
#[derive(Clone)]
pub struct Requests(Arc<Mutex<Channel>>);

impl Requests {
    /// Waits for the answer, and returns its descriptor if it has one.
    pub fn ask(&self, request: Message) -> Option<OwnedFd> {
        let channel = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        channel.send(request);
        channel.receive()?.1
    }
}

fn channel_pair() -> Result<(Channel, Channel), Error> {
    Channel::pair().map_err(Error::system("make a socket pair"))
}

fn identity() -> Identity {
    let (uid, gid) = (process::geteuid().as_raw(), process::getegid().as_raw());
    Identity {
        is_root: uid == 0,
        uid_map: format!("{uid} {uid} 1"),
        gid_map: format!("{gid} {gid} 1"),
    }
}

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| Error::Nul(text.as_ref().to_owned()))
}
