//! Making the blueprint, and following the supervisor until the program has been executed.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use penfold_policy::{Launch, Policy, Stream};
use rustix::fs::{FileType, OFlags};
use rustix::process::{self, PidfdFlags};
use rustix::stdio;
use rustix::thread::UnshareFlags;

use super::child::Supervisor;
use super::foreground::Foreground;
use super::gateway::Ports;
use super::{NAMESPACES, Requests, channel_pair, failure, identity, mounts, program, ruleset};
use crate::explain::{self, Observation};
use crate::layers::Layers;
use crate::supervisor::blueprint::{Blueprint, Network};
use crate::supervisor::{self, Memory, Message, Restarts};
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
    pub has_a_file_as_input: bool,
}

/// The descriptors that the supervisor inherits, which stay open here until it has started.
#[derive(Default)]
struct Bequest(Vec<OwnedFd>);

impl Bequest {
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

pub fn start(
    policy: &Policy,
    plan: &Plan,
    launch: &Launch,
    foreground: Option<&Foreground>,
) -> Result<Started, Error> {
    let streams = streams(launch)?;
    let overlays = plan.view().map_or(&[][..], |view| &view.overlays);
    let layers = (!overlays.is_empty())
        .then(|| Layers::take(&policy.store, overlays))
        .transpose()
        .map_err(Error::Overlay)?;
    let ports = Ports::bind(policy, plan)?;
    let name_server = (launch.explain && plan.has_own_network)
        .then(explain::name_server)
        .flatten();
    let restarts = launch
        .explain
        .then(|| Arc::new(Restarts::new(explain::observed())));
    let ((channel, their_channel), (requests, their_requests)) = (channel_pair()?, channel_pair()?);

    let mut bequest = Bequest::default();
    let (ruleset, rulesets_owner) = ruleset::create(policy, plan, &streams)?.unzip();
    bequest.0.extend(rulesets_owner);
    layers
        .as_ref()
        .map(|layers| bequest.copy(layers.lock()))
        .transpose()?;
    let mut own = |index: usize| {
        matches!(launch.streams[index], Stream::Handle(_))
            .then(|| bequest.copy(streams[index]))
            .transpose()
    };
    let launcher = process::pidfd_open(process::getpid(), PidfdFlags::empty());
    let mut blueprint = Blueprint {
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
        mounts: plan
            .view()
            .map(|view| mounts::prepare(policy, view, layers.as_ref(), &streams))
            .transpose()?,
        identity: identity(),
        network: plan.has_own_network.then(|| Network {
            listeners: ports.inside(),
            name_server,
        }),
        ruleset,
        filter: seccomp::program(
            plan.sockets,
            restarts.as_ref().map_or(&[], |restarts| &restarts.observed),
        ),
        restarts: restarts.clone(),
        program: program::prepare(policy, plan, launch)?,
        signal_mask: foreground
            .map(|foreground| foreground.callers_mask)
            .unwrap_or_default(),
        is_foreground: foreground.is_some(),
        hides_memory: !sys::process::can_share_memory(),
        timeout: launch.timeout,
    };
    bequest
        .0
        .extend([their_channel, their_requests].map(OwnedFd::from));
    blueprint.descriptors = bequest.0.iter().map(AsRawFd::as_raw_fd).collect();
    blueprint.descriptors.sort_unstable();

    let mut memory = Memory::new(&blueprint);
    let namespaces = if plan.view().is_some() {
        NAMESPACES
    } else {
        UnshareFlags::empty()
    };
    let supervisor = Supervisor::start(namespaces, channel, move || {
        supervisor::run(&blueprint, &mut memory)
    })?;
    drop(bequest);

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
    let requests = Requests(Arc::new(Mutex::new(requests)));
    let name_server = name_server.and_then(|_| listeners.pop().flatten());
    let observation = seccomp_listener
        .zip(restarts)
        .map(|(listener, restarts)| Observation {
            listener,
            name_server,
            restarts,
            requests: requests.clone(),
        });
    Ok(Started {
        supervisor,
        requests,
        layers,
        ports,
        listeners,
        observation,
        has_a_file_as_input: is_a_file_for_reading(streams[0]),
    })
}

fn streams(launch: &Launch) -> Result<[BorrowedFd<'_>; 3], Error> {
    let mut streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    for (index, (stream, asked)) in streams.iter_mut().zip(&launch.streams).enumerate() {
        if let Stream::Handle(file) = asked {
            *stream = file.as_fd();
        }
        if file_type(*stream) == FileType::Directory {
            return Err(Error::FolderAsStream(index));
        }
    }
    Ok(streams)
}

fn file_type(stream: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(stream).map_or(FileType::Unknown, |found| {
        FileType::from_raw_mode(found.st_mode)
    })
}

fn is_a_file_for_reading(stream: BorrowedFd<'_>) -> bool {
    file_type(stream) == FileType::RegularFile
        && rustix::fs::fcntl_getfl(stream)
            .is_ok_and(|flags| flags & OFlags::RWMODE == OFlags::RDONLY)
}
