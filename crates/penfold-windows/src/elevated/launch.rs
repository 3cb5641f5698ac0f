//! Planning a run, and starting it.

use std::net::{Ipv4Addr, TcpListener};
use std::{iter, panic, slice, thread};

use penfold_core::Launch;
use penfold_policy::{Action, Backend, Object, Policy, Question, Rule, Store, Verdict};
use serde::Serialize;

use super::Error::{NoHighPort, SetUpChanged};
use super::arrivals::Watch;
use super::background;
use super::disk::LocalDisk;
use super::open_runs::{self, OpenRun};
use super::remote::Runner;
use super::set_up::{self, SetUp};
use super::tree::{Aftermath, Confined, Stage};
use crate::child::Supervision;
use crate::command::Command;
use crate::guard::Guards;
use crate::marking::Marker;
use crate::plan::Edit;
use crate::plan::elevated::{Account, Elevated, HIGH_PORTS, Record, Situation, caller};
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
    /// Without set-up there is still a plan to show, with placeholders for the accounts' SIDs.
    pub fn new(policy: &Policy) -> Result<Self, Error> {
        let store = policy.store.store();
        let (record, fingerprint) = match SetUp::load(&store) {
            Ok(set_up) => (set_up.record.clone(), set_up.fingerprint()),
            Err(_) => (Record::before_set_up(set_up::real_user()?), String::new()),
        };
        // A survey's default rules name every store, until an explicit rule takes one's place.
        let mut credential_stores = Vec::new();
        if policy.own_paths.is_empty() || policy.rules.iter().any(|rule| rule.origin.is_explicit())
        {
            credential_stores = caller(policy).credential_stores();
        }
        let situation = Situation {
            record: &record,
            progress: &background::progress(&store, &record.identities),
            credential_stores: &credential_stores,
            earlier: &earlier_edits(policy)?,
        };
        let mut plan = Elevated::new(policy, situation, &LocalDisk)?;
        open_runs::admit_overlap(policy, &mut plan)?;
        Ok(Self { plan, fingerprint })
    }

    pub fn steps(&self) -> Vec<String> {
        let missing = "refuse to run until `penfold setup` has made the accounts; their SIDs below are placeholders";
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
    let set_up = load_unchanged(&store, &plan)?;
    let mut environment = policy.environment.clone();
    plan.variables.apply(&mut environment);
    let command = Command::new(&launch, &policy.cwd, &environment)?;

    let make_ready = || Ready::make(&set_up, policy, &plan, &command, launch.foreground);
    let (runner, stage, mut ready) = log_on_during(&set_up, plan.account, make_ready)?;
    let gateway = plan
        .proxy
        .then(|| proxy::serve(high_port()?, policy, &mut environment));
    let gateway = gateway.transpose()?;

    let confined = Confined {
        stage,
        token: plan.token.clone(),
        command: &command,
        environment: &environment,
        streams: launch.streams,
        foreground: launch.foreground,
    };
    ready.open.unsettle();
    let mut tree = confined.start(runner)?;
    let kept_up = background::keep_up(&set_up, policy, &plan.closed);
    tree.notices.extend(ready.notices);
    tree.notices
        .extend(kept_up.err().map(|error| error.to_string()));
    let repositories = iter::once(&policy.workspace).chain(&policy.repositories);
    tree.leave(Aftermath {
        set_up,
        store,
        account: plan.account,
        watch: ready.watch,
        open: ready.open,
        repositories: repositories.cloned().collect(),
    });
    let supervision = Supervision {
        backend: Backend::WindowsElevated,
        unobserved: plan.unobserved(),
        guarantees: plan.guarantees,
        timeout: launch.timeout,
        guards: ready.guards,
        gateway,
    };
    Child::supervise(tree, supervision)
}

fn load_unchanged(store: &Store, plan: &Elevated) -> Result<SetUp, Error> {
    let set_up = SetUp::load(store)?;
    if (&set_up.record.identities, set_up.record.loopback) != (&plan.identities, plan.loopback) {
        return Err(SetUpChanged.into());
    }
    Ok(set_up)
}

/// A logon is slow, and a runner does nothing until it is given its order.
fn log_on_during<T>(
    set_up: &SetUp,
    account: Account,
    work: impl FnOnce() -> Result<T, Error>,
) -> Result<(Runner, Stage, T), Error> {
    let log_on = || {
        Ok::<_, Error>((
            Runner::start(set_up, account)?,
            Stage::new(set_up, account)?,
        ))
    };
    thread::scope(|scope| {
        let logon = thread::Builder::new().spawn_scoped(scope, log_on);
        let logon = logon.map_err(Error::system("start the runner"))?;
        let done = work()?;
        let (runner, stage) = logon
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok((runner, stage, done))
    })
}

/// The paths of a run, with their entries in force.
struct Ready {
    guards: Guards,
    watch: Watch,
    open: OpenRun,
    notices: Vec<String>,
}

impl Ready {
    fn make(
        set_up: &SetUp,
        policy: &Policy,
        plan: &Elevated,
        command: &Command,
        foreground: bool,
    ) -> Result<Self, Error> {
        let for_program = plan.reads_for_program(policy, &command.program, &LocalDisk)?;
        remember_named_paths(policy)?;
        let mut open = OpenRun::begin(set_up, policy, plan.account)?;
        let guards = Guards::raise(policy, &plan.edits, foreground)?;
        open.check_guards(policy, &plan.edits)?;
        // The background may have granted more since the plan was made. It stops at a denial.
        let denials = plan.denials_over(policy, &earlier_edits(policy)?);
        Marker::new(&policy.store.store()).apply(&denials, &mut progress::bar(foreground))?;
        let notices = grant_reads(policy, plan.reads.iter().chain(&for_program), foreground);
        // This comes last, or all that a first walk changes would be taken for new.
        let roots = policy.roots().filter(|root| root.object == Object::Folder);
        let watch = Watch::begin(roots.map(|root| root.path.clone()).collect());
        Ok(Self {
            guards,
            watch: watch.map_err(Error::system("watch the writable roots"))?,
            open,
            notices,
        })
    }
}

/// All that the journal holds, if the policy hides a path by name. Nothing else needs it.
fn earlier_edits(policy: &Policy) -> Result<Vec<Edit>, Error> {
    let hides = |rule: &Rule| rule.origin.is_explicit() && rule.action == Action::Hide;
    if !policy.rules.iter().any(hides) {
        return Ok(Vec::new());
    }
    let records = Marker::new(&policy.store.store())
        .journal
        .contents()?
        .records;
    Ok(records.iter().map(|record| record.edit()).collect())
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
