//! The launcher's side of a run.

mod child;
mod failure;
mod foreground;
mod gateway;
mod mounts;
mod program;
mod ruleset;

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

pub use child::Child;
use child::Supervisor;
use foreground::Foreground;
use gateway::Ports;
use penfold_policy::{Launch, Level, Policy, Stream, locate};
use rustix::fs::{FileType, OFlags};
use rustix::process::{self, PidfdFlags};
use rustix::thread::UnshareFlags;

use crate::explain::{self, Observer};
use crate::layers::Layers;
use crate::machine::ABI_TRUNCATE;
use crate::supervisor::blueprint::{Blueprint, Identity, Network};
use crate::supervisor::{self, Channel, Memory, Message};
use crate::sys::signal::SignalSet;
use crate::{Error, Plan, maintenance, seccomp};

const NAMESPACES: UnshareFlags = UnshareFlags::NEWUSER
    .union(UnshareFlags::NEWNS)
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWIPC);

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
    let (ours, theirs) = Channel::pair().map_err(Error::system("make a socket pair"))?;
    let identity = identity();
    let supervisor = Supervisor::fork(NAMESPACES, ours, || {
        supervisor::rehearse(&identity, &theirs)
    })?;
    match supervisor.receive().ok_or_else(failure::vanished)? {
        (Message::Failed(failure), _) => Err(failure::without_context(failure)),
        _ => Ok(()),
    }
}

/// Starts a command. The workspace's store must be leased.
pub fn spawn(policy: Policy, plan: Plan, launch: Launch) -> Result<Child, Error> {
    let mut plan = keep_program_in_reach(&policy, plan, &launch.program)?;
    crate::outdated::drop_all(&policy, &plan);
    maintenance::record_stand_ins(&policy.store, plan.view())?;
    let foreground = launch.foreground.then(Foreground::take_over).transpose()?;

    let mut notices = Vec::new();
    let started = match start(&policy, &plan, &launch, foreground.as_ref()) {
        Err(Error::Overlay(cause)) => {
            notices.push(format!("cannot overlay your package caches ({cause}), so this run's tools were pointed at the workspace's own"));
            plan.machine.can_overlay = false;
            plan = Plan::on(&policy, plan.machine)?;
            start(&policy, &plan, &launch, foreground.as_ref())
        }
        other => other,
    }?;
    if launch.foreground {
        // For the proxy. The command keeps the limit that it would have had.
        supervisor::raise_descriptor_limit();
    }
    let mut guarantees = plan.guarantees().clone();
    if plan.landlock_abi < ABI_TRUNCATE
        && guarantees.write == Level::Enforced
        && is_a_file_for_reading(stream(&launch, 0))
    {
        guarantees.write =
            Level::with_gaps(["the file on standard input can be changed through /proc/self/fd"]);
    }
    let gateway = started.ports.serve(started.listeners)?;
    let (backend, store) = (plan.backend(), policy.store.clone());
    let unobserved = explain::unobserved(&plan, launch.explain);
    let observer = started
        .seccomp_listener
        .map(|listener| Observer::start(policy, plan, listener, started.name_server))
        .transpose()?;
    Ok(Child {
        supervisor: started.supervisor,
        foreground,
        gateway,
        observer,
        layers: started.layers,
        store,
        backend,
        guarantees,
        unobserved,
        notices,
    })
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

/// A run whose program has been executed.
struct Started {
    supervisor: Supervisor,
    layers: Option<Layers>,
    ports: Ports,
    listeners: Vec<Option<OwnedFd>>,
    name_server: Option<OwnedFd>,
    seccomp_listener: Option<OwnedFd>,
}

fn start(
    policy: &Policy,
    plan: &Plan,
    launch: &Launch,
    foreground: Option<&Foreground>,
) -> Result<Started, Error> {
    let overlays = plan.view().map_or(&[][..], |view| &view.overlays);
    let layers = (!overlays.is_empty())
        .then(|| Layers::take(&policy.store, overlays))
        .transpose()
        .map_err(Error::Overlay)?;
    let (ports, socket_requests) = Ports::bind(policy, plan)?;
    let name_server = (launch.explain && plan.has_own_network)
        .then(explain::name_server)
        .flatten();
    let (channel, theirs) = Channel::pair().map_err(Error::system("make a socket pair"))?;
    let mut blueprint = blueprint(policy, plan, launch, foreground, layers.as_ref(), theirs)?;
    blueprint.network = plan.has_own_network.then(|| Network {
        listeners: ports.inside(),
        name_server,
        socket_requests,
    });
    blueprint.descriptors = descriptors(&blueprint, layers.as_ref());

    let mut memory = Memory::new(&blueprint);
    let namespaces = if plan.view().is_some() {
        NAMESPACES
    } else {
        UnshareFlags::empty()
    };
    let supervisor = Supervisor::fork(namespaces, channel, || {
        supervisor::run(&blueprint, &mut memory)
    })?;
    drop(blueprint);

    let (mut listeners, mut seccomp_listener) = (Vec::new(), None);
    loop {
        match supervisor.receive().ok_or_else(failure::vanished)? {
            (Message::Socket, socket) => listeners.push(socket),
            (Message::Observer, listener) => seccomp_listener = listener,
            (Message::Failed(failure), _) => {
                return Err(failure::explain(failure, policy, plan, &launch.program));
            }
            _ => break,
        }
    }
    let name_server = name_server.and_then(|_| listeners.pop().flatten());
    Ok(Started {
        supervisor,
        layers,
        ports,
        listeners,
        name_server,
        seccomp_listener,
    })
}

fn blueprint(
    policy: &Policy,
    plan: &Plan,
    launch: &Launch,
    foreground: Option<&Foreground>,
    layers: Option<&Layers>,
    channel: Channel,
) -> Result<Blueprint, Error> {
    let streams = [0, 1, 2].map(|index| stream(launch, index));
    if let Some(index) = streams
        .iter()
        .position(|stream| file_type(*stream) == FileType::Directory)
    {
        return Err(Error::FolderAsStream(index));
    }
    let copy = |descriptor: BorrowedFd<'_>| {
        descriptor
            .try_clone_to_owned()
            .map_err(Error::system("copy a descriptor"))
    };
    let own = |index: usize| {
        matches!(launch.streams[index], Stream::Handle(_))
            .then(|| copy(streams[index]))
            .transpose()
    };
    let observed = if launch.explain {
        explain::observed()
    } else {
        Vec::new()
    };
    let launcher = process::pidfd_open(process::getpid(), PidfdFlags::empty());
    Ok(Blueprint {
        mounts: plan
            .view()
            .map(|view| mounts::prepare(policy, view, layers, &streams))
            .transpose()?,
        identity: identity(),
        network: None,
        ruleset: ruleset::create(policy, plan, &streams)?,
        filter: seccomp::program(plan.sockets, &observed),
        is_observed: launch.explain,
        program: program::prepare(policy, plan, launch)?,
        streams: [own(0)?, own(1)?, own(2)?],
        signal_mask: foreground.map_or(SignalSet::of(&[]), |foreground| foreground.callers_mask),
        reports_stops: foreground.is_some(),
        terminal: foreground
            .and_then(Foreground::terminal_for_a_job)
            .map(copy)
            .transpose()?,
        timeout: launch.timeout,
        channel,
        launcher: launcher.map_err(Error::system(
            "open a pidfd (penfold needs Linux 5.12 or later)",
        ))?,
        descriptors: Vec::new(),
    })
}

fn descriptors(blueprint: &Blueprint, layers: Option<&Layers>) -> Vec<i32> {
    let requests = blueprint
        .network
        .as_ref()
        .and_then(|network| network.socket_requests.as_ref());
    let owned = blueprint
        .streams
        .iter()
        .flatten()
        .chain(&blueprint.terminal)
        .chain([&blueprint.launcher]);
    let mut all: Vec<_> = owned
        .chain(
            blueprint
                .ruleset
                .as_ref()
                .map(|ruleset| &ruleset.descriptor),
        )
        .map(AsFd::as_fd)
        .chain(
            requests
                .into_iter()
                .chain([&blueprint.channel])
                .map(AsFd::as_fd),
        )
        .chain(layers.map(Layers::lock))
        .map(|descriptor| descriptor.as_raw_fd())
        .collect();
    all.sort_unstable();
    all
}

fn stream(launch: &Launch, index: usize) -> BorrowedFd<'_> {
    match &launch.streams[index] {
        Stream::Handle(file) => file.as_fd(),
        Stream::Inherit => [
            rustix::stdio::stdin(),
            rustix::stdio::stdout(),
            rustix::stdio::stderr(),
        ][index],
    }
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

fn identity() -> Identity {
    let (uid, gid) = (process::geteuid().as_raw(), process::getegid().as_raw());
    Identity {
        uid_map: format!("{uid} {uid} 1"),
        gid_map: format!("{gid} {gid} 1"),
    }
}

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| Error::Nul(text.as_ref().to_owned()))
}
