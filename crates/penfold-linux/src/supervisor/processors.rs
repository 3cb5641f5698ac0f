//! Using a second processor for the start.
//!
//! A scheduler that packs short tasks would run the launcher, the supervisor and the command's process
//! one after another. None of this decides what a run may do, so only giving the set back can fail.

use rustix::io::Result;
use rustix::process::Pid;
use rustix::thread::{self, CpuSet};

/// The processors that the caller may use.
#[derive(Clone, Copy)]
pub struct Processors(CpuSet);

impl Processors {
    /// `None` where there is nothing to choose from.
    pub fn of_this_thread() -> Option<Self> {
        let allowed = thread::sched_getaffinity(None).ok()?;
        (allowed.count() > 1).then_some(Self(allowed))
    }

    /// Keeps a process, and its next children, off the processor that this thread is on.
    pub fn send_elsewhere(&self, process: Pid) {
        let mut others = self.0;
        others.unset(thread::sched_getcpu());
        let _it_stays_here = thread::sched_setaffinity(Some(process), &others);
    }

    /// Hands this thread's processor to a process, before waiting for it.
    pub fn hand_over(process: Pid) {
        let mut here = CpuSet::new();
        here.set(thread::sched_getcpu());
        let _it_stays_there = thread::sched_setaffinity(Some(process), &here);
    }

    /// Gives this process the caller's whole set again.
    pub fn restore(&self) -> Result<()> {
        thread::sched_setaffinity(None, &self.0)
    }
}
