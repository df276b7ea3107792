//! What each outside part did the last time it was used. `/health` reports it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

/// `/health` is public, so it carries states only. Reasons go to the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Off,
    /// Configured, but not yet used.
    Untried,
    Ok,
    Down,
}

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, State>>>);

impl Health {
    /// Records a part's state and says whether it changed, so that an outage is logged once.
    pub fn set(&self, part: &str, state: State) -> bool {
        let before = self.lock().insert(part.into(), state);
        if before == Some(State::Down) && state == State::Ok {
            tracing::info!("{part} works again");
        }
        before != Some(state)
    }

    pub fn parts(&self) -> BTreeMap<String, State> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, State>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
