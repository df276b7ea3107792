//! How much a member, and the community, may ask of the model.

use anyhow::Result;
use rusqlite::ToSql;
use rusqlite::types::ToSqlOutput;

use crate::clock::{self, DAY, MINUTE, Millis};
use crate::community::MemberId;
use crate::config::Limits;
use crate::engine::Usage;
use crate::store::{Db, Tx};

const USAGE_KEPT_DAYS: i64 = 400;

/// Whose tokens are counted.
#[derive(Clone, Copy)]
pub enum Spender {
    Community,
    One(MemberId),
}

impl ToSql for Spender {
    /// The community's total is stored under an id that is no one's.
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        if let Self::One(id) = self { id.to_sql() } else { Ok(0.into()) }
    }
}

#[derive(PartialEq, Eq)]
pub enum Pace {
    Within,
    /// The first message past the limit, which is the one to tell them about.
    JustOver,
    Over,
}

/// Whose allowance for today is used up.
#[derive(Clone, Copy)]
pub enum Spent {
    Member,
    Community,
    Budget,
}

/// The setting for one member's allowance. The others are the whole community's.
pub const MEMBER_ALLOWANCE: &str = "limits.member_tokens_per_day";

impl Spent {
    pub fn setting(self) -> &'static str {
        match self {
            Self::Member => MEMBER_ALLOWANCE,
            Self::Community => "limits.tokens_per_day",
            Self::Budget => "limits.dollars_per_day",
        }
    }
}

/// Counts by when a message was sent, so that a backlog after an outage is not taken for a flood.
pub fn count_message(tx: &Tx<'_>, limits: &Limits, member: MemberId, sent_at: Millis) -> Result<Pace> {
    let most = i64::from(limits.member_messages_per_minute);
    if most == 0 {
        return Ok(Pace::Within);
    }
    tx.run(
        "INSERT INTO allowances (member_id, minute_started, messages) VALUES (?1, ?2, 1)
         ON CONFLICT DO UPDATE SET
             messages = iif(abs(?2 - minute_started) < ?3, messages + 1, 1),
             minute_started = iif(abs(?2 - minute_started) < ?3, minute_started, ?2)",
        (member, sent_at, MINUTE),
    )?;
    let count: i64 = tx.value("SELECT messages FROM allowances WHERE member_id = ?", [member])?.unwrap_or(0);
    Ok(match count - most {
        ..=0 => Pace::Within,
        1 => Pace::JustOver,
        _ => Pace::Over,
    })
}

/// `member` is `None` for someone who has yet to become one.
pub fn spent(db: &Db, limits: &Limits, member: Option<MemberId>) -> Result<Option<Spent>> {
    let is_past = |(prompt, completion): (i64, i64), most: u64| {
        most > 0 && (prompt + completion).unsigned_abs() >= most
    };
    let (all, budget) = (used_today(db, Spender::Community)?, limits.dollars_per_day.get());
    Ok(if is_past(all, limits.tokens_per_day) {
        Some(Spent::Community)
    } else if budget > 0.0 && limits.cost(all.0, all.1) >= budget {
        Some(Spent::Budget)
    } else {
        is_past(
            member.map_or(Ok((0, 0)), |member| used_today(db, Spender::One(member)))?,
            limits.member_tokens_per_day,
        )
        .then_some(Spent::Member)
    })
}

/// Prompt and completion tokens.
pub fn used_today(db: &Db, whose: Spender) -> Result<(i64, i64)> {
    let query = "SELECT prompt_tokens, completion_tokens FROM usage WHERE member_id = ? AND day = ?";
    Ok(db.one(query, (whose, today()), |row| row.try_into())?.unwrap_or_default())
}

/// Each day from `day` on that has any, with its prompt and completion tokens.
pub fn used_since(db: &Db, whose: Spender, day: i64) -> Result<Vec<(i64, i64, i64)>> {
    db.all(
        "SELECT day, prompt_tokens, completion_tokens FROM usage WHERE member_id = ? AND day >= ?",
        (whose, day),
        |row| row.try_into(),
    )
}

/// Whether the member has yet to hear today that an allowance is used up. Notes that they now will.
pub fn should_tell(tx: &Tx<'_>, member: MemberId) -> Result<bool> {
    let changed = tx.run(
        "INSERT INTO allowances (member_id, told_on_day) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET told_on_day = ?2 WHERE told_on_day != ?2",
        (member, today()),
    )?;
    Ok(changed > 0)
}

pub fn record_usage(tx: &Tx<'_>, member: MemberId, usage: Usage) -> Result<()> {
    if usage.prompt_tokens == 0 && usage.completion_tokens == 0 {
        return Ok(());
    }
    [Spender::One(member), Spender::Community]
        .into_iter()
        .try_for_each(|whose| add_usage(tx, whose, today(), usage))
}

pub fn add_usage(tx: &Tx<'_>, whose: Spender, day: i64, usage: Usage) -> Result<()> {
    tx.run(
        "INSERT INTO usage (day, member_id, prompt_tokens, completion_tokens) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET prompt_tokens = prompt_tokens + ?3, completion_tokens = completion_tokens + ?4",
        (day, whose, usage.prompt_tokens, usage.completion_tokens),
    )
    .map(drop)
}

/// Today's stays, in case they return. The community's total keeps all that they spent.
pub fn erase_usage(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM usage WHERE member_id = ? AND day < ?", (member, today())).map(drop)
}

pub fn prune_usage(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM usage WHERE day < ?", [today() - USAGE_KEPT_DAYS])?;
    Ok(())
}

/// When the daily allowances start again.
pub fn next_reset() -> Millis {
    (today() + 1) * DAY
}

fn today() -> i64 {
    clock::now() / DAY
}
