//! The supervisor: a fork of the launcher that sets the run up, watches it and ends it.
//!
//! The launcher may have had other threads, so nothing in this module allocates or locks.

pub mod blueprint;
mod channel;
mod command;
mod guards;
mod mounts;
mod network;
mod watch;

use std::convert::Infallible;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use blueprint::{Blueprint, Identity};
pub use channel::{Channel, Failure, Message, Step};
use guards::Guards;
pub use mounts::DEVICES;
use penfold_policy::Exit;
use rustix::fs::{Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{self, DumpableBehavior, Pid, Resource};
use watch::Watch;

use crate::sys;

/// The memory that the supervisor changes, allocated before the fork.
pub struct Memory {
    command_stack: Box<[MaybeUninit<u128>]>,
    guards: guards::State,
}

impl Memory {
    pub fn new(blueprint: &Blueprint) -> Self {
        const STACK_BYTES: usize = 96 << 10;
        Self {
            command_stack: Box::new_uninit_slice(STACK_BYTES / size_of::<u128>()),
            guards: guards::State::new(blueprint.mounts.as_ref()),
        }
    }
}

/// The supervisor's whole life. It starts with every signal blocked.
pub fn run(blueprint: &Blueprint, memory: &mut Memory) -> i32 {
    let Err(failure) = start(blueprint, memory);
    blueprint.channel.send(Message::Failed(failure));
    1
}

fn start(blueprint: &Blueprint, memory: &mut Memory) -> Result<Infallible, Failure> {
    sys::process::close_all_others_after_fork(&blueprint.descriptors)
        .map_err(Step::Process.failed())?;
    // A launcher that ignores this signal would have the kernel reap the command unseen.
    sys::signal::restore_default(libc::SIGCHLD);
    let view = if blueprint.mounts.is_some() {
        map_identity(&blueprint.identity, open_proc()?.as_fd())?;
        Some(mounts::copy_tree().map_err(Step::Tree.failed())?)
    } else {
        process::set_child_subreaper(Some(process::getpid())).map_err(Step::Process.failed())?;
        None
    };
    let view = view.as_ref().map(OwnedFd::as_fd);
    let (gate, commands_gate) = Channel::pair().map_err(Step::Process.failed())?;

    // The command's process makes the network namespace while this one makes the mounts.
    let child = || command::run(blueprint, view, &commands_gate);
    let errno = sys::process::split(&mut memory.command_stack, &child, |command| {
        sys::process::close_after_fork(commands_gate.as_fd().as_raw_fd());
        step_aside(blueprint);
        let mut guards = blueprint.mounts.as_ref().zip(view).map(|(mounts, view)| {
            Guards::new(
                mounts::Mounter::new(mounts, view, blueprint.ruleset.as_ref()),
                &mut memory.guards,
            )
        });
        let ended = supervise(blueprint, command, &gate, guards.as_mut());
        watch::end_every_descendant(blueprint.mounts.is_some());
        if let Some(guards) = guards {
            guards.remove_stand_ins();
        }
        blueprint
            .channel
            .send(ended.map_or_else(Message::Failed, Message::Exited));
        0
    });
    Err(Step::Process.failed()(errno))
}

fn supervise(
    blueprint: &Blueprint,
    command: Pid,
    gate: &Channel,
    mut guards: Option<&mut Guards<'_>>,
) -> Result<Exit, Failure> {
    if let Some(guards) = &mut guards {
        guards.mount_all()?;
    }
    expect(gate, Some(Message::Started))?;
    if let Some(network) = &blueprint.network {
        network::join(network, command, &blueprint.channel).map_err(Step::Network.failed())?;
    }
    let watch = Watch::new(blueprint, command).map_err(Step::Process.failed())?;
    // This process holds the launcher's memory, withheld variables included, and the host's tree.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .map_err(Step::Privileges.failed())?;
    gate.send(Message::Started);
    // The gate closes when the program has been executed.
    expect(gate, None)?;
    blueprint.channel.send(Message::Started);
    watch.until_the_end(guards)
}

fn expect(gate: &Channel, wanted: Option<Message>) -> Result<(), Failure> {
    match gate.receive().map(|(message, _)| message) {
        Some(Message::Failed(failure)) => Err(failure),
        message if message == wanted => Ok(()),
        _ => Err(Step::Process.failed()(Errno::SRCH)),
    }
}

/// Lets go of all that belongs to the command alone, now that its process has inherited it.
fn step_aside(blueprint: &Blueprint) {
    let streams = blueprint.streams.iter().flatten().map(AsRawFd::as_raw_fd);
    streams.chain(0..3).for_each(sys::process::close_after_fork);
    // Out of the caller's process group, this process outlives a `killpg` and can clean up. In
    // the caller's session it would keep that group from being orphaned, so it stays there only
    // to hand over the terminal.
    let _moved = match blueprint.terminal {
        Some(_) => process::setpgid(None, None),
        None => process::setsid().map(drop),
    };
    process::umask(Mode::empty());
    raise_descriptor_limit();
}

pub fn raise_descriptor_limit() {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _unchanged = process::setrlimit(Resource::Nofile, limit);
}

/// Maps the user's ids to themselves in the user namespace that this process has just entered.
fn map_identity(identity: &Identity, proc: BorrowedFd<'_>) -> Result<(), Failure> {
    // The files of a process that is not dumpable belong to root.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)
        .map_err(Step::UserNamespace.failed())?;
    write_setting(proc, c"self/setgroups", "deny")?;
    write_setting(proc, c"self/uid_map", &identity.uid_map)?;
    write_setting(proc, c"self/gid_map", &identity.gid_map)
}

fn open_proc() -> Result<OwnedFd, Failure> {
    mounts::open(c"/proc").map_err(Step::UserNamespace.failed())
}

fn write_setting(proc: BorrowedFd<'_>, name: &CStr, value: &str) -> Result<(), Failure> {
    let file = rustix::fs::openat(proc, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
    let written = file.and_then(|file| io::write(file, value.as_bytes()));
    written.map(drop).map_err(Step::UserNamespace.failed())
}

/// Takes the steps that a machine without usable namespaces refuses, and reports how they went.
pub fn rehearse(identity: &Identity, channel: &Channel) -> i32 {
    let steps = || {
        map_identity(identity, open_proc()?.as_fd())?;
        let view = mounts::copy_tree().map_err(Step::Tree.failed())?;
        process::fchdir(&view)
            .and_then(|()| mounts::mount_proc())
            .map_err(Step::Proc.failed())
    };
    channel.send(steps().map_or_else(Message::Failed, |()| Message::Started));
    0
}
