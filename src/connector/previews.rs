//! Shows that a turn is under way: typing at first, then the reply as a draft. Failures are harmless.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinSet;

use super::live::{LiveTurns, Screen};
use crate::delivery::{Channels, Chat, Connection, Platform, SendError, format};
use crate::jobs::JobId;

const TICK: Duration = Duration::from_millis(150);
/// A draft comes no sooner than this, and no more often.
const DRAFT_GAP: Duration = Duration::from_secs(1);
/// Typing shows for five seconds.
const REFRESH: Duration = Duration::from_secs(4);
/// Each takes a connection. Other turns wait for a later tick.
const MAX_CALLS: usize = 32;

/// Shows the turns of one platform's chats. It never ends.
pub async fn run(platform: Platform, channels: Channels, turns: LiveTurns) {
    let mut calls = JoinSet::new();
    loop {
        turns.wait_for_any().await;
        tokio::time::sleep(TICK).await;
        while calls.try_join_next().is_some() {}
        let Some(connection) = channels.get(&platform).filter(|connection| connection.capabilities.typing)
        else {
            continue;
        };
        for (id, turn) in turns.all() {
            if calls.len() >= MAX_CALLS {
                break;
            }
            let Some(chat) = turn.route.chat.as_ref().filter(|chat| chat.platform == platform) else {
                continue;
            };
            let age = turn.began.elapsed();
            let Ok(screen) = turn.screen.clone().try_lock_owned() else { continue };
            let idle = screen.shown_at.map_or(Duration::MAX, |at| at.elapsed());
            if screen.is_closed || age < TICK || idle < DRAFT_GAP {
                continue;
            }
            let has_drafts = connection.capabilities.drafts && !screen.refuses_drafts;
            let draft = if has_drafts && age >= DRAFT_GAP { turn.draft() } else { String::new() };
            if idle >= REFRESH || (!draft.is_empty() && draft != screen.draft) {
                calls.spawn(show(connection.clone(), id, chat.clone(), screen, draft));
            }
        }
    }
}

async fn show(
    connection: Arc<Connection>,
    id: JobId,
    chat: Chat,
    mut screen: OwnedMutexGuard<Screen>,
    draft: String,
) {
    // A draft is one message, so a long reply shows the part that is being written.
    let piece = format::pieces(&draft, connection.capabilities.max_length).pop();
    match connection.pacer.preview(&chat, connection.channel.show_progress(&chat, id, piece.as_ref())).await {
        Err(SendError::Wait(_)) => return,
        Err(SendError::Malformed(_) | SendError::Refused(_)) if piece.is_some() => {
            screen.refuses_drafts = true
        }
        _ => {}
    }
    screen.draft = draft;
    screen.shown_at = Some(Instant::now());
}
