//! What an open chat page is sent: its transcript's lines as they come, change and go, and the reply that is being written.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Extension;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::browser::{Browsers, PLATFORM};
use super::markdown;
use super::visitor::Chatter;
use crate::auth::keys::{self, Purpose};
use crate::connector;
use crate::delivery::accounts;
use crate::delivery::transcript::{self, Content, Line};
use crate::ids::LineId;
use crate::store::{Db, Watch};
use crate::web::error::Answer;
use crate::web::{State, Web};

/// The most lines that are read at once.
const PAGE: usize = 100;
const DRAFT_GAP: Duration = Duration::from_millis(100);
/// A turn can end with nothing to say, which wakes no one.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

struct Feed {
    web: Arc<Web>,
    chatter: Chatter,
    watch: Watch,
    notices: broadcast::Receiver<(String, String)>,
    /// The version of each line that the page has been sent. `None` before the first look.
    shown: Option<BTreeMap<LineId, u32>>,
    /// `None` while nothing is being written.
    draft: Option<String>,
    address: Option<String>,
    is_behind: bool,
    is_answering: bool,
    waiting: VecDeque<Event>,
}

/// What one look at the store found.
struct Look {
    is_signed_in: bool,
    address: Option<String>,
    is_answering: bool,
    all: BTreeMap<LineId, u32>,
    /// Some of those that the page lacks, or has an older version of.
    changed: Vec<Line>,
}

/// Each connection starts afresh, so a page that was away during an erasure or a restore is put right.
pub async fn stream(web: State, browsers: Extension<Arc<Browsers>>, chatter: Chatter) -> Answer {
    let feed = Feed {
        watch: web.store.watch(chatter.member),
        notices: browsers.notices.subscribe(),
        web: web.0.clone(),
        chatter,
        shown: None,
        draft: None,
        address: None,
        is_behind: true,
        is_answering: false,
        waiting: VecDeque::new(),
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
            } else {
                tokio::select! {
                    () = self.watch.changed() => self.is_behind = true,
                    Ok((address, notice)) = self.notices.recv() => if self.address == Some(address) {
                        self.waiting.push_back(Event::default().event("notice").data(json!(notice).to_string()));
                    },
                    () = tokio::time::sleep(DRAFT_GAP), if self.is_answering => {
                        waited += DRAFT_GAP;
                        self.is_behind = waited >= LOOK_AGAIN;
                    }
                }
            }
            self.note_draft();
        }
    }

    async fn read(&mut self) -> Result<bool> {
        let (member, key, shown) =
            (self.chatter.member, self.chatter.key.clone(), self.shown.clone().unwrap_or_default());
        let look = move |db: &Db| {
            let all = BTreeMap::from_iter(transcript::versions(db, member)?);
            let changed = all.iter().filter(|(id, version)| shown.get(id) != Some(version)).take(PAGE);
            Ok(Look {
                is_signed_in: keys::holder(db, Purpose::Session, &key)?.is_some(),
                address: accounts::on(db, member, &PLATFORM)?.map(|account| account.address),
                is_answering: connector::is_answering(db, member)?,
                changed: changed
                    .filter_map(|(id, _)| transcript::get(db, member, *id).transpose())
                    .collect::<Result<_>>()?,
                all,
            })
        };
        let Look { is_signed_in, address, is_answering, all, changed } = self.web.store.read(look).await?;
        (self.address, self.is_behind, self.is_answering) = (address, changed.len() == PAGE, is_answering);
        if self.shown.as_ref().is_none_or(|shown| shown.keys().any(|id| !all.contains_key(id))) {
            let kept = json!(Vec::from_iter(all.keys())).to_string();
            self.waiting.push_back(Event::default().retry(Duration::from_secs(1)).event("keep").data(kept));
        }
        let shown = self.shown.get_or_insert_default();
        shown.retain(|id, _| all.contains_key(id));
        for line in changed {
            shown.insert(line.id, all[&line.id]);
            let data = json!({ "id": line.id, "at": line.at, "line": describe(line)? });
            self.waiting.push_back(Event::default().event("line").data(data.to_string()));
        }
        Ok(is_signed_in)
    }

    fn note_draft(&mut self) {
        let live = self.is_answering.then(|| self.web.live.of(self.chatter.member));
        // Between a turn's end and its reply's arrival, what has been written stays.
        let draft =
            live.map(|live| live.map_or_else(|| self.draft.clone().unwrap_or_default(), |turn| turn.draft()));
        if draft != self.draft {
            self.waiting.push_back(
                Event::default().event("draft").data(json!(draft.as_deref().map(markdown::html)).to_string()),
            );
            self.draft = draft;
        }
    }
}

fn describe(Line { id, at, content, language }: Line) -> Result<Value> {
    let Content::Connector(message) = content else { return Ok(json!(content)) };
    Ok(json!({
        "kind": "connector",
        "html": markdown::html(&message.render(language.as_deref())?),
        "choices": message.buttons(language.as_deref())?,
        "reply_to": message.reply_target.as_ref().map(|_| (id, at)),
        "has_export": message.export.is_some(),
    }))
}
