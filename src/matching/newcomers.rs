//! What follows a card's publication: a first match for its member, and news for those who wished for them.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::introductions::{self, Origin};
use super::search::Finder;
use super::{rounds, wishes};
use crate::community::{MemberId, cards, participation};
use crate::config::Config;
use crate::jobs::{Handler, Job, Next, Outcome, Policy};
use crate::store::{Store, Tx};

/// The best fits may be paused, blocked or known already.
const CANDIDATES: u32 = 10;

pub struct FollowUp {
    pub store: Store,
    pub config: Config,
    pub finder: Arc<Finder>,
}

#[async_trait]
impl Handler for FollowUp {
    fn policy(&self) -> Policy {
        Policy { kind: cards::PUBLISHED, concurrency: 4, attempts: 5, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (member, settings) = (job.key.parse()?, self.config.get());
        self.finder.learn(member).await?;
        let wants_one = settings.community.suggestions
            && !self.store.read(move |db| participation::get(db, member)).await?.was_suggested;
        let fits = if wants_one { self.finder.suggestions(member, CANDIDATES).await? } else { Vec::new() };
        let met = self.finder.wishes_met_by(member).await?;
        Ok(Next::Done.with(move |tx| {
            wishes::note_met(tx, member, &met)?;
            // One question at a time: after a suggestion, that about rounds waits for its answer.
            if suggest_first(tx, member, &fits)? { Ok(()) } else { rounds::ask_once(tx, &settings, member) }
        }))
    }
}

/// Returns whether there was anyone to suggest.
fn suggest_first(tx: &Tx<'_>, member: MemberId, fits: &[MemberId]) -> Result<bool> {
    for &other in fits {
        if introductions::may_suggest(tx, member, other)? {
            participation::update(tx, member, |theirs| theirs.was_suggested = true)?;
            return introductions::suggest(tx, member, other, Origin::Suggestion, None).map(|()| true);
        }
    }
    Ok(false)
}
