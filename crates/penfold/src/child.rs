//! A running process tree.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::{fmt, thread};

use penfold_core::state::Lease;

use crate::lookout::Lookout;
use crate::{Error, Outcome, Plan, platform};

/// A running command and all its descendants. Dropping it ends them.
pub struct Child {
    /// The command's input, if it is piped.
    pub stdin: Option<PipeWriter>,
    /// The command's output, if it is piped.
    pub stdout: Option<PipeReader>,
    /// The command's error output, if it is piped.
    pub stderr: Option<PipeReader>,
    id: u32,
    state: State,
}

enum State {
    Running {
        // Declared first, so that the tree has ended before the lease does.
        native: Box<platform::Child>,
        lookout: Box<Lookout>,
        notice: Option<String>,
        _lease: Lease,
    },
    Finished(Box<Outcome>),
}

/// A finished run and what it printed.
#[derive(Clone, Debug)]
pub struct Output {
    /// How it ended.
    pub outcome: Outcome,
    /// Its output.
    pub stdout: Vec<u8>,
    /// Its error output.
    pub stderr: Vec<u8>,
}

impl Child {
    pub(crate) fn start(prelude: platform::Prelude, plan: Plan) -> Result<Self, Error> {
        let Plan {
            host,
            request,
            policy,
            native,
        } = plan;
        let lease = Lease::shared(&policy.store)?;
        penfold_core::write_redacted_copies(&policy)?;
        let unseeded = policy.seed_caches(&native.overlaid_caches()).err();
        let lookout = Box::new(Lookout::new(host, request, &policy));
        let native = Box::new(prelude.spawn(policy, native)?);
        Ok(Self {
            stdin: None,
            stdout: None,
            stderr: None,
            id: native.id(),
            state: State::Running {
                native,
                lookout,
                notice: unseeded.map(|error| error.to_string()),
                _lease: lease,
            },
        })
    }

    /// The id of the process at the top of the tree, which may be penfold's supervisor.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Ends the whole tree. [`wait`](Self::wait) then returns its outcome.
    pub fn kill(&mut self) -> Result<(), Error> {
        match &mut self.state {
            State::Running { native, .. } => Ok(native.kill()?),
            State::Finished(_) => Ok(()),
        }
    }

    /// The outcome, if the run has ended.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>, Error> {
        match &mut self.state {
            State::Running { native, .. } => Ok(native.try_wait()?.map(|ended| self.finish(ended))),
            State::Finished(outcome) => Ok(Some(Outcome::clone(outcome))),
        }
    }

    /// Closes the command's input and waits. When the command ends, so does all that it started.
    pub fn wait(&mut self) -> Result<Outcome, Error> {
        self.stdin = None;
        match &mut self.state {
            State::Running { native, .. } => {
                let ended = native.wait()?;
                Ok(self.finish(ended))
            }
            State::Finished(outcome) => Ok(Outcome::clone(outcome)),
        }
    }

    /// Closes the command's input, collects whichever outputs are piped, and waits.
    pub fn wait_with_output(mut self) -> Result<Output, Error> {
        self.stdin = None;
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let read_both = || -> io::Result<_> {
            let errors = thread::Builder::new().spawn(|| read_all(stderr))?;
            let output = read_all(stdout)?;
            Ok((output, errors.join().map_err(|_| io::ErrorKind::Other)??))
        };
        let (stdout, stderr) = read_both().map_err(Error::io("read the command's output"))?;
        Ok(Output {
            outcome: self.wait()?,
            stdout,
            stderr,
        })
    }

    fn finish(&mut self, mut outcome: Outcome) -> Outcome {
        if let State::Running {
            lookout, notice, ..
        } = &mut self.state
        {
            outcome.notices.extend(notice.take());
            outcome.appeared = lookout.appeared();
        }
        outcome.limit_denials();
        self.state = State::Finished(Box::new(outcome.clone()));
        outcome
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

fn read_all(pipe: Option<PipeReader>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
