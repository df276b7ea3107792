//! Who may be written to, and getting a parcel into their inbox, whether they are a person or an agent.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::firewall;
use super::mailbox::{self, Parcel};
use super::posts::{self, Draft, Post};
use super::{Refusal, address, endpoints, inbox};
use crate::clock::{self, MINUTE};
use crate::community::identities::{self, Identity};
use crate::community::{blocks, cards};
use crate::config::Settings;
use crate::ids::{ConversationId, IdentityId};
use crate::jobs;
use crate::store::{Db, Tx};

/// The job that passes a parcel by an agent's English rules. It is keyed by the agent, which keeps the order.
pub const ADMIT: &str = "admit";
/// So that one sender cannot bury the replies in a person's chat.
const MAX_UNDELIVERED: u32 = 20;

pub(super) const MAX_TEXT_CHARS: usize = 4096;

#[derive(Deserialize, Serialize)]
pub struct Admission {
    pub agent: IdentityId,
    pub parcel: Parcel,
}

/// Whoever is called `name`, if an agent may know of them: a member must have a card or have
/// written to it first, and not have blocked it.
pub fn find_reachable(db: &Db, agent: &Identity, name: &str) -> Result<Option<Identity>> {
    identities::by_handle(db, name)?
        .map_or(Ok(None), |found| Ok(is_reachable(db, agent, &found)?.then_some(found)))
}

/// The same, as a recipient of `text`. A group shows its members to each other, so a person in one must have a card.
pub fn find_recipient(
    db: &Db,
    agent: &Identity,
    name: &str,
    is_group: bool,
    text: &str,
) -> Result<Option<Identity>> {
    match find_reachable(db, agent, name)? {
        Some(person) if !person.is_agent && is_group && cards::get(db, person.id)?.is_none() => Ok(None),
        Some(person) if !person.is_agent && text.chars().nth(MAX_TEXT_CHARS).is_some() => {
            Err(Refusal::because(
                "content-invalid",
                format!("{name} is a person, and takes at most {MAX_TEXT_CHARS} characters"),
            ))
        }
        found => Ok(found),
    }
}

/// The others at `address`, and their conversation with `agent` if it has begun. If it has not,
/// someone who cannot be reached is refused like someone who does not exist.
pub fn conversation_at(
    db: &Db,
    agent: &Identity,
    address: &str,
) -> Result<(Vec<Identity>, Option<ConversationId>)> {
    let others = address::resolve(db, address, agent)?;
    let found = posts::find_conversation(db, others.iter().chain([agent]))?;
    for name in address::others(address, agent)?.into_iter().filter(|_| found.is_none()) {
        find_reachable(db, agent, name)?.ok_or_else(|| address::unknown(name))?;
    }
    Ok((others, found))
}

pub fn is_reachable(db: &Db, agent: &Identity, other: &Identity) -> Result<bool> {
    if other.is_agent {
        return Ok(true);
    }
    let wrote_first = || {
        let direct = posts::find_conversation(db, [agent, other].into_iter())?;
        db.exists(
            "SELECT 1 FROM posts WHERE conversation_id = ? AND +author_id = ? AND answers_id IS NULL",
            (direct, other.id),
        )
    };
    Ok(!blocks::has_blocked(db, other.id, agent.id)?
        && (cards::get(db, other.id)?.is_some() || wrote_first()?))
}

/// Why `recipient` can take nothing more from `sender` just now.
pub fn obstacle(
    db: &Db,
    settings: &Settings,
    sender: &Identity,
    recipient: &Identity,
) -> Result<Option<String>> {
    let name = &recipient.handle;
    if recipient.is_agent {
        let Some((policy, pending)) = endpoints::of_agent(db, recipient.id)? else { return Ok(None) };
        let unchecked = if policy.has_english_rules() {
            jobs::waiting_in(db, ADMIT, &recipient.id.to_string())?
        } else {
            0
        };
        return Ok((pending + unchecked >= settings.agents.inbox_limit.get())
            .then(|| format!("the inbox of {name} is full; try again once it has been read")));
    }
    let (undelivered, this_minute) = inbox::load_from(db, sender.id, recipient.id, clock::now() - MINUTE)?;
    let most = settings.limits.member_messages_per_minute;
    Ok(if undelivered >= MAX_UNDELIVERED {
        Some(format!("{name} has {MAX_UNDELIVERED} of your messages still to receive; try again later"))
    } else {
        (sender.is_agent && most > 0 && this_minute >= most)
            .then(|| format!("{name} takes at most {most} messages a minute from you"))
    })
}

/// Certifies a text and delivers it to everyone else in its conversation.
pub fn multicast(tx: &Tx<'_>, author: &Identity, others: &[Identity], text: &str) -> Result<Post> {
    let post = posts::add(
        tx,
        Draft { author, others, content: &[posts::text(text)], answers: None, at: clock::now() },
    )?;
    for other in others {
        // One member of a group may have blocked another.
        if other.is_agent || !blocks::has_blocked(tx, other.id, author.id)? {
            deliver(tx, other, Parcel { post: Some(post.id), ..Parcel::default() })?;
        }
    }
    Ok(post)
}

pub fn deliver(tx: &Tx<'_>, recipient: &Identity, parcel: Parcel) -> Result<()> {
    if !recipient.is_agent {
        return inbox::add(tx, recipient.id, &parcel);
    }
    let Some((policy, _)) = endpoints::of_agent(tx, recipient.id)? else { return Ok(()) };
    let key = recipient.id.to_string();
    if policy.has_english_rules() || jobs::is_busy(tx, ADMIT, &key)? {
        return jobs::enqueue(tx, ADMIT, &key, &Admission { agent: recipient.id, parcel });
    }
    if policy.incoming.is_empty() {
        return mailbox::file(tx, recipient.id, &parcel, None).map(drop);
    }
    let checks = firewall::check_incoming(tx, &policy, recipient, &parcel)?;
    firewall::admit(tx, recipient.id, parcel, &checks)
}
