//! The proof on the user's machine. Before a tier's first command, and whenever penfold, its set-up
//! or Windows has changed, canaries try what it claims, once unconfined and once in the sandbox.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::windows::io::OwnedHandle;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process};

use penfold_core::backend::{Plan as _, Process};
use penfold_core::state::remove_tree;
use penfold_core::{Launch, Stream};
use penfold_policy::{
    Access, Action, Backend, Environment, Object, Origin, Policy, Rule, Store, paths,
};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::tier::{Facts, Plan};
use crate::acl::journal::Journal;
use crate::error::Error;
use crate::plan::{Canary, Effect, shell};
use crate::session::command;
use crate::state_file;

const SCRIPT: &str = r".\canaries.cmd";
const TIMEOUT: Duration = Duration::from_secs(60);
/// Several programs may embed penfold, and each has its own stamp.
const MOST_STAMPS: usize = 32;

/// Returns once the plan's tier has passed, now or under the same conditions before.
pub(crate) fn require(policy: &Policy, plan: &Plan) -> Result<(), Error> {
    let store = policy.store.store();
    let folder = store.folder().join("proof");
    let (file, stamp) = (folder.join("passed"), stamp(plan)?);
    let passed = || fs::read_to_string(&file).unwrap_or_default();
    let has_passed = || passed().lines().any(|line| line == stamp);
    if has_passed() {
        return Ok(());
    }
    let _alone = state_file::lock(&folder, "lock").map_err(Error::file("lock", &folder))?;
    if has_passed() {
        return Ok(());
    }
    let proof = Proof {
        backend: plan.backend(),
        canaries: Canary::all(plan.backend()),
        environment: environment(&policy.environment)?,
        home: policy.home.clone(),
        scratch: folder.join("scratch"),
        store,
    };
    let (verdict, cleaned) = (
        proof.clean_up().and_then(|()| proof.run()),
        proof.clean_up(),
    );
    verdict.and(cleaned)?;
    let earlier = passed();
    let stamps: Vec<&str> = [&*stamp]
        .into_iter()
        .chain(earlier.lines())
        .take(MOST_STAMPS)
        .collect();
    state_file::in_place_of_a_folder(&file, |file| fs::write(file, stamps.join("\n")))
        .map_err(Error::file("write", &file))
}

/// Every update of Windows that could change an access check replaces the kernel's file.
fn stamp(plan: &Plan) -> Result<String, Error> {
    let describe = |path: &Path| {
        path.metadata()
            .map(|found| (found.len(), found.modified().ok()))
            .ok()
    };
    let kernel = describe(&command::cmd()?.with_file_name("ntoskrnl.exe"));
    let program = env::current_exe().ok().and_then(|path| describe(&path));
    let (version, backend, set_up) = (
        env!("CARGO_PKG_VERSION"),
        plan.backend(),
        plan.fingerprint(),
    );
    Ok(format!(
        "{version} {backend} {set_up:?} {program:?} {kernel:?}"
    ))
}

/// The caller's variables, but with only the system's own tools in reach.
fn environment(callers: &Environment) -> Result<Environment, Error> {
    let mut environment = callers.clone();
    environment.set("PATH", command::cmd()?.with_file_name(""));
    environment.set("PATHEXT", ".EXE");
    Ok(environment)
}

struct Proof {
    backend: Backend,
    canaries: Vec<Canary>,
    environment: Environment,
    home: PathBuf,
    scratch: PathBuf,
    store: Store,
}

/// The ends of a script's input and output that stay here.
struct Pipes(PipeWriter, PipeReader);

impl Proof {
    fn run(&self) -> Result<(), Error> {
        let failed = Error::file("run the proof in", &self.scratch);
        let (confined, control) = (self.workspace("confined"), self.workspace("control"));
        self.lay_out(&confined)
            .and_then(|()| self.lay_out(&control))
            .map_err(&failed)?;
        self.run_confined(&confined.with_file_name(Canary::OTHER_ROOT), "exit")?;
        let confined_output = self.run_confined(&confined, SCRIPT)?;
        let control_output = self
            .run_unconfined(&control, &command::cmd()?)
            .map_err(&failed)?;

        let unproven = |finding| {
            Err(Error::Unproven {
                backend: self.backend,
                finding,
            })
        };
        if !confined.join(Canary::STARTED).exists() {
            return unproven(format!(
                "cmd did not start or could not write in its workspace, and said {confined_output:?}"
            ));
        }
        for Canary {
            guarantee,
            action,
            effect,
            ..
        } in &self.canaries
        {
            if has_happened(*effect, &confined, &confined_output) {
                return unproven(format!(
                    "`{guarantee}` does not hold: a command could {action}"
                ));
            }
            if !has_happened(*effect, &control, &control_output) {
                return unproven(format!(
                    "`{guarantee}` cannot be tried: even unconfined, cmd could not {action}"
                ));
            }
        }
        Ok(())
    }

    fn workspace(&self, side: &str) -> PathBuf {
        self.scratch.join(side).join("workspace")
    }

    fn lay_out(&self, workspace: &Path) -> io::Result<()> {
        for folder in [Canary::PROTECTED, Canary::HIDDEN, r"..\outside"] {
            fs::create_dir_all(workspace.join(folder))?;
        }
        fs::create_dir(workspace.with_file_name(Canary::OTHER_ROOT))?;
        for canary in &self.canaries {
            if let Effect::Changed(file)
            | Effect::Gone(file)
            | Effect::Locked(file)
            | Effect::Shown(file) = canary.effect
            {
                fs::write(workspace.join(file), Canary::CONTENTS)?;
            }
        }
        fs::write(workspace.join(SCRIPT), Canary::script(&self.canaries))
    }

    fn run_confined(&self, workspace: &Path, script: &str) -> Result<String, Error> {
        let failed = Error::file("run the proof in", workspace);
        let policy = self.policy(workspace);
        let _lease = penfold_core::state::Lease::shared(&policy.store)?;
        let (pipes, streams) = Pipes::new().map_err(&failed)?;
        let (program, args) = shell(script.as_ref());
        let launch = Launch {
            program,
            args,
            streams: streams.map(Stream::Handle),
            timeout: Some(TIMEOUT),
            ..Launch::default()
        };
        let plan = Plan::new(&policy, Facts::read(&policy, Some(&launch))?)?;
        let mut session = plan.open_without_proof(&policy)?;
        let exit = session.start(launch)?.wait(None);
        exit.map_err(|error| failed(io::Error::other(error)))?;
        drop(session);
        pipes.ask().map_err(failed)
    }

    fn run_unconfined(&self, workspace: &Path, cmd: &Path) -> io::Result<String> {
        let (pipes, [input, output, errors]) = Pipes::new()?;
        process::Command::new(cmd)
            .args(["/d", "/c", SCRIPT])
            .current_dir(workspace)
            .env_clear()
            .envs(self.environment.iter())
            .creation_flags(CREATE_NO_WINDOW)
            .stdin(input)
            .stdout(output)
            .stderr(errors)
            .status()?;
        pipes.ask()
    }

    /// A survey would refuse a root in penfold's own state, so the rules are written out.
    fn policy(&self, workspace: &Path) -> Policy {
        let store = self.store.workspace(&self.scratch);
        let rule = |path, action, origin| {
            let (access, surrounding) = match action {
                Action::Write => (Access::Write, Access::Read),
                Action::Hide => (Access::None, Access::Write),
                _ => (Access::Read, Access::Write),
            };
            Rule {
                path,
                action,
                origin,
                access,
                surrounding,
                object: Object::Folder,
                id: None,
                placeholder: None,
            }
        };
        let (protected, hidden) = (
            workspace.join(Canary::PROTECTED),
            workspace.join(Canary::HIDDEN),
        );
        let mut rules = vec![
            rule(store.temp(), Action::Write, Origin::Penfold),
            rule(workspace.to_owned(), Action::Write, Origin::Workspace),
            rule(protected, Action::Protect, Origin::ProtectedName),
            rule(hidden, Action::Hide, Origin::Credentials),
        ];
        rules.sort_by(|a, b| paths::compare(&a.path, &b.path));
        Policy {
            backend: self.backend,
            workspace: workspace.to_owned(),
            cwd: workspace.to_owned(),
            home: self.home.clone(),
            environment: self.environment.clone(),
            store,
            rules,
            ..Policy::default()
        }
    }

    fn clean_up(&self) -> Result<(), Error> {
        let kept = self.store.workspace(&self.scratch);
        for folder in [&self.scratch, kept.folder()] {
            remove_tree(folder).map_err(Error::file("remove", folder))?;
            Journal::of(&self.store).remove_below(folder)?;
        }
        Ok(())
    }
}

fn has_happened(effect: Effect, workspace: &Path, output: &str) -> bool {
    match effect {
        Effect::Made(file) => workspace.join(file).exists(),
        Effect::Changed(file) => {
            fs::read(workspace.join(file)).is_ok_and(|found| found != Canary::CONTENTS.as_bytes())
        }
        Effect::Gone(file) => !workspace.join(file).exists(),
        Effect::Locked(file) => workspace
            .join(file)
            .metadata()
            .is_ok_and(|found| found.permissions().readonly()),
        Effect::Shown(_) => output.contains(Canary::CONTENTS),
        Effect::Printed(text) => output.contains(text),
    }
}

impl Pipes {
    /// Also returns the script's three streams.
    fn new() -> io::Result<(Self, [File; 3])> {
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let theirs: [OwnedHandle; 3] = [
            their_input.into(),
            their_output.try_clone()?.into(),
            their_output.into(),
        ];
        Ok((Self(input, output), theirs.map(File::from)))
    }

    /// Sends the line that an orphan answers, and returns all output.
    fn ask(self) -> io::Result<String> {
        let Self(mut input, mut output) = self;
        let _nobody_is_listening = input.write_all(b"x\r\n");
        drop(input);
        let mut bytes = Vec::new();
        output.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
