//! The Connector: what happens to a member's message, whichever channel brought it.

pub mod agents;
mod callers;
mod commands;
mod community_facts;
mod compactor;
pub mod data;
mod door;
mod effects;
mod grounding;
pub mod groups;
mod guided;
mod intake;
pub mod limits;
mod linking;
pub mod live;
mod metering;
mod next_steps;
pub mod outside;
mod prompt;
mod requests;
mod screening;
mod sharing;
mod summarizer;
mod taps;
pub mod tools;
mod turn;
pub mod voice;

use std::sync::Arc;

use crate::community::MemberId;
use crate::community::announcements::Announcer;
use crate::config::{Config, Settings, WebUrl};
use crate::engine::{Engine, Fault};
use crate::jobs::{self, Handler, Next};
use crate::matching::search::Finder;
use crate::safety::Screener;
use crate::services::sidecars::Sidecars;
use crate::store::{Db, Store};

pub use callers::Caller;
pub use commands::{is_command, menu, parse_command};
pub use intake::{Inbound, Input, Prepared, accept, set_reachable};
pub use turn::{Played, play};

/// An unusable answer may be bad luck, but the same again is paid for again.
const UNUSABLE_ATTEMPTS: u32 = 3;

pub struct Connector {
    pub store: Store,
    pub config: Config,
    pub engine: Engine,
    pub finder: Arc<Finder>,
    pub screener: Screener,
    pub sidecars: Sidecars,
    /// Where harnessd reaches the tools.
    pub mcp_url: WebUrl,
    pub listeners: agents::listeners::Listeners,
    pub live: live::LiveTurns,
}

impl Connector {
    pub fn handlers(self: &Arc<Self>) -> Vec<Arc<dyn Handler>> {
        vec![
            Arc::new(requests::Requests(self.clone())),
            Arc::new(sharing::Sharing(self.clone())),
            Arc::new(agents::Admissions(self.clone())),
            Arc::new(agents::Deadlines),
            Arc::new(turn::Turns(self.clone())),
            Arc::new(summarizer::Summarizer(self.clone())),
            Arc::new(compactor::Compactor(self.clone())),
            Arc::new(groups::Groups(self.clone())),
            Arc::new(Announcer(self.store.clone())),
            Arc::new(data::erasure::Eraser(self.store.clone())),
            Arc::new(data::erasure::Rewriter(self.store.clone())),
            Arc::new(data::erasure::RemoteEraser(self.clone())),
            Arc::new(data::retention::Sweeper(self.config.clone())),
        ]
    }

    /// Where members' own MCP hosts reach the tools.
    fn public_mcp_url(&self, settings: &Settings) -> WebUrl {
        settings.mcp.public_url.as_ref().unwrap_or(&self.mcp_url).clone()
    }

    /// Work that no one is waiting for gets a small share of the model.
    fn background_concurrency(&self) -> usize {
        usize::from(self.config.get().model.concurrency.get()).div_ceil(8)
    }
}

/// Whether a member has written something that has yet to be answered.
pub fn is_answering(db: &Db, member: MemberId) -> anyhow::Result<bool> {
    jobs::is_busy(db, turn::KIND, &member.to_string())
}

/// What the queue should do with a job whose model call failed, after `unusable` such answers before.
fn after_fault(fault: &Fault, unusable: u32) -> Next {
    match fault {
        Fault::Local(error) => Next::after_error(error),
        Fault::OverLimit(_) => Next::WaitUntil(limits::next_reset()),
        Fault::Outage { retry_after, .. } => Next::Retry { reason: fault.to_string(), after: *retry_after },
        _ if fault.is_unusable_answer() && unusable + 1 < UNUSABLE_ATTEMPTS => Next::retry(fault.to_string()),
        _ => Next::Fail(fault.to_string()),
    }
}
