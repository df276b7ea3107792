//! Each member's conversation with the model, stored as whole exchanges.

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::message::{self, Echo, Message, Role};
use crate::ids::MemberId;
use crate::lifecycle::mentions::{self, About};
use crate::store::{Db, Json, Tx};
use crate::{clock, text};

/// The most exchanges that are ever read at once.
const MAX_READ: u32 = 64;
/// Kept behind the thread's start, for the summarizer's last 50 messages.
pub const RECENT: u32 = 25;
/// Kept of a thread that harnessd holds, for a later move to the built-in engine.
const MAX_MIRRORED: usize = 500;

/// How a line begins that quotes the message a member replied to.
pub const QUOTING: &str = "[In reply to ";

/// What a member asked, the tool traffic that followed, and the answer.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Exchange {
    pub seq: i64,
    pub asked: String,
    pub work: Vec<Message>,
    pub answer: String,
    pub echo: Echo,
    /// The other members of whom its tools, its answer or a message that it quotes spoke.
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
}

/// What the model is shown of the past.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub(super) first_seq: i64,
    /// Notes that stand for everything before `exchanges`.
    pub digest: Option<String>,
    pub exchanges: Vec<Exchange>,
    pub remote: Remote,
}

/// A thread as harnessd knows it. Ids that are not set come from the member's `uid`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Remote {
    pub conversation: Option<String>,
    pub tenant: Option<String>,
    /// The run that gave the last answer, and the size of its last prompt.
    pub last_run: Option<String>,
    pub tokens: u32,
    /// The conversation holds the exchanges from this one on.
    pub from_seq: i64,
    /// It is too long, or is not what the member has seen, so the next turn starts another.
    pub is_stale: bool,
}

impl Remote {
    pub fn stale(&self) -> Self {
        Self { is_stale: true, ..self.clone() }
    }
}

impl Exchange {
    /// All that the model wrote in its calls.
    pub fn arguments(&self) -> String {
        let calls = self.work.iter().flat_map(|message| &message.tool_calls);
        Vec::from_iter(calls.map(|call| call.function.arguments.replace("\\n", " "))).join(" ")
    }

    pub fn tokens(&self) -> usize {
        self.spoken_tokens() + self.work.iter().map(Message::tokens).sum::<usize>()
    }

    /// Its size once the tool traffic is dropped.
    pub fn spoken_tokens(&self) -> usize {
        message::tokens(&self.asked) + message::tokens(&self.answer) + message::echo_tokens(&self.echo)
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = Message> {
        let answer = Message { echo: self.echo.clone(), ..Message::new(Role::Assistant, &self.answer) };
        std::iter::once(Message::new(Role::User, &self.asked))
            .chain(self.work.iter().cloned())
            .chain([answer])
    }
}

/// What a member `asked`, without the messages that they replied to.
pub fn without_quotes(asked: &str) -> String {
    Vec::from_iter(asked.split('\n').filter(|line| !line.starts_with(QUOTING))).join("\n")
}

/// The member's thread, with its newest exchanges.
pub fn thread(db: &Db, member: MemberId) -> Result<Thread> {
    let mut thread = start(db, member)?;
    thread.exchanges = newest(db, member, thread.first_seq, MAX_READ)?;
    Ok(thread)
}

/// The member's thread, with its oldest exchanges, and whether others follow them.
pub(super) fn thread_from_start(db: &Db, member: MemberId) -> Result<(Thread, bool)> {
    let mut thread = start(db, member)?;
    thread.exchanges = db.all(
        "SELECT seq, asked, answer, work, echo, about FROM exchanges WHERE member_id = ? AND seq >= ? ORDER BY seq LIMIT ?",
        (member, thread.first_seq, MAX_READ),
        read_exchange,
    )?;
    let has_more = thread.exchanges.len() == MAX_READ as usize;
    Ok((thread, has_more))
}

/// The last 50 messages, whether or not the model is still shown them.
pub fn recent(db: &Db, member: MemberId) -> Result<Vec<Exchange>> {
    newest(db, member, 0, RECENT)
}

pub fn append(tx: &Tx<'_>, member: MemberId, exchange: &Exchange) -> Result<()> {
    let work = Some(&exchange.work).filter(|work| !work.is_empty()).map(Json);
    let echo = Some(&exchange.echo).filter(|echo| !echo.is_empty()).map(Json);
    tx.run(
        "INSERT INTO exchanges (member_id, seq, created_at, asked, answer, work, echo, about) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (member, next_seq(tx, member)?, clock::now(), &exchange.asked, &exchange.answer, work, echo, &exchange.about),
    )?;
    mentions::note(tx, member, &exchange.about)
}

/// Starts an empty thread. harnessd cannot forget a conversation, so it gets a new one.
pub fn restart(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    move_start(tx, member, next_seq(tx, member)?, None)?;
    set_remote(tx, member, &Remote { conversation: Some(text::random_token()), ..Remote::default() })
}

pub fn set_remote(tx: &Tx<'_>, member: MemberId, remote: &Remote) -> Result<()> {
    tx.run(
        "INSERT INTO threads (member_id, remote) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET remote = ?2",
        (member, Json(remote)),
    )?;
    tx.run(
        "DELETE FROM exchanges WHERE member_id = ? AND seq < ?",
        (member, next_seq(tx, member)? - MAX_MIRRORED as i64),
    )?;
    Ok(())
}

/// Joins a transcript from elsewhere to the member's thread, and returns how many exchanges were new.
/// Where the two share none, `ours_are_newer` decides the order. A thread that was compacted or
/// restarted has moved on, and is left alone.
pub fn merge(tx: &Tx<'_>, member: MemberId, transcript: Thread, ours_are_newer: bool) -> Result<usize> {
    let ours = newest(tx, member, 0, u32::MAX)?;
    if start(tx, member)?.first_seq > 0 || ours.first().is_some_and(|first| first.seq > 0) {
        return Ok(0);
    }
    let theirs = &transcript.exchanges;
    let said: HashSet<_> = theirs.iter().map(|exchange| (&exchange.asked, &exchange.answer)).collect();
    let is_shared = |exchange: &Exchange| said.contains(&(&exchange.asked, &exchange.answer));
    let (older, rest) =
        ours.split_at(ours.iter().position(is_shared).unwrap_or(if ours_are_newer { 0 } else { ours.len() }));
    let newer = rest.iter().filter(|exchange| !is_shared(exchange));
    let mut merged: Vec<&Exchange> = older.iter().chain(theirs).chain(newer).collect();
    merged.drain(..merged.len().saturating_sub(MAX_MIRRORED));
    if merged.len() <= ours.len() && transcript.digest.is_none() {
        return Ok(0);
    }
    tx.run("DELETE FROM exchanges WHERE member_id = ?", [member])?;
    merged.iter().try_for_each(|exchange| append(tx, member, exchange))?;
    move_start(tx, member, 0, transcript.digest.as_deref())?;
    Ok(merged.len().saturating_sub(ours.len()))
}

/// Puts `digest` in place of the exchanges before `first_seq`, unless the thread's start has
/// moved since `read` was read: a restart must not be undone by notes on what came before it.
pub(super) fn fold(
    tx: &Tx<'_>,
    member: MemberId,
    read: i64,
    first_seq: i64,
    digest: Option<&str>,
) -> Result<()> {
    if start(tx, member)?.first_seq == read {
        move_start(tx, member, first_seq, digest)?;
    }
    Ok(())
}

/// Drops the tool traffic of the exchanges before `seq`.
pub(super) fn strip(tx: &Tx<'_>, member: MemberId, seq: i64) -> Result<()> {
    tx.run(
        "UPDATE exchanges SET work = NULL WHERE member_id = ? AND seq < ? AND work IS NOT NULL",
        (member, seq),
    )?;
    Ok(())
}

fn move_start(tx: &Tx<'_>, member: MemberId, first_seq: i64, digest: Option<&str>) -> Result<()> {
    tx.run(
        "INSERT INTO threads (member_id, first_seq, digest) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET first_seq = ?2, digest = ?3",
        (member, first_seq, digest),
    )?;
    let needed_from = first_seq.min(next_seq(tx, member)? - i64::from(RECENT));
    tx.run("DELETE FROM exchanges WHERE member_id = ? AND seq < ?", (member, needed_from))?;
    Ok(())
}

/// The member's thread without its exchanges.
pub fn start(db: &Db, member: MemberId) -> Result<Thread> {
    let stored = db.one(
        "SELECT first_seq, digest, coalesce(remote, '{}') FROM threads WHERE member_id = ?",
        [member],
        |row| {
            Ok(Thread {
                first_seq: row.get(0)?,
                digest: row.get(1)?,
                exchanges: Vec::new(),
                remote: row.get::<_, Json<_>>(2)?.0,
            })
        },
    )?;
    Ok(stored.unwrap_or_default())
}

/// It never falls behind the thread's start, even once every exchange has been deleted.
fn next_seq(db: &Db, member: MemberId) -> Result<i64> {
    db.value("SELECT seq + 1 FROM exchanges WHERE member_id = ? ORDER BY seq DESC LIMIT 1", [member])?
        .map_or_else(|| Ok(start(db, member)?.first_seq), Ok)
}

fn newest(db: &Db, member: MemberId, from_seq: i64, limit: u32) -> Result<Vec<Exchange>> {
    let mut exchanges = db.all(
        "SELECT seq, asked, answer, work, echo, about FROM exchanges WHERE member_id = ? AND seq >= ? ORDER BY seq DESC LIMIT ?",
        (member, from_seq, limit),
        read_exchange,
    )?;
    exchanges.reverse();
    Ok(exchanges)
}

fn read_exchange(row: &Row<'_>) -> rusqlite::Result<Exchange> {
    Ok(Exchange {
        seq: row.get(0)?,
        asked: row.get(1)?,
        answer: row.get(2)?,
        work: row.get::<_, Option<Json<_>>>(3)?.map(|work| work.0).unwrap_or_default(),
        echo: row.get::<_, Option<Json<_>>>(4)?.map(|echo| echo.0).unwrap_or_default(),
        about: row.get(5)?,
    })
}

/// Each of a member's exchanges, whether or not the model is still shown it.
pub fn all(db: &Db, member: MemberId) -> Result<Vec<Exchange>> {
    newest(db, member, 0, u32::MAX)
}

/// Records whom a stored exchange is about.
pub fn tag(tx: &Tx<'_>, member: MemberId, seq: i64, about: &About) -> Result<()> {
    tx.run("UPDATE exchanges SET about = ? WHERE member_id = ? AND seq = ?", (about, member, seq))?;
    mentions::note(tx, member, about)
}
