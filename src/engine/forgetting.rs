//! Deleting history: ours at once, and harnessd's copy by a job.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::history;
use crate::clock::Millis;
use crate::ids::MemberId;
use crate::jobs;
use crate::lifecycle::Erasure::{By, Cascades, Stays};
use crate::lifecycle::{Part, Retention};
use crate::store::Tx;
use crate::wording::{self, Key};

pub const PARTS: &[Part] = &[
    Part::table("exchanges", Cascades)
        .exported(
            "conversation",
            "SELECT created_at AS at, asked AS you, answer AS connector, work AS tools FROM exchanges WHERE member_id = ? ORDER BY seq",
        )
        .mentioning(forget)
        .cleared(wipe)
        .retained(Retention { last_key: "SELECT max(member_id) FROM exchanges", keys_a_step: 200, age }),
    Part::table("threads", Cascades).not_exported("its notes are in the section `memory`"),
    Part::table("remote_conversations", By(delete_remote)).not_exported("it has only ids"),
    Part::job(REMOTE, Stays("it is what erases them at harnessd")),
];

/// The job that deletes a conversation at harnessd. Its key is the member, and its payload the conversation's id.
pub const REMOTE: &str = "forget.remote";

/// Notes that harnessd may hold `conversation`, before it does.
pub fn note_remote(tx: &Tx<'_>, member: MemberId, conversation: &str) -> Result<()> {
    tx.run("INSERT OR IGNORE INTO remote_conversations (member_id, id) VALUES (?, ?)", (member, conversation))
        .map(drop)
}

/// Deletes all that a member and the model have said.
fn wipe(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    history::restart(tx, member)?;
    tx.run("DELETE FROM exchanges WHERE member_id = ?", [member])?;
    delete_remote(tx, member)
}

/// Deletes what these members said before `before`. The notes on it go once nothing newer is left.
fn age(tx: &Tx<'_>, members: RangeInclusive<i64>, before: Millis) -> Result<()> {
    let aged: Vec<(MemberId, bool)> = tx.all(
        "SELECT member_id, max(created_at) < ?3 FROM exchanges WHERE member_id BETWEEN ?1 AND ?2
         GROUP BY member_id HAVING min(created_at) < ?3",
        (*members.start(), *members.end(), before),
        |row| row.try_into(),
    )?;
    for (member, is_all_old) in aged {
        if is_all_old {
            wipe(tx, member)?;
        } else {
            tx.run("DELETE FROM exchanges WHERE member_id = ? AND created_at < ?", (member, before))?;
            leave_remote(tx, member)?;
        }
    }
    Ok(())
}

/// Blanks all but the member's own words in each of `holder`'s exchanges that is about an erased member.
fn forget(tx: &Tx<'_>, holder: MemberId, erased: MemberId) -> Result<()> {
    for exchange in history::all(tx, holder)?.iter().filter(|exchange| exchange.about.0.contains(&erased)) {
        tx.run(
            "UPDATE exchanges SET asked = ?, answer = ?, work = NULL, echo = NULL, about = NULL WHERE member_id = ? AND seq = ?",
            (history::without_quotes(&exchange.asked), wording::render(None, Key::AboutSomeoneGone, ())?, holder, exchange.seq),
        )?;
        leave_remote(tx, holder)?;
    }
    Ok(())
}

/// harnessd cannot drop part of a conversation. So all of it goes, and the next one carries on from our copy.
pub fn leave_remote(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    if tx.exists("SELECT 1 FROM remote_conversations WHERE member_id = ?", [member])? {
        history::set_remote(tx, member, &history::start(tx, member)?.remote.stale())?;
    }
    delete_remote(tx, member)
}

fn delete_remote(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.all("DELETE FROM remote_conversations WHERE member_id = ? RETURNING id", [member], |row| row.get(0))?
        .iter()
        .try_for_each(|conversation: &String| jobs::enqueue(tx, REMOTE, &member.to_string(), conversation))
}
