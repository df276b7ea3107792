//! What each of socialagent's records becomes here. Each is taken once, and none overrules what a
//! member has done here since.

use anyhow::{Context, Result};
use rusqlite::ToSql;
use rusqlite::types::FromSql;

use super::source::Record;
use super::{Count, Report};
use crate::channels;
use crate::clock::Millis;
use crate::community::{Author, cards, members};
use crate::community::{MemberId, Profile, identities, memory};
use crate::delivery::accounts::Account;
use crate::engine::forgetting;
use crate::engine::history::{self, Remote};
use crate::messaging::mailbox::{self, Parcel};
use crate::messaging::posts::{self, Draft};
use crate::store::Tx;
use crate::text;

pub fn record(tx: &Tx<'_>, record: Record, report: &mut Report) -> Result<()> {
    // An erased member stays erased, however often the same source is imported.
    for user in record.users() {
        if let Some(member) = local_id(tx, &format!("user {user}"))?
            && identities::is_removed(tx, member)?
        {
            return Ok(());
        }
    }
    match record {
        Record::User { id, address, conversation, name, at } => {
            once(tx, &format!("user {id}"), &mut report.members, || {
                let account = Account::new(channels::IMPORTED.chat(address.to_string()), name);
                let (member, is_new) = members::adopt(tx, &account, at)?;
                forgetting::note_remote(tx, member, &conversation)?;
                // harnessd ties a conversation to its first tenant, which for socialagent was the user's id.
                let known = history::start(tx, member)?.remote;
                if known.conversation.is_none() && known.last_run.is_none() {
                    history::set_remote(
                        tx,
                        member,
                        &Remote { conversation: Some(conversation), tenant: Some(id.clone()), ..known },
                    )?;
                }
                Ok((member, is_new))
            })?;
        }
        // A profile changes in place there, so each version counts as a record.
        Record::Profile { user, summary, interests, looking_for, at } => {
            once(tx, &format!("profile {user} {at}"), &mut report.cards, || {
                let member = member_of(tx, &user)?;
                let profile = Profile::bounded(&summary, interests.iter().map(String::as_str), &looking_for);
                let is_added = profile != Profile::default() && adopt_profile(tx, member, &profile, at)?;
                let is_cut = |whole: &str, kept: &str| text::one_line(whole, usize::MAX) != kept;
                let has_lost = |interest: &String| {
                    !interest.trim().is_empty()
                        && !profile.interests.iter().any(|kept| kept.eq_ignore_ascii_case(interest.trim()))
                };
                let is_shortened = is_cut(&summary, &profile.summary)
                    || is_cut(&looking_for, &profile.looking_for)
                    || interests.iter().any(has_lost);
                report.shortened_cards += u64::from(is_added && is_shortened);
                Ok((member, is_added))
            })?;
        }
        Record::Insight { id, user, insight, at } => {
            once(tx, &format!("insight {id}"), &mut report.insights, || {
                let member = member_of(tx, &user)?;
                Ok((
                    member,
                    !insight.trim().is_empty() && memory::add_insight(tx, member, insight.trim(), at)?,
                ))
            })?;
        }
        Record::Activity { id, user, kind, content, at } => {
            once(tx, &format!("activity {id}"), &mut report.activity, || {
                let member = member_of(tx, &user)?;
                memory::add_activity(tx, member, &kind, &content, at).map(|()| (member, true))
            })?;
        }
        Record::Message { id, sender, recipient, text, at, delivered_at } => {
            let entry = once(tx, &format!("message {id}"), &mut report.messages, || {
                let [author, recipient] =
                    [&sender, &recipient].map(|user| identities::get(tx, member_of(tx, user)?));
                let (author, others) = (&author?, &[recipient?]);
                let post = posts::add(
                    tx,
                    Draft { author, others, content: &[posts::text(&text)], answers: None, at },
                )?;
                report.pending_messages += u64::from(delivered_at.is_none());
                Ok((
                    mailbox::file(
                        tx,
                        others[0].id,
                        &Parcel { post: Some(post.id), ..Parcel::default() },
                        None,
                    )?,
                    true,
                ))
            })?;
            // Also for one that was still pending at an earlier import.
            delivered_at.map_or(Ok(()), |at| mailbox::mark_delivered(tx, entry, at))?;
        }
        Record::Transcript { thread: None, .. } => report.members_without_transcript += 1,
        Record::Transcript { user, thread: Some(thread) } => {
            let (member, count) = (member_of(tx, &user)?, report.exchanges.get_or_insert_default());
            count.read += thread.exchanges.len() as u64;
            count.added += history::merge(tx, member, thread, memory::get(tx, member)?.turns > 0)? as u64;
        }
    }
    Ok(())
}

/// Profiles were public there, so one becomes the member's card as well as their summary.
fn adopt_profile(tx: &Tx<'_>, member: MemberId, profile: &Profile, at: Millis) -> Result<bool> {
    let (known, card) = (memory::get(tx, member)?, cards::get(tx, member)?);
    if known.summarized_turns > 0 && known.profile.is_some() {
        return Ok(false);
    }
    memory::save_summary(tx, member, known.summarized_turns, Some(profile))?;
    if known.hidden || card.is_some_and(|card| card.author == Author::Member || card.profile == *profile) {
        return Ok(false);
    }
    cards::publish_as_of(tx, member, profile, Author::Model, at).map(|()| true)
}

/// Runs `take` unless `source` was taken before. It returns the local id, and whether anything was added.
fn once<Id: Copy + FromSql + ToSql>(
    tx: &Tx<'_>,
    source: &str,
    count: &mut Count,
    take: impl FnOnce() -> Result<(Id, bool)>,
) -> Result<Id> {
    count.read += 1;
    if let Some(known) = local_id(tx, source)? {
        return Ok(known);
    }
    let (id, is_added) = take().with_context(|| format!("import {source}"))?;
    tx.run("INSERT INTO imported (source, local_id) VALUES (?, ?)", (source, id))?;
    count.added += u64::from(is_added);
    Ok(id)
}

fn member_of(tx: &Tx<'_>, user: &str) -> Result<MemberId> {
    local_id(tx, &format!("user {user}"))?
        .with_context(|| format!("it names user {user}, who is not in the table users"))
}

fn local_id<Id: FromSql>(tx: &Tx<'_>, source: &str) -> Result<Option<Id>> {
    tx.value("SELECT local_id FROM imported WHERE source = ?", [source])
}
