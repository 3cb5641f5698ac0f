//! What the user is told after a command.

use std::path::{Path, PathBuf};

use penfold_policy::{Denial, Operation};

const MOST_NAMED: usize = 20;

/// What the steps after a command have found and done.
#[derive(Debug, Default)]
pub struct Conclusion {
    /// What the user should know, one line each.
    pub notices: Vec<String>,
    /// Whether something that the command was told had worked is undone, so that the run must fail.
    pub is_failure: bool,
    /// The protected paths in which the command's writes went through, and have all landed.
    pub(super) landed: Vec<PathBuf>,
}

impl Conclusion {
    /// Whether a write that the policy denies has taken effect after all.
    pub fn has_landed(&self, denial: &Denial) -> bool {
        let holds_it = |path: &PathBuf| Path::new(&denial.target).starts_with(path);
        denial.operation == Operation::Write && self.landed.iter().any(holds_it)
    }

    pub(super) fn fail(&mut self, notice: String) {
        self.notices.push(notice);
        self.is_failure = true;
    }
}

/// Names some paths on one line, whatever characters a command has put in them.
pub fn list<'a>(places: impl ExactSizeIterator<Item = &'a PathBuf>) -> String {
    let more = places.len().saturating_sub(MOST_NAMED);
    let shown = |place: &PathBuf| place.to_string_lossy().replace(char::is_control, "?");
    let mut names: Vec<String> = places.take(MOST_NAMED).map(shown).collect();
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}
