//! Planning a run, and starting it.

use std::iter;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{io, panic, slice, thread};

use penfold_policy::{
    Action, Backend, Environment, Launch, Policy, Question, Rule, Stream, Verdict, locate,
};
use serde::Serialize;

use super::Error::{NoHighPort, SetUpChanged};
use super::disk::LocalDisk;
use super::remote::{self, PATIENCE, Probes, Runner, locked};
use super::set_up::{self, SetUp};
use super::streams::Streams;
use super::{background, ownership};
use crate::child::{Supervision, Tree};
use crate::command::Command;
use crate::guard::Guards;
use crate::marking::Marker;
use crate::plan::elevated::{
    Account, Elevated, HIGH_PORTS, Identities, Record, Situation, caller, desktop_dacl,
};
use crate::plan::{Edit, TokenShape, environment_block, utf16};
use crate::runner::protocol::{Event, Failure, Order, Start};
use crate::sys::{Desktop, terminal};
use crate::{Child, Error, progress, proxy, remembered};

/// A plan, and the set-up that it was made for.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Planned {
    pub plan: Elevated,
    /// Empty where there is no usable set-up.
    #[serde(skip)]
    pub fingerprint: String,
}

impl Planned {
    /// Without set-up there is still a plan to show, with stand-ins for the accounts' SIDs.
    pub fn new(policy: &Policy) -> Result<Self, Error> {
        let store = policy.store.store();
        let (record, fingerprint) = match SetUp::load(&store) {
            Ok(set_up) => (set_up.record.clone(), set_up.fingerprint()),
            Err(_) => (Record::before_set_up(set_up::real_user()?), String::new()),
        };
        let explicit = || policy.rules.iter().filter(|rule| rule.origin.is_explicit());
        // A survey's default rules name every store, until an explicit rule takes one's place.
        let mut credential_stores = Vec::new();
        if policy.own_paths.is_empty() || explicit().next().is_some() {
            credential_stores = caller(policy).credential_stores();
        }
        let mut earlier = Vec::new();
        if explicit().any(|rule| rule.action == Action::Hide) {
            let records = Marker::new(&store).journal.contents()?.records;
            earlier.extend(records.iter().map(|record| record.edit()));
        }
        let situation = Situation {
            record: &record,
            progress: &background::progress(&store, &record.identities),
            credential_stores: &credential_stores,
            earlier: &earlier,
        };
        let plan = Elevated::new(policy, situation, &LocalDisk)?;
        Ok(Self { plan, fingerprint })
    }

    pub fn steps(&self) -> Vec<String> {
        let missing = "refuse to run until `penfold setup` has made the accounts; their SIDs below are stand-ins";
        let missing = self.fingerprint.is_empty().then(|| missing.to_owned());
        missing.into_iter().chain(self.plan.steps()).collect()
    }

    pub fn why(&self, policy: &Policy, question: &Question) -> Result<Verdict, Error> {
        Ok(self.plan.why(policy, question, &LocalDisk)?)
    }

    /// Says why no command can run, if that is plain before any is tried.
    pub fn require_set_up(&self, policy: &Policy) -> Result<(), Error> {
        match self.fingerprint.is_empty() {
            true => SetUp::load(&policy.store.store()).and(Err(SetUpChanged.into())),
            false => Ok(()),
        }
    }
}

pub(crate) fn spawn(policy: &Policy, planned: Planned, launch: Launch) -> Result<Child, Error> {
    let (store, plan) = (policy.store.store(), planned.plan);
    let set_up = SetUp::load(&store)?;
    if (&set_up.record.identities, set_up.record.loopback) != (&plan.identities, plan.loopback) {
        return Err(SetUpChanged.into());
    }
    let mut environment = policy.environment.clone();
    plan.variables.apply(&mut environment);
    let command = Command::new(&launch, &policy.cwd, &environment)?;
    let for_program =
        plan.reads_for_program(policy, &locate(&command.program)?.path, &LocalDisk)?;

    remember_named_paths(policy)?;
    // A logon is slow, and a runner does nothing until it is given its order.
    let (runner, guards, mut notices) = thread::scope(|scope| {
        let logon =
            thread::Builder::new().spawn_scoped(scope, || Runner::start(&set_up, plan.account));
        let logon = logon.map_err(Error::system("start the runner"))?;
        let guards = Guards::raise(policy, &plan.edits, launch.foreground)?;
        let reads = plan.reads.iter().chain(&for_program);
        let notices = grant_reads(policy, reads, launch.foreground);
        let runner = logon
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok::<_, Error>((runner, guards, notices))
    })?;
    let gateway = plan
        .proxy
        .then(|| proxy::serve(high_port()?, policy, &mut environment));
    let gateway = gateway.transpose()?;

    let confined = Confined {
        account: plan.account,
        token: plan.token.clone(),
        command: &command,
        environment: &environment,
        streams: launch.streams,
        foreground: launch.foreground,
    };
    let mut tree = confined.start(&set_up, runner)?;
    notices.extend(
        background::keep_up(&set_up, policy, &plan.closed)
            .err()
            .map(|error| error.to_string()),
    );
    tree.notices.append(&mut notices);
    tree.repositories = iter::once(&policy.workspace)
        .chain(&policy.repositories)
        .cloned()
        .collect();
    let supervision = Supervision {
        backend: Backend::WindowsElevated,
        unobserved: plan.unobserved(),
        guarantees: plan.guarantees,
        timeout: launch.timeout,
        guards,
        gateway,
    };
    Child::supervise(tree, supervision)
}

/// What `--hide` and `--read` have changed is undone when their workspace is forgotten.
fn remember_named_paths(policy: &Policy) -> Result<(), Error> {
    let is_named = |rule: &&Rule| {
        rule.origin.is_explicit() && matches!(rule.action, Action::Hide | Action::Read)
    };
    let mut named = policy.rules.iter().filter(is_named).peekable();
    if named.peek().is_none() {
        return Ok(());
    }
    let turn = Marker::new(&policy.store.store()).journal.wait_for_turn()?;
    remembered::MARKED.add(&policy.store, &turn, named.map(|rule| &*rule.path))
}

/// Returns a notice for each grant that could not be made.
fn grant_reads<'a>(
    policy: &Policy,
    edits: impl Iterator<Item = &'a Edit>,
    foreground: bool,
) -> Vec<String> {
    let (marker, mut bar) = (
        Marker::new(&policy.store.store()),
        progress::bar(foreground),
    );
    let failures = edits.filter_map(|edit| marker.apply(slice::from_ref(edit), &mut bar).err());
    failures
        .map(|error| format!("the command may be unable to read there: {error}"))
        .collect()
}

/// The filters leave only high ports open, and a machine's dynamic range may have been moved.
fn high_port() -> Result<TcpListener, Error> {
    let is_high = |listener: &TcpListener| {
        listener
            .local_addr()
            .is_ok_and(|own| HIGH_PORTS.contains(&own.port()))
    };
    let mut listeners = iter::once(0)
        .chain(HIGH_PORTS)
        .flat_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
    Ok(listeners.find(is_high).ok_or(NoHighPort)?)
}

/// A command whose paths are ready, and all else that the runner needs to start it.
pub(super) struct Confined<'a> {
    pub account: Account,
    pub token: TokenShape,
    pub command: &'a Command,
    pub environment: &'a Environment,
    pub streams: [Stream; 3],
    pub foreground: bool,
}

impl Confined<'_> {
    pub fn start(self, set_up: &SetUp, runner: Runner) -> Result<RemoteTree, Error> {
        let probes = Probes::for_account(self.account);
        let who = &set_up.record.identities;
        let desktop = Desktop::create(&desktop_dacl(who.user, who.account(self.account)));
        let desktop = desktop.map_err(Error::system("make the command's desktop"))?;
        let streams = Streams::connect(self.streams, self.foreground, &runner);
        let streams = streams.map_err(Error::system("pass the standard streams to the runner"))?;
        let order = Order::Start(Box::new(Start {
            token: self.token,
            probes: probes.addresses.clone(),
            invocation: self.command.invocation.clone(),
            environment: environment_block(self.environment),
            directory: utf16(&self.command.cwd),
            desktop: desktop.name().to_owned(),
            streams: streams.handles,
            terminal: streams.terminal,
        }));
        let mut tree = RemoteTree {
            runner,
            _desktop: desktop,
            streams: Mutex::new(Some(streams)),
            id: 0,
            exit_code: OnceLock::new(),
            identities: who.clone(),
            repositories: Vec::new(),
            notices: Vec::new(),
        };
        match tree.runner.ask(&order, PATIENCE)? {
            Event::Started { id, has_ui_limits } => {
                let notice = "the command could use the clipboard, since Windows refused its job the UI limits";
                tree.notices
                    .extend((!has_ui_limits).then(|| notice.to_owned()));
                tree.id = id;
            }
            Event::Failed(Failure::Program { code }) => {
                return Err(self.command.failure()(io::Error::from_raw_os_error(code)));
            }
            other => return Err(remote::unexpected(other)),
        }
        if self.foreground {
            let orders = tree.runner.orders.clone();
            let forward = move |signal| orders.send(&Order::Signal(signal)).is_ok();
            terminal::forward_signals(forward).map_err(Error::system("pass Ctrl-C on"))?;
        }
        Ok(tree)
    }
}

/// A command under a runner. The order of the fields ends the runner before the relays.
pub(super) struct RemoteTree {
    runner: Runner,
    _desktop: Desktop,
    streams: Mutex<Option<Streams>>,
    id: u32,
    exit_code: OnceLock<u32>,
    identities: Identities,
    repositories: Vec<PathBuf>,
    notices: Vec<String>,
}

impl Tree for RemoteTree {
    fn id(&self) -> u32 {
        self.id
    }

    /// The runner leaves with its command, so its own end is what is waited for.
    fn wait(&self, timeout: Option<Duration>) -> Result<Option<u32>, Error> {
        if self.exit_code.get().is_some() || self.runner.exit_code(timeout)?.is_none() {
            return Ok(self.exit_code.get().copied());
        }
        match self.runner.next(PATIENCE)? {
            Event::Exited { code } => Ok(Some(*self.exit_code.get_or_init(|| code))),
            other => Err(remote::unexpected(other)),
        }
    }

    fn kill(&self) -> Result<(), Error> {
        self.runner.dismiss()?;
        locked(&self.streams).take();
        Ok(())
    }

    fn notices(&self) -> Vec<String> {
        let mut repositories: Vec<&Path> = self.repositories.iter().map(PathBuf::as_path).collect();
        repositories.sort();
        repositories.dedup();
        let owned = repositories
            .into_iter()
            .filter_map(|one| ownership::notice(one, &self.identities));
        self.notices.iter().cloned().chain(owned).collect()
    }
}
