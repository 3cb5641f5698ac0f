//! What the gateway saw during a run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use penfold_policy::Denial;

use crate::limits;

/// What the gateway refused, and what went wrong around it.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// One entry for each destination that was refused.
    pub denials: Vec<Denial>,
    /// Faults that the user can mend, one line each.
    pub notices: Vec<String>,
}

/// Collects findings from every connection, each once and up to a limit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recorder(Arc<Mutex<Findings>>);

impl Recorder {
    pub(crate) fn denial(&self, denial: &Denial) {
        // One too many shows that the limit was passed.
        add(&mut self.lock().denials, denial, Denial::LIMIT + 1);
    }

    pub(crate) fn notice(&self, notice: impl ToString) {
        let notice = notice.to_string();
        add(&mut self.lock().notices, &notice, limits::NOTICES);
    }

    pub(crate) fn take(&self) -> Findings {
        std::mem::take(&mut self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Findings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T, limit: usize) {
    if list.len() < limit && !list.contains(item) {
        list.push(item.clone());
    }
}
