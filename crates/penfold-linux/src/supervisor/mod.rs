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
use streams::Streams;

use crate::protocol::{Channel, Ending, Event, Exec, Failure, Setup, Step};

/// The supervisor's connections to its launcher.
struct Launcher {
    channel: Channel,
    /// The parent-death signal would not do, since it follows a thread; see prctl(2).
    pidfd: OwnedFd,
    socket_requests: Channel,
}

/// The supervisor's whole life.
fn main(channel: OwnedFd) {
    let (channel, inherited) = (Channel::from(channel), Inherited::take_over());
    let Some(mut received) = channel.receive::<Setup>() else {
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
    // The descriptors that are left in `received` are locks, which last as long as this process.
    if let Err(failure) = serve(&received.message, &launcher, &inherited) {
        launcher.channel.send(&Event::Failed(failure));
    }
}

fn serve(setup: &Setup, launcher: &Launcher, inherited: &Inherited) -> Result<(), Failure> {
    let mut sandbox = Sandbox::build(setup, &launcher.channel)?;
    let Some(received) = launcher
        .channel
        .receive_from::<Option<Exec>>(&launcher.pidfd)
    else {
        return Ok(());
    };
    let Some(exec) = received.message else {
        return sandbox.try_out(&launcher.channel);
    };
    let streams = Streams::new(&exec, received.descriptors, sandbox.mounter())?;
    if let Some(address) = exec.name_server {
        network::send_name_server(&launcher.channel, address);
    }
    let mut ruleset = ruleset::create(setup, sandbox.mounter(), &streams)?;
    let _open_files = ruleset.as_mut().map(ruleset::Ruleset::take_open_files);
    let confinement = Confinement {
        sockets: setup.shape.sockets,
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

/// What confines a command from outside. Dropping it removes its placeholders.
struct Sandbox<'a> {
    namespaces: Option<Namespaces>,
    guards: Option<Guards<'a>>,
}

impl<'a> Sandbox<'a> {
    fn build(setup: &'a Setup, launcher: &Channel) -> Result<Self, Failure> {
        let mut sandbox = Self {
            namespaces: None,
            guards: None,
        };
        if let Some(view) = &setup.view {
            sandbox.namespaces = Some(Namespaces::enter(setup.shape.has_own_network, setup.ids)?);
            let guards = sandbox
                .guards
                .insert(Guards::new(Mounter::new(view)?, view));
            guards.mount_all()?;
            network::send_listeners(launcher, &setup.listeners).map_err(Step::Network.failed())?;
        } else {
            process::set_child_subreaper(Some(process::getpid()))
                .map_err(Step::Process.failed())?;
        }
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
