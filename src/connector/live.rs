//! The turns being worked on right now, for channels to show as typing and drafts. None of it is stored.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::grounding::Evidence;
use crate::community::MemberId;
use crate::delivery::Route;
use crate::jobs::JobId;

#[derive(Clone, Default)]
pub struct LiveTurns(Arc<Shared>);

#[derive(Default)]
struct Shared {
    turns: Mutex<HashMap<JobId, Arc<LiveTurn>>>,
    began: Notify,
}

pub struct LiveTurn {
    pub member: MemberId,
    pub route: Route,
    pub began: Instant,
    /// A channel holds this while it shows a preview. So the reply never overtakes one,
    /// which would leave a stale draft on the screen.
    pub screen: Arc<tokio::sync::Mutex<Screen>>,
    draft: Mutex<String>,
    evidence: Mutex<Evidence>,
}

/// What the member has been shown of a turn.
#[derive(Default)]
pub struct Screen {
    pub is_closed: bool,
    pub refuses_drafts: bool,
    pub draft: String,
    pub shown_at: Option<Instant>,
}

/// Keeps a turn listed until it is dropped.
pub(super) struct Listing<'a> {
    turns: &'a LiveTurns,
    id: JobId,
    turn: Arc<LiveTurn>,
}

impl LiveTurns {
    /// Waits until there are some.
    pub async fn wait_for_any(&self) {
        let began = self.0.began.notified();
        if self.0.turns.lock().is_empty() {
            began.await;
        }
    }

    pub fn all(&self) -> Vec<(JobId, Arc<LiveTurn>)> {
        self.0.turns.lock().iter().map(|(id, turn)| (*id, turn.clone())).collect()
    }

    /// The turn that is being worked on for `member`.
    pub fn of(&self, member: MemberId) -> Option<Arc<LiveTurn>> {
        self.0.turns.lock().values().find(|turn| turn.member == member).cloned()
    }

    pub(super) fn begin(&self, id: JobId, member: MemberId, route: Route) -> Listing<'_> {
        let turn = Arc::new(LiveTurn {
            member,
            route,
            began: Instant::now(),
            screen: Arc::default(),
            draft: Mutex::default(),
            evidence: Mutex::default(),
        });
        self.0.turns.lock().insert(id, turn.clone());
        self.0.began.notify_waiters();
        Listing { turns: self, id, turn }
    }
}

impl LiveTurn {
    /// The reply so far, as Markdown, up to the first sentence that is unfinished or in doubt.
    pub fn draft(&self) -> String {
        self.evidence.lock().sound_start(&self.draft.lock()).into()
    }
}

impl Listing<'_> {
    pub fn show(&self, draft: &str) {
        draft.clone_into(&mut self.turn.draft.lock());
    }

    /// What the reply is checked against. Never hold it across an await.
    pub fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.turn.evidence.lock()
    }

    /// Waits out any preview that is being sent, and allows no more.
    pub async fn close(&self) {
        self.turn.screen.lock().await.is_closed = true;
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.turns.0.turns.lock().remove(&self.id);
    }
}
