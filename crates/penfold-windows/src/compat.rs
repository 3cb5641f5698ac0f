//! The functions that the library calls until it uses the backend traits.
#![allow(missing_docs, missing_debug_implementations)]

use std::path::Path;
use std::time::Duration;

pub use penfold_core::backend::BackendError as Error;
use penfold_core::backend::{
    Backend as _, Maintenance, Plan as _, Process, Result, Session, Signal,
};
use penfold_core::{Launch, Outcome, SetupOptions, StatusItem};
use penfold_policy::{Backend, Guarantees, Host, Policy, Question, Verdict};

use crate::Windows;
pub use crate::plan::shell;

#[derive(Debug, serde::Serialize)]
pub struct Plan(crate::backend::Plan);
impl Plan {
    pub fn new(policy: &Policy) -> Result<Self> {
        Windows::plan(policy, Windows::inspect(policy, None)?).map(Self)
    }
    pub fn backend(&self) -> Backend {
        self.0.backend()
    }
    pub fn guarantees(&self) -> &Guarantees {
        self.0.guarantees()
    }
    pub fn steps(&self) -> Vec<String> {
        self.0.steps()
    }
    pub fn notices(&self) -> &[String] {
        self.0.notices()
    }
    pub fn overlaid_caches(&self) -> Vec<&Path> {
        Vec::new()
    }
    pub fn why(&self, policy: &Policy, question: &Question) -> Result<Verdict> {
        self.0.why(policy, question)
    }
}
pub struct Child(
    Box<dyn Process>,
    Option<Box<dyn Session>>,
    Backend,
    Guarantees,
);
impl Child {
    pub fn id(&self) -> u32 {
        self.0.id()
    }
    pub fn kill(&mut self) -> Result<()> {
        self.0.signal(Signal::Kill)
    }
    pub fn try_wait(&mut self) -> Result<Option<Outcome>> {
        self.0
            .wait(Some(Duration::ZERO))?
            .map(|_| self.wait())
            .transpose()
    }
    pub fn wait(&mut self) -> Result<Outcome> {
        let exit = self.0.wait(None)?.unwrap_or(penfold_core::Exit::TimedOut);
        let found = self.1.take().map(Session::close).unwrap_or_default();
        Ok(Outcome {
            exit,
            backend: self.2,
            guarantees: found.guarantees.unwrap_or(self.3.clone()),
            denials: found.denials,
            unobserved: found.unobserved,
            appeared: Vec::new(),
            notices: found.notices,
        })
    }
}
pub fn prepare_for(_: Option<Backend>) {}
pub fn spawn(policy: Policy, _: Plan, launch: Launch) -> Result<Child> {
    let plan = Windows::plan(&policy, Windows::inspect(&policy, Some(&launch))?)?;
    let (backend, guarantees) = (plan.backend(), plan.guarantees().clone());
    let mut session = Windows::open(&policy, plan)?;
    Ok(Child(
        session.spawn(launch)?,
        Some(session),
        backend,
        guarantees,
    ))
}
pub fn setup(
    host: &Host,
    options: &SetupOptions,
    announce: &mut dyn FnMut(&str),
) -> Result<Vec<StatusItem>> {
    Windows::maintain(host, Maintenance::Setup(options, announce))
}
pub fn status(host: &Host) -> Result<Vec<StatusItem>> {
    Windows::maintain(host, Maintenance::Status)
}
pub fn repair(host: &Host) -> Result<Vec<StatusItem>> {
    Windows::maintain(host, Maintenance::Repair)
}
pub fn forget(host: &Host, workspace: &Path) -> Result<Vec<StatusItem>> {
    Windows::maintain(host, Maintenance::Forget(workspace))
}
pub fn uninstall(host: &Host) -> Result<Vec<StatusItem>> {
    Windows::maintain(host, Maintenance::Uninstall)
}
