//! The supervisor: the process that sets a run up, watches it and ends it.
//!
//! It runs in the launcher's memory without being one of its threads, so nothing in this module
//! allocates, locks or uses thread-local storage.

pub mod blueprint;
mod channel;
mod command;
mod guards;
mod mounts;
mod network;
mod restarter;
mod watch;
mod witness;

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use blueprint::{Blueprint, Identity};
pub use channel::{Channel, Failure, Message, Step};
use guards::Guards;
pub use mounts::DEVICES;
use penfold_policy::Exit;
pub use restarter::Restarts;
use rustix::fs::{Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{self, DumpableBehavior, Pid, Resource};
use rustix::stdio;
use watch::Watch;

use crate::sys::process::{Stack, close_inherited, split};
use crate::sys::{self, Inherited};

/// The memory that the supervisor changes, allocated beforehand.
pub struct Memory {
    command: Stack,
    restarter: Option<Stack>,
    witness: Option<Stack>,
    guards: guards::State,
}

impl Memory {
    pub fn new(blueprint: &Blueprint) -> Self {
        // The first reading of the clock may allocate.
        watch::now();
        let is_traced = blueprint.restarts.is_some() && sys::trace::CAN_RESTART;
        let shares_its_group = blueprint.is_foreground && blueprint.terminal.is_none();
        Self {
            command: Stack::default(),
            restarter: is_traced.then(Stack::default),
            witness: shares_its_group.then(Stack::default),
            guards: guards::State::new(blueprint.mounts.as_ref()),
        }
    }
}

/// The supervisor's whole life. It starts with every signal blocked.
pub fn run(blueprint: &Blueprint, memory: &mut Memory) -> i32 {
    // A launcher that ignores this signal would have the kernel reap the command unseen.
    let ignores_children = sys::signal::set_ignored(libc::SIGCHLD, false);
    let (view, gate, commands_gate) = match prepare(blueprint) {
        Ok(prepared) => prepared,
        Err(failure) => return finish(blueprint, None, Err(failure)),
    };
    let view = view.as_ref().map(OwnedFd::as_fd);

    // The command's process makes the network namespace while this one makes the mounts.
    let child = || command::run(blueprint, view, &commands_gate, ignores_children);
    split(&mut memory.command, &child, |command| {
        close_inherited(&commands_gate);
        step_aside(blueprint, memory.witness.is_none());
        let mut guards = blueprint.mounts.as_ref().zip(view).map(|(mounts, view)| {
            Guards::new(
                mounts::Mounter::new(mounts, view, blueprint.ruleset.as_ref()),
                &mut memory.guards,
            )
        });
        let command = match set_up(blueprint, command, &gate, guards.as_mut()) {
            Ok(command) => command,
            Err(failure) => return finish(blueprint, guards, Err(failure)),
        };
        let trace = |supervisor: &Channel| {
            blueprint
                .restarts
                .as_ref()
                .map_or(0, |restarts| restarter::run(restarts, command, supervisor))
        };
        with_helper(memory.restarter.as_mut(), trace, |restarter| {
            let tracer = restarter.and_then(|(pid, channel)| channel.receive().map(|_| pid));
            supervise(
                blueprint,
                Watch::new(blueprint, command, tracer),
                &gate,
                guards,
                memory.witness.as_mut(),
            )
        })
    })
}

fn prepare(blueprint: &Blueprint) -> Result<(Option<OwnedFd>, Channel, Channel), Failure> {
    sys::process::close_all_but_inherited(&blueprint.descriptors)
        .map_err(Step::Process.failed())?;
    let view = if blueprint.mounts.is_some() {
        map_identity(blueprint.hides_memory, &blueprint.identity)?;
        Some(mounts::copy_tree().map_err(Step::Tree.failed())?)
    } else {
        process::set_child_subreaper(Some(process::getpid())).map_err(Step::Process.failed())?;
        None
    };
    let (gate, commands_gate) = Channel::pair().map_err(Step::Process.failed())?;
    Ok((view, gate, commands_gate))
}

/// Returns when the command's process waits at the gate, with all in place around it.
fn set_up(
    blueprint: &Blueprint,
    command: Option<Pid>,
    gate: &Channel,
    guards: Option<&mut Guards<'_>>,
) -> Result<Pid, Failure> {
    let command = command.ok_or(Step::Process.failed()(Errno::AGAIN))?;
    guards.map_or(Ok(()), Guards::mount_all)?;
    expect(gate, Some(Message::Started))?;
    if let Some(network) = &blueprint.network {
        network::join(network, command, &blueprint.channel).map_err(Step::Network.failed())?;
    }
    Ok(command)
}

fn supervise(
    blueprint: &Blueprint,
    watch: io::Result<Watch<'_>>,
    gate: &Channel,
    mut guards: Option<Guards<'_>>,
    witness: Option<&mut Stack>,
) -> i32 {
    let mut watch = match watch
        .map_err(Step::Process.failed())
        .and_then(|watch| open_gate(blueprint, gate).map(|()| watch))
    {
        Ok(watch) => watch,
        Err(failure) => return finish(blueprint, guards, Err(failure)),
    };
    // Many commands end at once, and are spared the cost of what follows.
    if let Some(exit) = watch.briefly() {
        return finish(blueprint, guards, Ok(exit));
    }
    with_helper(witness, witness::run, |witness| {
        if witness.is_some() {
            leave_group(blueprint);
        }
        let ended = watch.until_the_end(guards.as_mut(), witness.map(|(_, channel)| channel));
        finish(blueprint, guards, ended)
    })
}

fn open_gate(blueprint: &Blueprint, gate: &Channel) -> Result<(), Failure> {
    if blueprint.hides_memory {
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(Step::Privileges.failed())?;
    }
    gate.send(Message::Started);
    // The gate closes when the program has been executed.
    expect(gate, None)?;
    blueprint.channel.send(Message::Started);
    Ok(())
}

fn finish(blueprint: &Blueprint, guards: Option<Guards<'_>>, ended: Result<Exit, Failure>) -> i32 {
    /// Few enough never to fill the channel of a launcher that is not reading.
    const MOST_DISCARDED: usize = 8;
    watch::end_every_descendant(blueprint.mounts.is_some());
    if let Some(guards) = guards {
        let mut turns = 0..MOST_DISCARDED;
        guards.remove_stand_ins(|removed| {
            if turns.next().is_some() && ended.is_ok() {
                blueprint.channel.send_with(Message::Discard, Some(removed));
            }
        });
    }
    blueprint
        .channel
        .send(ended.map_or_else(Message::Failed, Message::Exited));
    0
}

/// Starts a helper process if there is a stack for one, and goes on with its id and a channel to it.
fn with_helper(
    stack: Option<&mut Stack>,
    helper: impl Fn(&Channel) -> i32 + Sync,
    go_on: impl FnOnce(Option<(Pid, &Channel)>) -> i32,
) -> i32 {
    let Some((stack, (ours, theirs))) =
        stack.and_then(|stack| Some((stack, Channel::pair().ok()?)))
    else {
        return go_on(None);
    };
    split(stack, &|| helper(&theirs), |pid| {
        close_inherited(&theirs);
        go_on(pid.map(|pid| (pid, &ours)))
    })
}

fn expect(gate: &Channel, wanted: Option<Message>) -> Result<(), Failure> {
    match gate.receive().map(|(message, _)| message) {
        Some(Message::Failed(failure)) => Err(failure),
        message if message == wanted => Ok(()),
        _ => Err(Step::Process.failed()(Errno::SRCH)),
    }
}

/// Lets go of all that belongs to the command alone, now that its process has inherited it.
fn step_aside(blueprint: &Blueprint, leaves_group: bool) {
    let streams = blueprint.streams.iter().flatten().map(AsFd::as_fd);
    streams
        .chain([stdio::stdin(), stdio::stdout(), stdio::stderr()])
        .for_each(close_inherited);
    if leaves_group {
        leave_group(blueprint);
    }
    process::umask(Mode::empty());
    raise_descriptor_limit();
}

/// Out of the caller's process group, this process outlives a `killpg` and can clean up. In the
/// caller's session it would keep that group from being orphaned, so it stays there only to hand
/// over the terminal.
fn leave_group(blueprint: &Blueprint) {
    let _moved = match blueprint.terminal {
        Some(_) => process::setpgid(None, None),
        None => process::setsid().map(drop),
    };
}

pub fn raise_descriptor_limit() {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _unchanged = process::setrlimit(Resource::Nofile, limit);
}

/// Maps the user's ids to themselves in the user namespace that this process was born in.
fn map_identity(hides_memory: bool, identity: &Identity) -> Result<(), Failure> {
    // The files of a process that is not dumpable belong to root.
    if hides_memory {
        process::set_dumpable_behavior(DumpableBehavior::Dumpable)
            .map_err(Step::UserNamespace.failed())?;
    }
    let proc = open_proc()?;
    write_setting(proc.as_fd(), c"self/setgroups", "deny")?;
    write_maps(proc.as_fd(), identity)
}

fn write_maps(proc: BorrowedFd<'_>, identity: &Identity) -> Result<(), Failure> {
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
pub fn rehearse(identity: &Identity, channel: &Channel<Inherited>) -> i32 {
    let steps = || {
        map_identity(!sys::process::can_share_memory(), identity)?;
        let view = mounts::copy_tree().map_err(Step::Tree.failed())?;
        process::fchdir(&view)
            .and_then(|()| mounts::mount_proc())
            .map_err(Step::Proc.failed())
    };
    channel.send(steps().map_or_else(Message::Failed, |()| Message::Started));
    0
}
