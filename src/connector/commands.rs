//! The bot's commands. None of them needs a model.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::Connector;
use super::sharing::{self, Shared};
use crate::assets::say;
use crate::community::cards::Author;
use crate::community::directory::{self, Lookup};
use crate::community::outbox::Route;
use crate::community::{MemberId, Profile, blocks, cards, members, memory, offers, tokens};
use crate::config::{Consent, WebUrl};
use crate::engine::Engine;
use crate::jobs::{Next, Outcome};
use crate::messaging::inbox;
use crate::messaging::relay::Relay;
use crate::store::Tx;

const COMMANDS: &[(&str, &str)] = &[
    ("start", ""),
    ("help", ""),
    ("profile", " [text]"),
    ("find", " TEXT"),
    ("send", " HANDLE TEXT"),
    ("inbox", ""),
    ("hide", ""),
    ("block", " HANDLE"),
    ("unblock", " HANDLE"),
    ("new", ""),
    ("token", " [revoke]"),
];
const FOUND_SHOWN: u32 = 5;
const INBOX_SHOWN: u32 = 10;

#[derive(Serialize)]
pub struct MenuEntry {
    pub name: &'static str,
    pub arguments: &'static str,
    pub about: String,
}

pub fn menu() -> Result<Vec<MenuEntry>> {
    COMMANDS
        .iter()
        .map(|(name, arguments)| {
            Ok(MenuEntry { name, arguments, about: say(&format!("command_{name}"), ())? })
        })
        .collect()
}

pub fn is_command(name: &str) -> bool {
    COMMANDS.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// Commands that only read do so here, off the writer. The others run in the job's last commit.
pub async fn run(
    connector: &Connector,
    member: MemberId,
    route: Route,
    name: &str,
    arguments: String,
) -> Result<Outcome> {
    let (store, settings) = (&connector.store, connector.config.get());
    let has_model = Engine::is_configured(&settings);
    let share = |route: Route, shared: Shared| {
        let settings = settings.clone();
        Next::Done.with(move |tx| sharing::share(tx, &settings, member, &route, &shared))
    };
    let reply = match name {
        "start" => {
            let person = store.read(move |db| members::get(db, member)).await?;
            let asks = settings.community.consent == Consent::Ask;
            say(
                "start",
                json!({ "name": person.unchecked_name.unwrap_or(person.name), "handle": person.handle, "has_model": has_model, "asks": asks }),
            )?
        }
        "help" => say("help", json!({ "has_model": has_model, "commands": menu()? }))?,
        "new" => say("new_conversation", ())?,
        "find" if arguments.is_empty() => say("find_usage", ())?,
        "find" => found(&connector.finder.search(Some(member), &arguments, FOUND_SHOWN).await?)?,
        "profile" if arguments.is_empty() => {
            return Ok(Next::Done.with(move |tx| show_card(tx, member, &route)));
        }
        "inbox" => return Ok(Next::Done.with(move |tx| show_inbox(tx, member, &route))),
        "profile" if arguments.chars().count() > Profile::SUMMARY_CHARS => {
            say("card_too_long", json!({ "most": Profile::SUMMARY_CHARS }))?
        }
        "profile" => {
            let times_hidden = store.read(move |db| memory::get(db, member)).await?.times_hidden;
            return Ok(share(route, Shared::Card { text: arguments, times_hidden }));
        }
        "hide" => {
            return Ok(reply_with(route, move |tx| {
                cards::hide(tx, member).and_then(|()| say("card_hidden", ()))
            }));
        }
        "send" => match arguments.split_once(char::is_whitespace) {
            Some((recipient, text)) => {
                return Ok(share(
                    route,
                    Shared::Relay(Relay { recipient: recipient.into(), text: text.into(), is_typed: true }),
                ));
            }
            None => say("send_usage", ())?,
        },
        "block" | "unblock" => {
            let is_blocked = name == "block";
            return Ok(reply_with(route, move |tx| block(tx, member, &arguments, is_blocked)));
        }
        "token" => {
            let url = settings.mcp.public_url.as_ref().unwrap_or(&connector.mcp_url).clone();
            return Ok(reply_with(route, move |tx| token(tx, member, &arguments, &url)));
        }
        _ => say("unknown_command", ())?,
    };
    Ok(reply_with(route, move |_| Ok(reply.clone())))
}

fn reply_with(route: Route, act: impl Fn(&Tx<'_>) -> Result<String> + Send + Sync + 'static) -> Outcome {
    Next::Done.with(move |tx| route.message(act(tx)?).send(tx))
}

fn found(people: &[directory::Person]) -> Result<String> {
    let cards = people.iter().map(|person| say("card", person)).collect::<Result<Vec<_>>>()?;
    say("find_results", json!({ "cards": cards, "first": people.first().map(|person| &person.handle) }))
}

/// Shows the card, and offers the one that they hid, or else a private summary that says something new.
fn show_card(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    let person = directory::person(tx, member)?;
    let known = memory::get(tx, member)?;
    let summary = known
        .profile
        .filter(|profile| Some(profile) != person.card.as_ref())
        .map(|profile| (profile, Author::Model));
    let unpublished = known.hidden_card.map(|profile| (profile, Author::Member)).or(summary);
    if person.card.is_some() {
        route.message(say("card_shown", json!({ "card": say("card", &person)? }))?).send(tx)?;
    } else if unpublished.is_none() {
        route.message(say("card_missing", &person)?).send(tx)?;
    }
    unpublished.map_or(Ok(()), |(profile, author)| offers::offer(tx, member, route, &profile, author))
}

fn block(tx: &Tx<'_>, member: MemberId, typed: &str, is_blocked: bool) -> Result<String> {
    let found = match directory::look_up(tx, typed)? {
        Lookup::Found(person) => Some(person),
        Lookup::Ambiguous(people) => {
            people.into_iter().find(|person| person.handle.eq_ignore_ascii_case(typed))
        }
        Lookup::Unknown => None,
    };
    match found {
        Some(person) if person.id != member && person.is_named_exactly(typed) => {
            blocks::set(tx, member, person.id, is_blocked)?;
            if is_blocked {
                inbox::drop_from(tx, person.id, member)?;
            }
            say("block_set", json!({ "person": person, "is_blocked": is_blocked }))
        }
        _ => say("block_usage", ()),
    }
}

fn token(tx: &Tx<'_>, member: MemberId, arguments: &str, url: &WebUrl) -> Result<String> {
    match arguments.to_lowercase().as_str() {
        "" => say(
            "token_issued",
            json!({ "token": tokens::issue(tx, member)?, "url": url, "is_local": url.is_loopback() }),
        ),
        "revoke" => say("token_revoked", json!({ "had_one": tokens::revoke(tx, member)? })),
        _ => say("token_usage", ()),
    }
}

/// Lists what was delivered before. What was not follows, as messages of its own.
fn show_inbox(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    let entries = inbox::delivered(tx, member, INBOX_SHOWN)?;
    if !entries.is_empty() || inbox::pending(tx, member)?.is_empty() {
        route.message(say("inbox", json!({ "entries": entries }))?).send(tx)?;
    }
    inbox::push_pending(tx, member).map(drop)
}
