//! The supervisor: the process that sets a run up, watches it and ends it.
//!
//! It runs in the launcher's memory without being one of its threads, so nothing in this module
//! allocates, locks or uses thread-local storage.

pub mod blueprint;
mod channel;
mod command;
mod graveyard;
mod guards;
mod mounts;
mod namespace;
mod network;
mod proc;
mod processors;
mod restarter;
mod scratch;
mod watch;
mod witness;

use std::os::fd::AsFd;
use std::sync::OnceLock;

use blueprint::{Basis, Blueprint};
pub use channel::{Channel, Failure, Message, Step};
use command::Birth;
use graveyard::Graveyard;
use guards::Guards;
pub use guards::State as GuardState;
use mounts::Mounter;
use namespace::Namespace;
pub use namespace::rehearse;
use penfold_core::Exit;
pub use processors::Processors;
pub use restarter::Restarts;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid, Resource};
use rustix::stdio;
pub use scratch::{Node, SCRATCH};
pub use watch::LOOK_PAUSE;
use watch::Watch;

use crate::sys;
use crate::sys::process::{Stack, close_inherited, split};

/// The stacks of the supervisor's children, allocated beforehand.
pub struct Stacks {
    command: Stack,
    restarter: Option<Stack>,
    witness: Option<Stack>,
}

impl Stacks {
    pub fn new(basis: &Basis) -> Self {
        // The first reading of the clock may allocate.
        watch::now();
        let is_traced = basis.restarts.is_some() && sys::trace::CAN_RESTART;
        let shares_its_group = basis.is_foreground && basis.terminal.is_none();
        Self {
            command: Stack::in_shared_memory(),
            restarter: is_traced.then(Stack::in_shared_memory),
            // It starts too late for its entry in `/proc` to be covered first.
            witness: shares_its_group.then(Stack::in_a_copy_of_memory),
        }
    }
}

/// A run whose command's process exists.
struct Run<'a, 'b> {
    basis: &'b Basis,
    namespace: Option<&'a Namespace>,
    gate: &'a Channel,
    guards: Option<Guards<'a>>,
    graveyard: Option<Graveyard>,
}

/// The supervisor's whole life. It starts with every signal blocked.
pub fn run(basis: &Basis, stacks: &mut Stacks) -> i32 {
    // A launcher that ignores this signal would have the kernel reap the command unseen.
    let ignores_children = sys::signal::set_ignored(libc::SIGCHLD, false);
    let (namespace, gate, commands_gate) = match prepare(basis) {
        Ok(prepared) => prepared,
        Err(failure) => return report(basis, Err(failure)),
    };
    let mounter = namespace
        .as_ref()
        .map(|namespace| Mounter::begin(basis, namespace.view.as_fd()));
    let mounter = match mounter.transpose() {
        Ok(mounter) => mounter,
        Err(failure) => return report(basis, Err(failure)),
    };
    let (namespace, program) = (namespace.as_ref(), OnceLock::new());
    let birth = Birth {
        basis,
        namespace,
        proc: mounter.as_ref().map(|mounter| &mounter.proc),
        gate: &commands_gate,
        program: &program,
        ignores_children,
    };

    // The command's process makes the network namespace while this one makes the policy's mounts.
    split(&mut stacks.command, &|| command::run(&birth), |command| {
        witness::drop_copies();
        close_inherited(&commands_gate);
        step_aside(basis, stacks.witness.is_none());
        let mut run = Run {
            basis,
            namespace,
            gate: &gate,
            guards: None,
            graveyard: None,
        };
        let (command, blueprint) = match run.set_up(command, mounter.as_ref()) {
            Ok(ready) => ready,
            Err(failure) => return run.finish(Err(failure)),
        };
        let _is_new = program.set(&blueprint.program);
        let trace = |supervisor: &Channel| {
            basis
                .restarts
                .as_ref()
                .map_or(0, |restarts| restarter::run(restarts, command, supervisor))
        };
        with_helper(stacks.restarter.as_mut(), trace, |restarter| {
            let restarter = restarter.and_then(|(pid, channel)| channel.receive().map(|_| pid));
            match run.open_gate(command, restarter) {
                Ok(watch) => run.supervise(watch, stacks.witness.as_mut()),
                Err(failure) => run.finish(Err(failure)),
            }
        })
    })
}

fn prepare(basis: &Basis) -> Result<(Option<Namespace>, Channel, Channel), Failure> {
    sys::process::close_all_but_inherited(&basis.descriptors).map_err(Step::Process.failed())?;
    let namespace = if basis.shape.is_namespaced {
        Some(Namespace::enter(&basis.identity, basis.hides_memory)?)
    } else {
        process::set_child_subreaper(Some(process::getpid())).map_err(Step::Process.failed())?;
        None
    };
    let (gate, commands_gate) = Channel::pair().map_err(Step::Process.failed())?;
    Ok((namespace, gate, commands_gate))
}

impl<'a, 'b: 'a> Run<'a, 'b> {
    /// Returns when the command's process waits at the gate, with all in place around it.
    fn set_up(
        &mut self,
        command: Option<Pid>,
        mounter: Option<&'a Mounter<'a>>,
    ) -> Result<(Pid, &'b Blueprint), Failure> {
        let command = command.ok_or(Step::Process.failed()(Errno::AGAIN))?;
        let (blueprint, state) = self
            .wait_for_blueprint()
            .ok_or(Step::Process.failed()(Errno::CANCELED))?;
        if let Some((mounter, plan)) = mounter.zip(blueprint.mounts.as_ref()) {
            self.guards
                .insert(Guards::new(mounter, plan, state))
                .mount_all()?;
            // Done earlier, this would take the processor that is making the network namespace.
            (mounter.proc.guard())
                .and_then(|()| mounter.proc.cover_the_systems_entries(mounter.view))
                .map_err(Step::Proc.failed())?;
        }
        let _stays_narrow = self.basis.processors.as_ref().map(Processors::restore);
        self.expect(command, Some(Message::Started))?;
        if let Some((mounter, guards)) = mounter.zip(self.guards.as_mut()) {
            (mounter.proc.finish(mounter.view)).map_err(Step::Proc.failed())?;
            guards.mount_again_in_proc()?;
        }
        if self.basis.shape.has_own_network {
            let joined = network::join(&blueprint.network, command, &self.basis.channel);
            if joined == Err(Errno::SRCH) {
                // The command's process has ended, and its last message says why.
                self.expect(command, None)?;
            }
            joined.map_err(Step::Network.failed())?;
        }
        Ok((command, blueprint))
    }

    fn wait_for_blueprint(&self) -> Option<&'b mut (Blueprint, GuardState)> {
        let (message, layers_lock) = self.basis.channel.receive()?;
        // It is held until this process ends, and the overlays with it.
        std::mem::forget(layers_lock);
        self.basis
            .rest
            .borrow()
            .filter(|_| message == Message::Started)
    }

    fn open_gate(&self, command: Pid, restarter: Option<Pid>) -> Result<Watch<'a>, Failure> {
        if self.basis.hides_memory {
            process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
                .map_err(Step::Privileges.failed())?;
        }
        let mounter = self.guards.as_ref().map(Guards::mounter);
        if let Some((restarter, mounter)) = restarter.zip(mounter) {
            mounter.proc.cover(restarter).map_err(Step::Proc.failed())?;
        }
        let watch = Watch::new(self.basis, command, restarter).map_err(Step::Process.failed())?;
        self.gate.send(Message::Started);
        // The gate closes when the program has been executed.
        self.expect(command, None)?;
        self.basis.channel.send(Message::Started);
        Ok(watch)
    }

    fn expect(&self, command: Pid, wanted: Option<Message>) -> Result<(), Failure> {
        while !self.gate.has_heard_from(command) {}
        match self.gate.receive().map(|(message, _)| message) {
            Some(Message::Failed(failure)) => Err(failure),
            message if message == wanted => Ok(()),
            _ => Err(Step::Process.failed()(Errno::SRCH)),
        }
    }

    fn supervise(mut self, mut watch: Watch<'_>, witness: Option<&mut Stack>) -> i32 {
        // There is time for this now, and the caller waits for all that is left to the end.
        self.graveyard = self.namespace.map(Namespace::graveyard);
        // Many commands end at once, and are spared the cost of what follows.
        if let Some(exit) = watch.briefly() {
            return self.finish(Ok(exit));
        }
        // A user may have only so many descriptors in flight.
        self.graveyard = None;
        with_helper(witness, witness::run, |witness| {
            if witness.is_some() {
                leave_group(self.basis);
            }
            let ended = watch.until_the_end(self.guards.as_mut(), witness);
            self.finish(ended)
        })
    }

    fn finish(self, ended: Result<Exit, Failure>) -> i32 {
        watch::end_every_descendant(self.namespace.is_some());
        // The launcher has chores of its own, and then waits for this process's end.
        let status = report(self.basis, ended);
        if let Some((guards, namespace)) = self.guards.zip(self.namespace) {
            let mut graveyard = self.graveyard.unwrap_or_else(|| namespace.graveyard());
            guards.mounter().proc.uncover();
            if namespace.leave().is_ok() {
                guards.remove_placeholders(&mut graveyard);
            }
            graveyard.bury();
        }
        status
    }
}

fn report(basis: &Basis, ended: Result<Exit, Failure>) -> i32 {
    basis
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

/// Lets go of all that belongs to the command alone, now that its process has inherited it.
fn step_aside(basis: &Basis, leaves_group: bool) {
    let streams = basis.streams.iter().flatten().map(AsFd::as_fd);
    streams
        .chain([stdio::stdin(), stdio::stdout(), stdio::stderr()])
        .for_each(close_inherited);
    if leaves_group {
        leave_group(basis);
    }
    process::umask(Mode::empty());
    raise_descriptor_limit();
}

/// Out of the caller's process group, this process outlives a `killpg` and can clean up. In the
/// caller's session it would keep that group from being orphaned, so it stays there only to hand
/// over the terminal.
fn leave_group(basis: &Basis) {
    let _moved = match basis.terminal {
        Some(_) => process::setpgid(None, None),
        None => process::setsid().map(drop),
    };
}

pub fn raise_descriptor_limit() {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _unchanged = process::setrlimit(Resource::Nofile, limit);
}
