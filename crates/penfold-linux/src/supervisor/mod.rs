//! The supervisor: the process that builds a sandbox, watches its command and clears up.
//!
//! It has one thread and memory of its own. Under `linux` it is PID 1 of the run's namespaces.

mod command;
mod descendants;
pub mod entry;
mod guards;
mod job;
mod mounts;
mod namespace;
mod network;
mod proc;
mod ruleset;
mod scratch;
mod streams;
mod tracer;
mod witness;

use std::os::fd::OwnedFd;

use command::{Confinement, Inherited};
use guards::Guards;
use job::Job;
use mounts::Mounter;
use namespace::Namespaces;
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior};
use serde::de::DeserializeOwned;
use streams::Streams;

use crate::protocol::{Channel, Ending, Event, Exec, Failure, Isolation, Received, Setup, Step};

/// The supervisor's connections to its launcher.
struct Launcher {
    channel: Channel,
    /// The parent-death signal would not do, since it follows a thread; see prctl(2).
    pidfd: OwnedFd,
    socket_requests: Channel,
}

impl Launcher {
    fn receive<T: DeserializeOwned>(&self) -> Option<Received<T>> {
        self.channel.receive_from(&self.pidfd)
    }
}

/// The supervisor's whole life.
fn main(channel: OwnedFd) {
    let (channel, inherited) = (Channel::from(channel), Inherited::take_over());
    let Some(mut received) = channel.receive::<Isolation>() else {
        return;
    };
    let descriptors = &mut received.descriptors;
    let Some((pidfd, socket_requests)) = descriptors.next().zip(descriptors.next()) else {
        return;
    };
    let launcher = Launcher {
        channel,
        pidfd,
        socket_requests: socket_requests.into(),
    };
    if let Err(failure) = serve(&received.message, &launcher, &inherited) {
        launcher.channel.send(&Event::Failed(failure));
    }
}

fn serve(isolation: &Isolation, launcher: &Launcher, inherited: &Inherited) -> Result<(), Failure> {
    let isolated = isolate(isolation)?;
    // Its descriptors are locks, which last as long as the sandbox.
    let Some(setup) = launcher.receive::<Setup>() else {
        return Ok(());
    };
    let mut sandbox = Sandbox::build(isolated, &setup.message, &launcher.channel)?;
    let Some(received) = launcher.receive::<Option<Exec>>() else {
        return Ok(());
    };
    let Some(exec) = received.message else {
        return sandbox.try_out(&launcher.channel);
    };
    let streams = Streams::new(&exec, received.descriptors, sandbox.mounter())?;
    if let Some(address) = exec.name_server {
        network::send_name_server(&launcher.channel, address);
    }
    let mut ruleset =
        ruleset::create(isolation.shape, &setup.message, sandbox.mounter(), &streams)?;
    let _open_files = ruleset.as_mut().map(ruleset::Ruleset::take_open_files);
    let confinement = Confinement {
        sockets: isolation.shape.sockets,
        namespaces: sandbox.namespaces.as_ref().zip(sandbox.mounter()),
        ruleset,
    };
    let ending = Job::start(&exec, streams, confinement, inherited, launcher)
        .and_then(|job| job.watch(sandbox.guards.as_mut()));
    descendants::end_all();
    // The launcher has chores of its own, and then waits for this process to clear up and end.
    launcher
        .channel
        .send(&ending.map_or_else(Event::Failed, Event::Exited));
    Ok(())
}

/// Takes the steps that are the same for every policy.
fn isolate(isolation: &Isolation) -> Result<Option<(Namespaces, Mounter)>, Failure> {
    if !isolation.shape.is_namespaced {
        process::set_child_subreaper(Some(process::getpid())).map_err(Step::Process.failed())?;
        return Ok(None);
    }
    let namespaces = Namespaces::enter(isolation.shape.has_own_network, isolation.ids)?;
    Ok(Some((namespaces, Mounter::new(isolation.pins_folders)?)))
}

/// What confines a command from outside. Dropping it removes its placeholders.
struct Sandbox<'a> {
    namespaces: Option<Namespaces>,
    guards: Option<Guards<'a>>,
}

impl<'a> Sandbox<'a> {
    fn build(
        isolated: Option<(Namespaces, Mounter)>,
        setup: &'a Setup,
        launcher: &Channel,
    ) -> Result<Self, Failure> {
        let (namespaces, mounter) = isolated.unzip();
        let mut sandbox = Self {
            namespaces,
            guards: mounter.map(|mounter| Guards::new(mounter, &setup.view)),
        };
        sandbox.guards.iter_mut().try_for_each(Guards::mount_all)?;
        network::send_listeners(launcher, &setup.listeners).map_err(Step::Network.failed())?;
        // A fork of the command line holds the variables that the command does not get.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(Step::Privileges.failed())?;
        let unplaced = sandbox.guards.iter().flat_map(Guards::unplaced).cloned();
        launcher.send(&Event::Ready(unplaced.collect()));
        Ok(sandbox)
    }

    /// Takes the command's first step, which a machine can refuse too.
    fn try_out(&self, launcher: &Channel) -> Result<(), Failure> {
        if let Some((namespaces, mounter)) = self.namespaces.as_ref().zip(self.mounter()) {
            namespaces.enter_inner(mounter.view())?;
        }
        launcher.send(&Event::Started);
        Ok(())
    }

    fn mounter(&self) -> Option<&Mounter> {
        self.guards.as_ref().map(Guards::mounter)
    }
}

/// How a command ends when it is killed.
const KILLED: Ending = Ending::Signal(9);

fn tolerate(result: rustix::io::Result<()>, harmless: &[Errno]) -> rustix::io::Result<()> {
    result.or_else(|errno| harmless.contains(&errno).then_some(()).ok_or(errno))
}
