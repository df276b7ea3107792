//! What each outside part did the last time it was used. `/health` reports it.

use std::collections::BTreeMap;

use serde::Serialize;
use tokio::sync::watch;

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
pub struct Health(watch::Sender<BTreeMap<String, State>>);

impl Health {
    /// Records a part's state and says whether it changed, so that an outage is logged once.
    pub fn set(&self, part: &str, state: State) -> bool {
        self.0.send_if_modified(|parts| {
            let before = parts.get(part).copied();
            if before == Some(State::Down) && state == State::Ok {
                tracing::info!("{part} works again");
            }
            if before != Some(state) {
                parts.insert(part.into(), state);
            }
            before != Some(state)
        })
    }

    pub fn parts(&self) -> BTreeMap<String, State> {
        self.0.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<BTreeMap<String, State>> {
        self.0.subscribe()
    }
}
