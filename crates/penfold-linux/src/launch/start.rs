//! Starting the supervisor, in two parts: what needs no policy, and the rest.

use std::fs::File;
use std::iter;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use penfold_core::{Launch, Stream};
use penfold_policy::{Guarantees, Policy};
use rustix::io::fcntl_getfd;
use rustix::process::{self, PidfdFlags};
use rustix::stdio;
use rustix::thread::UnshareFlags;

use super::child::Supervisor;
use super::foreground::Foreground;
use super::gateway::Ports;
use super::{
    NAMESPACES, Requests, channel_pair, failure, identity, mounts, program, ruleset, streams,
};
use crate::explain::{self, Observation};
use crate::layers::Layers;
use crate::plan::Shape;
use crate::supervisor::blueprint::{Basis, Blueprint, Network, Ruleset};
use crate::supervisor::{self, GuardState, Message, Processors, Restarts, Stacks};
use crate::sys::handoff::Handoff;
use crate::sys::{self, Inherited};
use crate::{Error, Plan, seccomp};

/// A run whose program has been executed.
pub struct Started {
    pub supervisor: Supervisor,
    pub requests: Requests,
    pub layers: Option<Layers>,
    pub ports: Ports,
    pub listeners: Vec<Option<OwnedFd>>,
    pub observation: Option<Observation>,
    /// The plan's, less what the standard streams leave open.
    pub guarantees: Guarantees,
}

/// The descriptors that the supervisor inherits, which stay open here until it has started.
struct Bequest(Vec<OwnedFd>);

impl Bequest {
    /// Holds the number of each standard stream that the caller has closed. The supervisor would
    /// take a descriptor of penfold's for that stream, and close it.
    fn new() -> Self {
        let is_any_closed = || {
            let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
            streams.iter().any(|stream| fcntl_getfd(stream).is_err())
        };
        let placeholder = || is_any_closed().then(|| File::open("/dev/null").ok())?;
        Self(iter::from_fn(placeholder).map(OwnedFd::from).collect())
    }

    fn add(&mut self, owner: OwnedFd) -> Inherited {
        Inherited::from_open(self.0.push_mut(owner))
    }

    /// The copy is above the standard streams, so that no `dup2` can overwrite it.
    fn copy(&mut self, descriptor: BorrowedFd<'_>) -> Result<Inherited, Error> {
        Ok(self.add(
            descriptor
                .try_clone_to_owned()
                .map_err(Error::system("copy a descriptor"))?,
        ))
    }
}

/// A supervisor that has all it needs for the steps that do not depend on the policy.
pub struct Begun {
    pub shape: Shape,
    supervisor: Stage,
    processors: Option<Processors>,
    rest: Arc<Handoff<(Blueprint, GuardState)>>,
    ruleset: Option<(Ruleset, OwnedFd)>,
    restarts: Option<Arc<Restarts>>,
    requests: Requests,
}

enum Stage {
    Running(Supervisor),
    /// One that gets a copy of this memory must wait until the blueprint is in it.
    Waiting(Box<dyn FnOnce() -> Result<Supervisor, Error> + Send>),
}

impl Begun {
    pub fn new(
        shape: Shape,
        launch: &Launch,
        foreground: Option<&Foreground>,
    ) -> Result<Self, Error> {
        let mut bequest = Bequest::new();
        let streams = streams::of(launch)?;
        let restarts = launch
            .explain
            .then(|| Arc::new(Restarts::new(explain::observed())));
        let ((channel, their_channel), (requests, their_requests)) =
            (channel_pair()?, channel_pair()?);
        let ruleset = ruleset::create(shape, &streams)?;
        let rest = Arc::new(Handoff::new());

        let processors = Processors::of_this_thread().filter(|_| shape.is_namespaced);
        let mut own = |index: usize| {
            matches!(launch.streams[index], Stream::Handle(_))
                .then(|| bequest.copy(streams[index]))
                .transpose()
        };
        let launcher = process::pidfd_open(process::getpid(), PidfdFlags::empty());
        let mut basis = Basis {
            shape,
            streams: [own(0)?, own(1)?, own(2)?],
            terminal: foreground
                .and_then(Foreground::terminal_for_a_job)
                .map(|terminal| bequest.copy(terminal))
                .transpose()?,
            launcher: bequest.add(launcher.map_err(Error::system(
                "open a pidfd (penfold needs Linux 5.12 or later)",
            ))?),
            channel: their_channel.inherited(),
            requests: their_requests.inherited(),
            descriptors: Vec::new(),
            identity: identity(),
            processors,
            console: streams
                .iter()
                .find_map(|stream| rustix::termios::ttyname(stream, Vec::new()).ok()),
            ruleset: ruleset.as_ref().map(|(ruleset, _)| *ruleset),
            filter: seccomp::program(
                shape.sockets,
                restarts.as_ref().map_or(&[], |restarts| &restarts.observed),
            ),
            restarts: restarts.clone(),
            signal_mask: foreground
                .map(|foreground| foreground.callers_mask)
                .unwrap_or_default(),
            is_foreground: foreground.is_some(),
            hides_memory: !sys::process::can_share_memory(),
            timeout: launch.timeout,
            rest: Arc::clone(&rest),
        };
        bequest
            .0
            .extend([their_channel, their_requests].map(OwnedFd::from));
        let inherited = bequest
            .0
            .iter()
            .chain(ruleset.as_ref().map(|(_, owner)| owner));
        basis.descriptors = inherited.map(AsRawFd::as_raw_fd).collect();
        basis.descriptors.sort_unstable();

        let (must_wait, mut stacks) = (basis.hides_memory, Stacks::new(&basis));
        let namespaces = if shape.is_namespaced {
            NAMESPACES
        } else {
            UnshareFlags::empty()
        };
        let start = move || {
            let _open_until_it_has_started = bequest;
            Supervisor::start(namespaces, channel, move || {
                supervisor::run(&basis, &mut stacks)
            })
        };
        let supervisor = if must_wait {
            Stage::Waiting(Box::new(start))
        } else {
            let supervisor = start()?;
            processors.inspect(|processors| processors.send_elsewhere(supervisor.pid()));
            Stage::Running(supervisor)
        };
        Ok(Self {
            shape,
            supervisor,
            processors,
            rest,
            ruleset,
            restarts,
            requests: Requests(Arc::new(Mutex::new(requests))),
        })
    }

    /// Hands over the blueprint, and returns when the program has been executed.
    pub fn complete(
        self,
        policy: &Policy,
        plan: &Plan,
        launch: &Launch,
        surveyed: Instant,
    ) -> Result<Started, Error> {
        let overlays = plan.view().map_or(&[][..], |view| &view.overlays);
        let layers = (!overlays.is_empty())
            .then(|| Layers::take(policy, overlays))
            .transpose()
            .map_err(Error::Overlay)?;
        let ports = Ports::bind(policy, plan)?;
        let name_server = (launch.explain && self.shape.has_own_network)
            .then(explain::name_server)
            .flatten();
        if let Some((ruleset, _)) = &self.ruleset {
            ruleset::fill(ruleset, policy, plan)?;
        }
        let mut guarantees = plan.guarantees().clone();
        let reopened = streams::guard(streams::of(launch)?, policy, plan, &mut guarantees);
        let blueprint = Blueprint {
            mounts: plan
                .view()
                .map(|view| mounts::prepare(policy, view, layers.as_ref(), surveyed))
                .transpose()?,
            network: Network {
                listeners: ports.inside(),
                name_server,
            },
            program: program::prepare(policy, plan, launch, reopened)?,
        };
        let state = GuardState::new(blueprint.mounts.as_ref());
        self.rest.put((blueprint, state));
        let supervisor = match self.supervisor {
            Stage::Running(supervisor) => {
                self.processors
                    .inspect(|_| Processors::hand_over(supervisor.pid()));
                supervisor
            }
            Stage::Waiting(start) => start()?,
        };
        supervisor.send_blueprint(layers.as_ref().map(Layers::lock))?;

        let (mut listeners, mut seccomp_listener) = (Vec::new(), None);
        loop {
            match supervisor.receive().ok_or_else(failure::vanished)? {
                (Message::Socket, socket) => listeners.push(socket),
                (Message::Observer, listener) => seccomp_listener = listener,
                (Message::Failed(failure), _) => {
                    return Err(failure::explain(failure, policy, plan, launch));
                }
                _ => break,
            }
        }
        let name_server = name_server.and_then(|_| listeners.pop().flatten());
        let observation = seccomp_listener
            .zip(self.restarts)
            .map(|(listener, restarts)| Observation {
                listener,
                name_server,
                restarts,
                requests: self.requests.clone(),
            });
        Ok(Started {
            supervisor,
            requests: self.requests,
            layers,
            ports,
            listeners,
            observation,
            guarantees,
        })
    }
}
