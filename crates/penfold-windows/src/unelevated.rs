//! Starting a command under `windows-unelevated`.

use std::fs;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::time::Duration;

use penfold_core::Launch;
use penfold_policy::{Backend, Environment, Guarantees, Policy};

use crate::child::{Supervision, Tree};
use crate::command::{self, Command};
use crate::console::Console;
use crate::elevated::OpenRun;
use crate::guard::Guards;
use crate::plan::{Dacl, Unelevated, environment_block};
use crate::sys::{Desktop, Job, Process, Spawn, Stdio, Token};
use crate::{Child, Error, proxy, state_file};

/// The exit code of a killed command, as with the standard library.
const KILLED: u32 = 1;

/// The order of the fields ends the processes before their console and their desktop.
struct LocalTree {
    process: Process,
    job: Job,
    console: Console,
    _desktop: Desktop,
    /// Its note among the runs of the other tier.
    open: Option<OpenRun>,
}

pub(crate) fn plan(policy: &Policy) -> Result<Unelevated, Error> {
    let identity = Token::current_to_read().and_then(|token| token.identity());
    Ok(Unelevated::new(
        policy,
        &identity.map_err(Error::system("read penfold's own token"))?,
    )?)
}

pub(crate) fn spawn(policy: &Policy, plan: Unelevated, launch: Launch) -> Result<Child, Error> {
    // The token comes first: where it cannot be had, nothing has been changed.
    let token = Token::current().and_then(|own| own.restricted(&plan.token));
    let token = token.map_err(Error::confinement("make a write-restricted token"))?;

    let mut environment = policy.environment.clone();
    plan.variables.apply(&mut environment);
    plan.denybin.as_deref().map(fill_denybin).transpose()?;
    let command = Command::new(&launch, &policy.cwd, &environment)?;
    let mut open = OpenRun::begin_in_the_other_tier(policy)?;
    let guards = Guards::raise(policy, &plan.edits, launch.foreground)?;
    if let Some(open) = &mut open {
        open.check_guards(policy, &plan.edits)?;
    }
    let gateway = plan
        .proxy
        .then(|| proxy::start(policy, &mut environment))
        .transpose()?;

    let timeout = launch.timeout;
    let mut tree = LocalTree::start(&plan, &token, &command, &environment, launch)?;
    tree.open = open;
    let supervision = Supervision {
        backend: Backend::WindowsUnelevated,
        unobserved: plan.unobserved(),
        guarantees: plan.guarantees,
        timeout,
        guards,
        gateway,
    };
    Child::supervise(tree, supervision)
}

fn fill_denybin(folder: &Path) -> Result<(), Error> {
    for name in Unelevated::DENIED_PROGRAMS {
        let (path, script) = (
            folder.join(format!("{name}.cmd")),
            Unelevated::DENIAL_SCRIPT,
        );
        if !state_file::read(&path).is_ok_and(|found| found == script.as_bytes()) {
            let write = || state_file::in_place_of_a_folder(&path, |path| fs::write(path, script));
            let written = fs::create_dir_all(folder).and_then(|()| write());
            written.map_err(Error::file("write", &path))?;
        }
    }
    Ok(())
}

impl LocalTree {
    fn start(
        plan: &Unelevated,
        token: &Token,
        command: &Command,
        environment: &Environment,
        launch: Launch,
    ) -> Result<Self, Error> {
        let desktop = Desktop::create(&Dacl::new(plan.token.default_dacl.clone()));
        let desktop = desktop.map_err(Error::system("make the command's desktop"))?;
        let job = Job::new(0).map_err(Error::system("make the command's job"))?;
        let mut handles = command::handles(launch.streams);
        let console = Console::choose(&mut handles, launch.foreground);
        let console = console.map_err(Error::system("give the command a console"))?;
        let process = Process::spawn(&Spawn {
            token,
            invocation: &command.invocation,
            environment: &environment_block(environment),
            cwd: &command.cwd,
            desktop: desktop.name(),
            job: &job,
            stdio: Stdio {
                handles: handles
                    .each_ref()
                    .map(|handle| handle.as_ref().map(AsHandle::as_handle)),
                pseudoconsole: console.pseudoconsole(),
            },
            flags: 0,
        });
        Ok(Self {
            process: process.map_err(command.failure())?,
            job,
            console,
            _desktop: desktop,
            open: None,
        })
    }
}

impl Tree for LocalTree {
    fn id(&self) -> u32 {
        self.process.id()
    }

    fn wait(&self, timeout: Option<Duration>) -> Result<Option<u32>, Error> {
        self.process
            .wait(timeout)
            .map_err(Error::system("wait for the command"))
    }

    fn kill(&self) -> Result<(), Error> {
        self.job
            .terminate(KILLED)
            .map_err(Error::system("end the command's processes"))?;
        self.console
            .take_back()
            .map_err(Error::system("discard the keys left in the console"))
    }

    fn correct(&self, guarantees: &mut Guarantees) {
        self.open.iter().for_each(|open| open.correct(guarantees));
    }

    fn notices(&self) -> Vec<String> {
        let notices = self.open.iter().flat_map(|open| open.notices.clone());
        notices.chain(self.console.notice()).collect()
    }
}
