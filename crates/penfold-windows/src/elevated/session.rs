//! Putting a plan in force, starting commands under it, and clearing up after them.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::{iter, mem, panic, slice, thread};

use penfold_core::Launch;
use penfold_policy::{Action, Environment, Guarantees, Object, Policy, Rule, Store};

use super::arrivals::{self, Watch};
use super::facts::earlier_edits;
use super::open_runs::OpenRun;
use super::remote::Runner;
use super::set_up::SetUp;
use super::tree::{RemoteCommand, StartResources};
use super::{background, ownership};
use crate::acl::editor::AclEditor;
use crate::acl::guard::Guards;
use crate::acl::{progress, remembered};
use crate::error::ElevatedError::{NoHighPort, SetUpChanged};
use crate::error::Error;
use crate::plan::elevated::{Account, Elevated, HIGH_PORTS};
use crate::plan::{Edit, TokenShape};
use crate::session::{Command, Launcher, Sandbox, Tree, proxy};

/// Starts each command under a runner of its own.
struct RemoteLauncher {
    set_up: SetUp,
    store: Store,
    account: Account,
    token: TokenShape,
    /// The logon for the first command, which was made while the ACLs were.
    logon: Option<(Runner, StartResources)>,
    watch: Watch,
    open: OpenRun,
    repositories: BTreeSet<PathBuf>,
    notices: Vec<String>,
}

/// Puts a plan in force. `foreground` allows a progress bar.
pub(crate) fn open(policy: &Policy, plan: Elevated, foreground: bool) -> Result<Sandbox, Error> {
    let store = policy.store.store();
    let set_up = load_unchanged(&store, &plan)?;
    let make_ready = || Ready::make(&set_up, policy, &plan, foreground);
    let (logon, mut ready) = log_on_during(&set_up, plan.account, make_ready)?;

    let mut environment = plan.variables.applied_to(&policy.environment);
    let gateway = (plan.proxy).then(|| proxy::serve(high_port()?, policy, &mut environment));
    let gateway = gateway.transpose()?;
    let kept_up = background::keep_up(&set_up, policy, &plan.closed);
    (ready.notices).extend(kept_up.err().map(|error| error.to_string()));
    let repositories = iter::once(&policy.workspace).chain(&policy.repositories);
    Ok(Sandbox {
        unobserved: plan.unobserved(),
        launcher: Box::new(RemoteLauncher {
            set_up,
            store,
            account: plan.account,
            token: plan.token,
            logon: Some(logon),
            watch: ready.watch,
            open: ready.open,
            repositories: repositories.cloned().collect(),
            notices: ready.notices,
        }),
        guards: ready.guards,
        gateway,
        environment,
        cwd: policy.cwd.clone(),
        guarantees: plan.guarantees,
    })
}

impl Launcher for RemoteLauncher {
    fn start(
        &mut self,
        command: &Command,
        environment: &Environment,
        launch: Launch,
    ) -> Result<Box<dyn Tree>, Error> {
        let (runner, resources) = match self.logon.take() {
            Some(logon) => logon,
            None => log_on(&self.set_up, self.account)?,
        };
        let confined = RemoteCommand {
            resources,
            token: self.token.clone(),
            command,
            environment,
            streams: launch.streams,
            foreground: launch.foreground,
        };
        self.open.unsettle();
        Ok(Box::new(confined.start(runner)?))
    }

    fn finish(mut self: Box<Self>, guarantees: &mut Guarantees) -> Vec<String> {
        self.open.correct(guarantees);
        let (roots, who) = (self.watch.end(), &self.set_up.record.identities);
        let mut notices = [self.notices, mem::take(&mut self.open.notices)].concat();
        match arrivals::settle(&self.set_up, &self.store, &roots, &[self.account]) {
            Ok(mending) => {
                if mending.is_complete {
                    self.open.close();
                }
                notices.extend(mending.faults());
            }
            Err(error) => notices.push(format!("{error}; the next run tries again")),
        }
        notices.extend((self.repositories.iter()).filter_map(|one| ownership::notice(one, who)));
        notices
    }
}

fn load_unchanged(store: &Store, plan: &Elevated) -> Result<SetUp, Error> {
    let set_up = SetUp::load(store)?;
    if (&set_up.record.identities, set_up.record.loopback) != (&plan.identities, plan.loopback) {
        return Err(SetUpChanged.into());
    }
    Ok(set_up)
}

fn log_on(set_up: &SetUp, account: Account) -> Result<(Runner, StartResources), Error> {
    Ok((
        Runner::start(set_up, account)?,
        StartResources::new(set_up, account)?,
    ))
}

/// A logon is slow, and a runner does nothing until it is given its order.
fn log_on_during<T>(
    set_up: &SetUp,
    account: Account,
    work: impl FnOnce() -> Result<T, Error>,
) -> Result<((Runner, StartResources), T), Error> {
    thread::scope(|scope| {
        let logon = thread::Builder::new().spawn_scoped(scope, || log_on(set_up, account));
        let logon = logon.map_err(Error::system("start the runner"))?;
        let done = work()?;
        let logon = (logon.join()).unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok((logon, done))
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
        foreground: bool,
    ) -> Result<Self, Error> {
        remember_named_paths(policy)?;
        let mut open = OpenRun::begin(set_up, policy, plan.account)?;
        let guards = Guards::raise(policy, &plan.edits, foreground)?;
        open.check_guards(policy, &plan.edits)?;
        // The background may have granted more since the plan was made. It stops at a denial.
        let denials = plan.denials_over(policy, &earlier_edits(policy)?);
        AclEditor::new(&policy.store.store()).apply(&denials, &mut progress::bar(foreground))?;
        let notices = grant_reads(policy, &plan.reads, foreground);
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

/// What `--hide` and `--read` have changed is undone when their workspace is forgotten.
fn remember_named_paths(policy: &Policy) -> Result<(), Error> {
    let is_named = |rule: &&Rule| {
        rule.origin.is_explicit() && matches!(rule.action, Action::Hide | Action::Read)
    };
    let mut named = policy.rules.iter().filter(is_named).peekable();
    if named.peek().is_none() {
        return Ok(());
    }
    let lock = AclEditor::new(&policy.store.store()).journal.lock()?;
    remembered::add_marked(&policy.store, &lock, named.map(|rule| &*rule.path))
}

/// Returns a notice for each grant that could not be made.
fn grant_reads(policy: &Policy, edits: &[Edit], foreground: bool) -> Vec<String> {
    let (editor, mut bar) = (
        AclEditor::new(&policy.store.store()),
        progress::bar(foreground),
    );
    let failures = edits
        .iter()
        .filter_map(|edit| editor.apply(slice::from_ref(edit), &mut bar).err());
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
