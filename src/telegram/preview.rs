//! Shows that a turn is under way: typing at first, then the reply as a draft. Failures are harmless.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinSet;

use super::api::{Error, Purpose};
use super::delivery::chat_params;
use super::{Telegram, format};
use crate::community::outbox::Channel;
use crate::connector::live::{LiveTurn, LiveTurns, Screen};
use crate::jobs::JobId;

const TICK: Duration = Duration::from_millis(150);
/// A draft comes no sooner than this, and no more often.
const DRAFT_GAP: Duration = Duration::from_secs(1);
/// Typing shows for five seconds.
const REFRESH: Duration = Duration::from_secs(4);
/// Each takes a connection. Other turns wait for a later tick.
const MOST_CALLS: usize = 32;

pub(super) async fn run(telegram: Arc<Telegram>, turns: LiveTurns) {
    let drafts_are_on = telegram.config.get().telegram.drafts;
    let mut calls = JoinSet::new();
    loop {
        turns.wait_for_any().await;
        tokio::time::sleep(TICK).await;
        while calls.try_join_next().is_some() {}
        for (id, turn) in turns.all() {
            if calls.len() >= MOST_CALLS {
                break;
            }
            let age = turn.began.elapsed();
            let Ok(screen) = turn.screen.clone().try_lock_owned() else { continue };
            let idle = screen.shown_at.map_or(Duration::MAX, |at| at.elapsed());
            if turn.route.channel != Channel::Telegram || screen.is_closed || age < TICK || idle < DRAFT_GAP {
                continue;
            }
            let draft = if drafts_are_on && !screen.refuses_drafts && age >= DRAFT_GAP {
                turn.draft()
            } else {
                String::new()
            };
            if idle >= REFRESH || (!draft.is_empty() && draft != screen.draft) {
                calls.spawn(show(telegram.clone(), id, turn, screen, draft));
            }
        }
    }
}

async fn show(
    telegram: Arc<Telegram>,
    id: JobId,
    turn: Arc<LiveTurn>,
    mut screen: OwnedMutexGuard<Screen>,
    draft: String,
) {
    let mut params = chat_params(&turn.route);
    // A draft is one message, so a long reply shows the part that is being written.
    let piece = format::pieces(&draft).pop();
    let method = if let Some(piece) = &piece {
        piece.write_into(&mut params);
        params["draft_id"] = (id % i64::from(i32::MAX) + 1).into();
        "sendMessageDraft"
    } else {
        params["action"] = "typing".into();
        "sendChatAction"
    };
    match telegram.api.call(method, &params, Purpose::Preview(&turn.route.address)).await {
        Err(Error::Wait(_)) => return,
        Err(Error::Refused { .. }) if piece.is_some() => screen.refuses_drafts = true,
        _ => {}
    }
    screen.draft = draft;
    screen.shown_at = Some(Instant::now());
}
