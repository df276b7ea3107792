//! What an open chat page is sent: its transcript's lines, and the reply that is being written.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::StreamExt;
use serde_json::json;

use super::{Chatter, markdown};
use crate::clock::{self, Millis};
use crate::community::keys::{self, Purpose};
use crate::community::members;
use crate::community::outbox::Channel;
use crate::community::transcript::{self, Line};
use crate::connector;
use crate::store::Watch;
use crate::web::fault::Answer;
use crate::web::{State, Web, guard};

const PAGE: u32 = 100;
const DRAFT_GAP: Duration = Duration::from_millis(100);
/// A turn can end with nothing to say, which wakes no one.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

struct Feed {
    web: Arc<Web>,
    chatter: Chatter,
    watch: Watch,
    opened_at: Millis,
    after: i64,
    /// `None` while nothing is being written.
    draft: Option<String>,
    address: Option<String>,
    is_behind: bool,
    is_answering: bool,
    waiting: VecDeque<Event>,
}

pub async fn stream(web: State, chatter: Chatter, headers: HeaderMap) -> Answer {
    let last = guard::text(&headers, "last-event-id")
        .and_then(|id| id.split_once(':'))
        .and_then(|(id, at)| id.parse().ok().zip(at.parse().ok()));
    let (member, (id, at)) = (chatter.member, last.unwrap_or_default());
    let after = if web.store.read(move |db| transcript::has(db, member, id, at)).await? { id } else { 0 };
    let feed = Feed {
        watch: web.store.watch(chatter.member),
        web: web.0.clone(),
        chatter,
        opened_at: clock::now(),
        after,
        draft: None,
        address: None,
        is_behind: true,
        is_answering: false,
        waiting: VecDeque::from([Event::default()
            .retry(Duration::from_secs(1))
            .event("from")
            .data(after.to_string())]),
    };
    let events = futures_util::stream::try_unfold(feed, async |mut feed| {
        anyhow::Ok(feed.next().await?.map(|event| (event, feed)))
    });
    let events =
        Sse::new(events.take_until(web.stop.clone().cancelled_owned())).keep_alive(KeepAlive::default());
    // Or nginx would hold the stream back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

impl Feed {
    /// `None` once the session has ended.
    async fn next(&mut self) -> Result<Option<Event>> {
        let mut waited = Duration::ZERO;
        loop {
            if let Some(event) = self.waiting.pop_front() {
                return Ok(Some(event));
            }
            if self.is_behind {
                if !self.read().await? {
                    return Ok(None);
                }
                waited = Duration::ZERO;
            } else if self.is_answering {
                waited += DRAFT_GAP;
                self.is_behind = tokio::time::timeout(DRAFT_GAP, self.watch.changed()).await.is_ok()
                    || waited >= LOOK_AGAIN;
            } else {
                self.watch.changed().await;
                self.is_behind = true;
            }
            self.note_draft();
        }
    }

    async fn read(&mut self) -> Result<bool> {
        let (member, key, after) = (self.chatter.member, self.chatter.key.clone(), self.after);
        let look = move |db: &_| {
            let account = members::account(db, member, Channel::Web)?;
            Ok((
                keys::holder(db, Purpose::Session, &key)?,
                account,
                transcript::after(db, member, after, PAGE)?,
                connector::is_answering(db, member)?,
            ))
        };
        let (holder, account, lines, is_answering) = self.web.store.read(look).await?;
        (self.address, self.is_behind, self.is_answering) =
            (account.map(|account| account.address), lines.len() == PAGE as usize, is_answering);
        for (id, at, line) in lines {
            self.after = id;
            let data = match line {
                Line::Connector { markdown, choices, takes_reply, has_export } => {
                    json!({ "kind": "connector", "html": markdown::html(&markdown), "choices": choices, "takes_reply": takes_reply, "has_export": has_export })
                }
                // An old toast is not worth showing again.
                Line::Remark { tapped, is_settled, .. } if at < self.opened_at => {
                    json!(Line::Remark { text: None, tapped, is_settled })
                }
                line => json!(line),
            };
            self.waiting.push_back(
                Event::default()
                    .event("line")
                    .id(format!("{id}:{at}"))
                    .data(json!({ "id": id, "at": at, "line": data }).to_string()),
            );
        }
        Ok(holder.is_some())
    }

    fn note_draft(&mut self) {
        let live = self
            .address
            .as_ref()
            .filter(|_| self.is_answering)
            .and_then(|address| self.web.connector.live.at(address));
        // Between a turn's end and its reply's arrival, what has been written stays.
        let draft = self
            .is_answering
            .then(|| live.map_or_else(|| self.draft.clone().unwrap_or_default(), |turn| turn.draft()));
        if draft != self.draft {
            self.waiting.push_back(
                Event::default().event("draft").data(json!(draft.as_deref().map(markdown::html)).to_string()),
            );
            self.draft = draft;
        }
    }
}
