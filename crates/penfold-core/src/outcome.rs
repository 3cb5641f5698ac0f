//! How a run ended.

use std::collections::BTreeMap;
use std::path::PathBuf;

use penfold_policy::{Backend, Denial, Guarantees, Operation};

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited. Windows uses all 32 bits.
    Code(u32),
    /// A signal ended it, on a system that has signals.
    Signal(u32),
    /// Its time ran out.
    TimedOut,
}

impl Exit {
    /// The status that `penfold run` exits with.
    pub fn code(self) -> u32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(number) => 128 + number,
            Self::TimedOut => 124,
        }
    }

    /// Whether the command exited with 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

/// A finished run.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How the command ended.
    pub exit: Exit,
    /// The backend that confined it.
    pub backend: Backend,
    /// What that backend enforced.
    pub guarantees: Guarantees,
    /// One entry for each operation and target that was seen to be denied.
    pub denials: Vec<Denial>,
    /// The kinds of denial that could have happened without being recorded.
    pub unobserved: Vec<Operation>,
    /// Protected names that had no placeholder and appeared during the run.
    pub appeared: Vec<PathBuf>,
    /// Things that went wrong around the command, one line each.
    pub notices: Vec<String>,
}

impl Outcome {
    /// Cuts the denials down to [`Denial::LIMIT`], and says so. The causes take turns, so that many
    /// denials of one kind never push out the one that made the command fail.
    #[doc(hidden)]
    pub fn limit_denials(&mut self) {
        if self.denials.len() <= Denial::LIMIT {
            return;
        }
        let mut counts = BTreeMap::new();
        let turn = |(index, denial): (usize, &Denial)| {
            let count: &mut usize = counts
                .entry((denial.operation, denial.reason.clone()))
                .or_default();
            *count += 1;
            (*count, index)
        };
        let turns: Vec<_> = self.denials.iter().enumerate().map(turn).collect();
        let first_left_out = *turns.clone().select_nth_unstable(Denial::LIMIT).1;
        let mut turns = turns.into_iter();
        self.denials
            .retain(|_| turns.next().is_some_and(|turn| turn < first_left_out));
        self.notices.push(format!(
            "more than {} denials; those of the commonest causes are not all listed",
            Denial::LIMIT
        ));
    }
}
