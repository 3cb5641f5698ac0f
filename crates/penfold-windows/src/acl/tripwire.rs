//! Ending a session's commands when a protected name appears that nothing could guard.

use std::sync::{Mutex, MutexGuard, PoisonError};

type Action = Box<dyn FnOnce() + Send>;

/// Runs its actions once it is tripped, also those that are added afterwards.
pub(crate) struct Tripwire {
    /// `None` once it is tripped.
    actions: Mutex<Option<Vec<Action>>>,
}

impl Tripwire {
    pub fn new() -> Self {
        Self {
            actions: Mutex::new(Some(Vec::new())),
        }
    }

    pub fn on_trip(&self, action: impl FnOnce() + Send + 'static) {
        match &mut *self.actions() {
            Some(actions) => actions.push(Box::new(action)),
            None => action(),
        }
    }

    /// Returns false if it was tripped before.
    pub(super) fn trip(&self) -> bool {
        let actions = self.actions().take();
        actions
            .map(|all| all.into_iter().for_each(|action| action()))
            .is_some()
    }

    fn actions(&self) -> MutexGuard<'_, Option<Vec<Action>>> {
        self.actions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
