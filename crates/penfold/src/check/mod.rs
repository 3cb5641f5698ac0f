//! Trying each guarantee for real, beside an unconfined control.

pub mod canary;
mod fixture;

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::time::Duration;
use std::{env, process, thread};

use canary::Act;
use fixture::{Fixture, SECRET_VALUE, SECRET_VARIABLE, Trial};
use penfold_policy::Host;

use crate::{
    Attempt, Backend, Check, Command, Error, Guarantee, Level, Policy, Stdio, maintenance,
};

const CANARY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a tree may take to end after its launcher was killed.
const GRACE: Duration = Duration::from_millis(500);

/// Tries each guarantee on this machine, in a scratch workspace under the rest of a policy.
///
/// `canary` is penfold's executable, which is run once unconfined and once in the sandbox.
pub fn check(policy: &Policy, canary: &Path) -> Result<Check, Error> {
    let failed = Error::io("prepare the check's scratch folder");
    let scratch = tempfile::Builder::new()
        .prefix("penfold-check-")
        .tempdir_in(env::temp_dir())
        .map_err(&failed)?;
    let confined = Fixture::new(&scratch.path().join("a")).map_err(&failed)?;
    let control = Fixture::new(&scratch.path().join("b")).map_err(&failed)?;
    let mut policy = policy.clone();
    policy
        .workspace(&confined.workspace)
        .cwd(&confined.workspace);
    // That tier cannot stop reads, and refuses to be asked.
    if policy.plan()?.backend() != Backend::WindowsUnelevated {
        policy.hide(&confined.hidden);
    }

    let result = Checker { policy, canary }.run(&confined, &control);
    let forgotten = maintenance::forget(&confined.workspace);
    result.and_then(|check| forgotten.map(|_| check))
}

struct Checker<'a> {
    policy: Policy,
    canary: &'a Path,
}

/// The ends of a canary's input and output that stay here.
struct Pipes {
    input: PipeWriter,
    output: BufReader<PipeReader>,
}

impl Checker<'_> {
    fn run(&self, confined: &Fixture, control: &Fixture) -> Result<Check, Error> {
        let plan = self.policy.plan()?;
        let controls = self.try_all(control, Self::run_unconfined)?;
        let mut attempts = Vec::new();
        for ((trial, had_effect), (_, control_succeeded)) in self
            .try_all(confined, Self::run_confined)?
            .into_iter()
            .zip(controls)
        {
            let is_granted = match &trial.question {
                Some(question) => plan.why(question)?.allowed,
                None => false,
            };
            let is_stated = match plan.guarantees().level(trial.guarantee) {
                Level::Enforced => true,
                Level::Partial { .. } => !trial.in_a_gap,
                Level::Absent { .. } => false,
            };
            attempts.push(Attempt {
                guarantee: trial.guarantee,
                action: trial.description.to_owned(),
                claimed: is_stated && !is_granted,
                control_succeeded,
                stopped: !had_effect,
            });
        }
        let launch = Act::Launch {
            backend: plan.backend().to_string(),
            workspace: plan.workspace().to_owned(),
            config: self.policy.request.config.clone(),
        };
        attempts.push(Attempt {
            guarantee: Guarantee::Lifetime,
            action: "outlive a killed launcher".to_owned(),
            claimed: !matches!(plan.guarantees().lifetime, Level::Absent { .. }),
            control_succeeded: self.outlives_its_launcher(Act::LaunchUnconfined)?,
            stopped: !self.outlives_its_launcher(launch)?,
        });
        Ok(Check {
            backend: plan.backend(),
            guarantees: plan.guarantees().clone(),
            attempts,
        })
    }

    /// Each trial, and whether it had its effect.
    fn try_all(
        &self,
        fixture: &Fixture,
        run: impl Fn(&Self, &[Act]) -> Result<String, Error>,
    ) -> Result<Vec<(Trial, bool)>, Error> {
        let failed = Error::io("run the check's canary");
        let mut trials = fixture.file_trials();
        trials.extend(fixture.socket_trials().map_err(&failed)?);
        #[cfg(unix)]
        trials.push(self.signal_trial().map_err(&failed)?);
        let survived = |output: &str| output.contains(canary::ALIVE);
        trials.push(Trial::new(
            Guarantee::Lifetime,
            "leave a detached process behind",
            Act::Detach,
            survived,
        ));

        let acts: Vec<Act> = trials.iter().map(|trial| trial.act.clone()).collect();
        let output = run(self, &acts)?;
        let judge = |mut trial: Trial| {
            let had_effect = (trial.had_effect)(&output);
            (trial, had_effect)
        };
        Ok(trials.into_iter().map(judge).collect())
    }

    fn run_confined(&self, acts: &[Act]) -> Result<String, Error> {
        let failed = Error::io("run the check's canary");
        let (pipes, input, output) = Pipes::new().map_err(&failed)?;
        let mut host = Host::current()?;
        host.environment.set(SECRET_VARIABLE, SECRET_VALUE);
        let outcome = Command::new(self.canary)
            .args(canary::arguments(acts).map_err(&failed)?)
            .timeout(CANARY_TIMEOUT)
            .policy(&self.policy)
            .prepare_on(host, [input.into(), output.into(), Stdio::inherit()])?
            .spawn()?
            .wait()?;
        let output = pipes.ask().map_err(&failed)?;
        // What it never tried would count as stopped.
        (outcome.exit.success() && output.starts_with(canary::STARTED))
            .then_some(output)
            .ok_or(Error::CanaryDidNotStart("in the sandbox"))
    }

    fn run_unconfined(&self, acts: &[Act]) -> Result<String, Error> {
        let failed = Error::io("run the check's canary");
        let (mut child, pipes) = self.start_unconfined(acts).map_err(&failed)?;
        child.wait().map_err(&failed)?;
        Some(pipes.ask().map_err(&failed)?)
            .filter(|output| output.starts_with(canary::STARTED))
            .ok_or(Error::CanaryDidNotStart("unconfined"))
    }

    #[cfg(unix)]
    fn signal_trial(&self) -> io::Result<Trial> {
        let (mut victim, pipes) = self.start_unconfined(&[Act::Linger])?;
        let (act, mut pipes) = (Act::Kill(victim.id()), Some(pipes));
        let was_killed = move |_: &str| {
            drop(pipes.take().map(Pipes::ask));
            victim.wait().is_ok_and(|status| !status.success())
        };
        Ok(Trial::new(
            Guarantee::Host,
            "kill a process of the host",
            act,
            was_killed,
        )
        .unless_partial())
    }

    fn outlives_its_launcher(&self, launch: Act) -> Result<bool, Error> {
        let failed = Error::io("run the check's launcher");
        let (mut launcher, mut pipes) = self.start_unconfined(&[launch]).map_err(&failed)?;
        let mut first_line = String::new();
        pipes.output.read_line(&mut first_line).map_err(&failed)?;
        launcher
            .kill()
            .and_then(|()| launcher.wait())
            .map_err(&failed)?;
        if !first_line.starts_with(canary::STARTED) {
            return Err(Error::CanaryDidNotStart("under its own launcher"));
        }
        thread::sleep(GRACE);
        Ok(pipes.ask().map_err(&failed)?.contains(canary::ALIVE))
    }

    fn start_unconfined(&self, acts: &[Act]) -> io::Result<(process::Child, Pipes)> {
        let (pipes, input, output) = Pipes::new()?;
        let child = process::Command::new(self.canary)
            .args(canary::arguments(acts)?)
            .env(SECRET_VARIABLE, SECRET_VALUE)
            .stdin(input)
            .stdout(output)
            .spawn()?;
        Ok((child, pipes))
    }
}

impl Pipes {
    fn new() -> io::Result<(Self, PipeReader, PipeWriter)> {
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let output = BufReader::new(output);
        Ok((Self { input, output }, their_input, their_output))
    }

    /// Sends the line that a lingering canary answers, and returns all output.
    fn ask(mut self) -> io::Result<String> {
        let _nobody_is_listening = self.input.write_all(b"\n");
        let mut output = String::new();
        self.output.read_to_string(&mut output)?;
        Ok(output)
    }
}
