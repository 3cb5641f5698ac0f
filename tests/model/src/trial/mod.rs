//! Random trees and policies, and the properties that a sandbox must have on all of them.
//!
//! The same trials judge penfold's plans, applied in the model, and its executables under Wine.

mod judge;
mod scenario;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::{env, fmt, io};

use fastrand::Rng;

pub use judge::{Allowed, Breach, Confinement, Property};
pub use scenario::{PRIVATE, RunOptions};

use crate::{Descriptor, Volume};
use scenario::Projects;

const RUNS_IN_A_TRIAL: usize = 4;

/// What is on trial.
pub trait Sandbox {
    /// Whether it honours `--hide` and `--read`.
    fn hides(&self) -> bool;
    /// Does what it needs once on a machine.
    fn set_up(&mut self) {}
    /// Lends the drive.
    fn with_volume<T>(&mut self, task: impl FnOnce(&mut Volume) -> T) -> T;
    /// Does all that comes before a command starts. `None` if it refuses the options.
    fn confine(&mut self, options: &RunOptions) -> Option<Confinement>;
    /// Whether it sees to the private folders that a command leaves behind.
    fn settles(&self) -> bool {
        false
    }
    /// Does so, given what the latest command has made.
    fn settle(&mut self, _made: &[PathBuf]) {}
    /// Takes back every change to an ACL.
    fn undo(&mut self);
}

/// What a trial found.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The options of each run that was not refused, up to the first that broke a property.
    pub runs: Vec<RunOptions>,
    /// Where properties do not hold.
    pub breaches: Vec<Breach>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} breaches", self.breaches.len())?;
        (self.runs.iter()).try_for_each(|options| writeln!(f, "after {options:?}"))?;
        (self.breaches.iter().take(3)).try_for_each(|breach| writeln!(f, "{breach:?}"))
    }
}

/// The seeds to try: so many from zero, or the range `FIRST..END` in `PENFOLD_TRIAL_SEEDS`.
pub fn seeds(count: u64) -> Range<u64> {
    let asked = env::var("PENFOLD_TRIAL_SEEDS").ok().and_then(|range| {
        let (first, end) = range.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    });
    asked.unwrap_or(0..count)
}

/// Plants projects, and has several runs with different policies work in them.
///
/// Runs may overlap, so each token is judged again after every later run.
pub fn run(seed: u64, sandbox: &mut impl Sandbox) -> io::Result<Verdict> {
    let random = &mut Rng::with_seed(seed);
    let mut projects = sandbox.with_volume(|volume| Projects::plant(volume, random))?;
    let before = sandbox.with_volume(Volume::list);
    sandbox.set_up();
    let (mut verdict, mut earlier) = (Verdict::default(), Vec::<Confinement>::new());
    for _ in 0..RUNS_IN_A_TRIAL {
        let options = projects.options(random, sandbox.hides());
        let Some(latest) = sandbox.confine(&options) else {
            // What a refused run had already hidden stays hidden, so later ones cannot be judged.
            if options.hide.is_empty() {
                continue;
            }
            break;
        };
        verdict.runs.push(options);
        // In every other trial, the launchers are killed before they can.
        let is_settled = sandbox.settles() && seed.is_multiple_of(2);
        let made = sandbox.with_volume(|it| projects.work(it, random, &latest, is_settled))?;
        if is_settled {
            sandbox.settle(&made);
        }
        let now = sandbox.with_volume(Volume::list);
        verdict.breaches = latest.judge(&now, &earlier);
        verdict
            .breaches
            .extend(judge::user_keeps_control(&before, &now, &projects.made));
        verdict
            .breaches
            .extend(earlier.iter().flat_map(|run| run.judge_again(&now)));
        if !verdict.breaches.is_empty() {
            return Ok(verdict);
        }
        earlier.push(latest);
    }
    sandbox.undo();
    verdict.breaches = judge::nothing_is_left(&before, &sandbox.with_volume(Volume::list));
    Ok(verdict)
}

/// Every object of a drive, with its descriptor.
pub type Listing = BTreeMap<PathBuf, Descriptor>;
