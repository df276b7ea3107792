//! Deleting history: ours at once, and harnessd's copy by a job.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::history;
use crate::clock::Millis;
use crate::jobs;
use crate::store::Tx;

/// The job that deletes a conversation at harnessd. Its key is the member, and its payload the conversation's id.
pub const REMOTE: &str = "forget.remote";
/// How a line begins that quotes the message a member replied to.
pub const QUOTING: &str = "[In reply to ";

/// Notes that harnessd may hold `conversation`, before it does.
pub fn note_remote(tx: &Tx<'_>, member: i64, conversation: &str) -> Result<()> {
    tx.run("INSERT OR IGNORE INTO remote_conversations (member_id, id) VALUES (?, ?)", (member, conversation))
        .map(drop)
}

/// Deletes all that a member and the model have said.
pub fn wipe(tx: &Tx<'_>, member: i64) -> Result<()> {
    history::restart(tx, member)?;
    tx.run("DELETE FROM exchanges WHERE member_id = ?", [member])?;
    delete_remote(tx, member)
}

/// Deletes what these members said before `before`. The notes on it go once nothing newer is left.
pub fn age(tx: &Tx<'_>, members: RangeInclusive<i64>, before: Millis) -> Result<()> {
    let aged: Vec<(i64, bool)> = tx.all(
        "SELECT member_id, max(created_at) < ?3 FROM exchanges WHERE member_id BETWEEN ?1 AND ?2
         GROUP BY member_id HAVING min(created_at) < ?3",
        [*members.start(), *members.end(), before],
        |row| row.try_into(),
    )?;
    for (member, is_all_old) in aged {
        if is_all_old {
            wipe(tx, member)?;
        } else {
            tx.run("DELETE FROM exchanges WHERE member_id = ? AND created_at < ?", [member, before])?;
            leave_remote(tx, member)?;
        }
    }
    Ok(())
}

/// Blanks, in these members' histories, each answer that has one of `mentions`, or that came from a
/// tool or a quoted message that named `handle`.
pub fn blank_mentions(
    tx: &Tx<'_>,
    members: RangeInclusive<i64>,
    handle: &str,
    mentions: &[String],
    instead: &str,
) -> Result<()> {
    let found: Vec<(i64, i64, String, String, Option<String>)> = tx.all(
        "SELECT member_id, seq, asked, answer, work FROM exchanges
         WHERE member_id BETWEEN ?1 AND ?2 AND (instr(asked, ?3) OR instr(answer, ?3) OR instr(work, ?3))",
        (members.start(), members.end(), handle),
        |row| row.try_into(),
    )?;
    let (in_result, in_quotes) =
        (format!(r#""handle":"{handle}""#), [format!("· {handle}"), format!("({handle})")]);
    let quotes_them =
        |line: &str| line.starts_with(QUOTING) && in_quotes.iter().any(|mention| line.contains(mention));
    for (member, seq, asked, answer, work) in found {
        let is_about_them = mentions.iter().chain([&in_result]).any(|mention| answer.contains(mention))
            || work.is_some_and(|work| work.replace('\\', "").contains(&in_result))
            || asked.lines().any(quotes_them);
        if is_about_them {
            let asked =
                Vec::from_iter(asked.split('\n').map(|line| if quotes_them(line) { instead } else { line }))
                    .join("\n");
            let blanking = "UPDATE exchanges SET asked = ?, answer = ?, work = NULL, echo = NULL WHERE member_id = ? AND seq = ?";
            tx.run(blanking, (asked, instead, member, seq))?;
            leave_remote(tx, member)?;
        }
    }
    Ok(())
}

/// harnessd cannot drop part of a conversation. So all of it goes, and the next one carries on from our copy.
fn leave_remote(tx: &Tx<'_>, member: i64) -> Result<()> {
    if tx.exists("SELECT 1 FROM remote_conversations WHERE member_id = ?", [member])? {
        history::set_remote(tx, member, &history::start(tx, member)?.remote.stale())?;
    }
    delete_remote(tx, member)
}

fn delete_remote(tx: &Tx<'_>, member: i64) -> Result<()> {
    tx.all("DELETE FROM remote_conversations WHERE member_id = ? RETURNING id", [member], |row| row.get(0))?
        .iter()
        .try_for_each(|conversation: &String| jobs::enqueue(tx, REMOTE, &member.to_string(), conversation))
}
