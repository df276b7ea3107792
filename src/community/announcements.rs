//! An organiser's words to everyone. The job keeps its place, so a restart neither repeats nor skips anyone.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{directory, members};
use crate::clock::{self, DAY, Millis, SECOND};
use crate::delivery::Message;
use crate::delivery::transcript::{self, MailingCounts};
use crate::ids::MemberId;
use crate::jobs::{self, Handler, Job, JobId, Next, Outcome, Policy};
use crate::lifecycle::mentions;
use crate::store::{Db, Store, Tx};
use crate::wording::Key;

/// It is keyed by its author.
pub const KIND: &str = "announce";
pub const MAX_CHARS: usize = 3500;
const MEMBERS_A_STEP: u32 = 200;
/// For someone who cannot be reached, it waits this long.
const MATTERS_FOR: Millis = 14 * DAY;
/// Its author hears how it went once no more has arrived for this long.
const STALLED_AFTER: Millis = 15 * SECOND;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct Announcement {
    text: String,
    /// It has been queued for those up to this member.
    after: Option<MemberId>,
    /// How many it went to before format 4, whose transcripts do not have it.
    sent: u32,
    /// How many copies were still on their way at the last look, and since when.
    on_their_way: (u32, Millis),
}

pub fn start(tx: &Tx<'_>, author: MemberId, text: String) -> Result<()> {
    jobs::enqueue(tx, KIND, &author.to_string(), &Announcement { text, ..Announcement::default() })
}

/// Stops whatever `author` has announced from reaching anyone who does not have it yet.
pub(super) fn stop(tx: &Tx<'_>, author: MemberId) -> Result<()> {
    jobs::cancel_line(tx, KIND, &author.to_string())?;
    transcript::withdraw_mailings(tx, author)
}

/// The announcement as members get it.
pub fn message(db: &Db, author: MemberId, text: &str) -> Result<Message> {
    let values =
        json!({ "name": directory::person(db, author)?.name, "text": text, mentions::FIELD: author });
    Ok(Message::new(Key::Announcement, values))
}

pub struct Announcer(pub Store);

#[async_trait]
impl Handler for Announcer {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (id, author, mut announcement): (_, MemberId, Announcement) =
            (job.id, job.key.parse()?, job.payload()?);
        let after = announcement.after;
        let next = self.0.read(move |db| members::after(db, after, MEMBERS_A_STEP)).await?;
        if !next.is_empty() {
            return Ok(
                Next::WaitUntil(clock::now()).with(move |tx| queue_for(tx, id, author, &announcement, &next))
            );
        }
        let MailingCounts { delivered, sending, waiting, failed } =
            self.0.read(move |db| transcript::count_mailing(db, id)).await?;
        if sending != announcement.on_their_way.0 {
            announcement.on_their_way = (sending, clock::now());
        }
        if sending > 0 && clock::now() - announcement.on_their_way.1 < STALLED_AFTER {
            let pause = (200 + 20 * Millis::from(sending)).min(STALLED_AFTER);
            return Ok(
                Next::WaitUntil(clock::now() + pause).with(move |tx| jobs::save(tx, id, &announcement))
            );
        }
        let counts = json!({ "count": announcement.sent + delivered, "waiting": waiting + sending, "failed": failed, "days": MATTERS_FOR / DAY });
        Ok(Next::Done.with(move |tx| members::send_text(tx, author, Key::AnnounceDone, &counts)))
    }
}

fn queue_for(
    tx: &Tx<'_>,
    job: JobId,
    author: MemberId,
    announcement: &Announcement,
    next: &[MemberId],
) -> Result<()> {
    let mut message = message(tx, author, &announcement.text)?;
    (message.handling.mailing, message.handling.matters_for) = (Some(job), Some(MATTERS_FOR));
    for member in next.iter().filter(|member| **member != author) {
        members::send(tx, *member, message.clone())?;
    }
    jobs::save(tx, job, &Announcement { after: next.last().copied(), ..announcement.clone() })
}
