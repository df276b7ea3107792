//! An organiser's words to everyone. The job keeps its place, so a restart neither repeats nor skips anyone.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::outbox::{self, BULK_AHEAD};
use super::{MemberId, directory, members};
use crate::clock;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::{Db, Store, Tx};

/// It is keyed by its author.
pub const KIND: &str = "announce";
pub const TEXT_CHARS: usize = 3500;

#[derive(Deserialize, Serialize)]
struct Announcement {
    text: String,
    /// Those up to this member have been dealt with, and `sent` of them could be reached.
    after: MemberId,
    sent: u32,
}

pub fn start(tx: &Tx<'_>, author: MemberId, text: String) -> Result<()> {
    jobs::enqueue(tx, KIND, &author.to_string(), &Announcement { text, after: 0, sent: 0 })
}

/// The values of the entry `announcement`.
pub fn values(db: &Db, author: MemberId, text: &str) -> Result<serde_json::Value> {
    Ok(json!({ "name": directory::person(db, author)?.name, "text": text }))
}

pub struct Announcer(pub Store);

#[async_trait]
impl Handler for Announcer {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (id, author): (_, MemberId) = (job.id, job.key.parse()?);
        let Announcement { text, after, sent } = job.payload()?;
        let next = self.0.read(move |db| members::after(db, after, BULK_AHEAD)).await?;
        let Some(&last) = next.last() else {
            return Ok(Next::Done
                .with(move |tx| members::tell(tx, author, "announce_done", json!({ "count": sent }))));
        };
        let again = Next::WaitUntil(clock::now());
        if !outbox::has_room(&self.0).await? {
            return Ok(again.into());
        }
        Ok(again.with(move |tx| {
            let (values, mut sent) = (values(tx, author, &text)?, sent);
            for member in next.iter().filter(|member| **member != author) {
                if let Some(home) = members::home(tx, *member)? {
                    home.tell(tx, "announcement", &values)?;
                    sent += 1;
                }
            }
            jobs::save(tx, id, &Announcement { text: text.clone(), after: last, sent })
        }))
    }
}
