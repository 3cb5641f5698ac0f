//! The thread that answers the command's seccomp notifications.

use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use penfold_core::backend::Findings;
use penfold_policy::Policy;

use crate::explain::{self, Recorder};
use crate::git::GitCalls;
use crate::notify::{self, Handler};
use crate::seccomp::Notified;
use crate::{Error, Plan};

/// The calls that the handlers below want to see.
pub fn notified_calls(policy: &Policy, plan: &Plan, explains: bool) -> Vec<Notified> {
    match (explains, git_calls(policy, plan)) {
        // Git's are among these.
        (true, _) => explain::notified(),
        (false, git) => git.map(|git| git.notified()).unwrap_or_default(),
    }
}

fn git_calls<'a>(policy: &'a Policy, plan: &'a Plan) -> Option<GitCalls<'a>> {
    let view = plan.view().filter(|_| policy.git_write)?;
    Some(GitCalls::new(policy, &view.staged))
}

/// What the supervisor hands over as the command starts.
#[derive(Default)]
pub struct Handed {
    pub listener: Option<OwnedFd>,
    pub name_server: Option<OwnedFd>,
    /// The tracer's pidfd, and its file of calls that may wait.
    pub tracer: Option<(OwnedFd, OwnedFd)>,
}

pub struct Listener {
    thread: JoinHandle<Findings>,
    /// The thread ends when this closes, or is written to.
    stop: PipeWriter,
}

impl Listener {
    /// With no listener, starts nothing.
    pub fn start(
        planned: &Arc<(Policy, Plan)>,
        handed: Handed,
        explains: bool,
    ) -> Result<Option<Self>, Error> {
        let Some(listener) = handed.listener else {
            return Ok(None);
        };
        let failed = Error::system("start observing the command");
        let ((stopped, stop), planned) = (io::pipe().map_err(&failed)?, Arc::clone(planned));
        let work = move || {
            let (policy, plan) = &*planned;
            let mut handlers: Vec<Box<dyn Handler>> = Vec::new();
            if let Some(git) = git_calls(policy, plan) {
                handlers.push(Box::new(git));
            }
            if explains {
                let recorder = Recorder::new(policy, plan, handed.name_server, handed.tracer);
                handlers.push(Box::new(recorder));
            }
            notify::serve(listener.as_fd(), stopped.as_fd(), &mut handlers);
            let mut findings = Findings::default();
            handlers.into_iter().for_each(|it| it.finish(&mut findings));
            findings
        };
        let thread = thread::Builder::new().name("penfold-listener".to_owned());
        let thread = thread.spawn(work).map_err(&failed)?;
        Ok(Some(Self { thread, stop }))
    }

    /// The run's processes have ended, and its placeholders are gone.
    pub fn finish(mut self, findings: &mut Findings) {
        // A fork of this process may keep the pipe open. If writing fails, the thread has ended.
        let _ = self.stop.write(&[0]);
        let found = self.thread.join().unwrap_or_default();
        findings.denials.extend(found.denials);
        findings.notices.extend(found.notices);
        findings.staged = found.staged;
    }
}
