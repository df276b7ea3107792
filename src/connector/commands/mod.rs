//! The bot's commands. None of them needs a model.

pub mod card;
mod data;
pub mod in_words;
mod organising;
pub mod people;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::sharing::{self, Shared};
use super::{Connector, next_steps};
use crate::community::outbox::Route;
use crate::community::{MemberId, members, organisers};
use crate::config::{Consent, Settings, WebUrl};
use crate::engine::Engine;
use crate::jobs::{Next, Outcome};
use crate::store::Tx;
use crate::wording;
use Part::{Basics, Card, Data, Organising, People, Safety};

pub const FOUND_SHOWN: u32 = 5;

/// Where `/help` lists a command.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    People,
    Card,
    Safety,
    Data,
    Basics,
    Organising,
}

type Run = fn(&Call<'_>) -> Result<()>;

const COMMANDS: &[(&str, &str, Part, Run)] = &[
    ("find", " TEXT", People, |call| call.tell("find_usage", ())),
    ("intro", " HANDLE", People, people::intro),
    ("send", " HANDLE TEXT", People, people::send),
    ("inbox", "", People, people::inbox),
    ("wish", " TEXT", People, people::wish),
    ("rounds", "", People, people::rounds),
    ("profile", " [text]", Card, card::profile),
    ("handle", " NEW", Card, card::handle),
    ("hide", "", Card, |call| card::hide(call.tx, call.member, call.route)),
    ("pause", "", Safety, |call| people::pause(call, true)),
    ("resume", "", Safety, |call| people::pause(call, false)),
    ("block", " HANDLE", Safety, |call| people::block(call, true)),
    ("unblock", " HANDLE", Safety, |call| people::block(call, false)),
    ("report", " HANDLE [why]", Safety, people::report),
    ("memory", "", Data, data::memory),
    ("export", "", Data, data::export),
    ("forget", "", Data, data::forget),
    ("privacy", "", Data, data::privacy),
    ("start", "", Basics, start),
    ("help", "", Basics, help),
    ("new", "", Basics, |call| call.tell("new_conversation", ())),
    ("link", " [off]", Basics, data::link),
    ("token", " [revoke]", Basics, data::token),
    ("announce", " TEXT", Organising, organising::announce),
    ("invite", " [uses]", Organising, organising::invite),
    ("organiser", " [remove] HANDLE", Organising, organising::organiser),
    ("ban", " HANDLE", Organising, organising::ban),
    ("unban", " HANDLE", Organising, organising::unban),
];

/// A command, inside the commit that ends its job.
pub struct Call<'a> {
    pub tx: &'a Tx<'a>,
    pub settings: &'a Settings,
    pub mcp_url: &'a WebUrl,
    pub member: MemberId,
    pub route: &'a Route,
    pub arguments: &'a str,
}

impl Call<'_> {
    fn tell(&self, name: &str, values: impl Serialize) -> Result<()> {
        self.route.tell(self.tx, name, values)
    }

    fn share(&self, shared: Shared) -> Result<()> {
        sharing::share(self.tx, self.settings, self.member, self.route, &shared)
    }

    /// The first word of the arguments, and the rest.
    fn split(&self) -> (&str, &str) {
        self.arguments
            .split_once(char::is_whitespace)
            .map_or((self.arguments, ""), |(first, rest)| (first, rest.trim()))
    }
}

#[derive(Serialize)]
pub struct MenuEntry {
    pub name: &'static str,
    pub arguments: &'static str,
    pub about: String,
    part: Part,
}

pub fn menu(language: Option<&str>, is_organiser: bool) -> Result<Vec<MenuEntry>> {
    COMMANDS
        .iter()
        .filter(|(_, _, part, _)| is_organiser || *part != Organising)
        .map(|&(name, arguments, part, _)| {
            Ok(MenuEntry {
                name,
                arguments,
                part,
                about: wording::say(language, &format!("command_{name}"), ())?,
            })
        })
        .collect()
}

/// `/name@bot arguments`. A path such as `/etc/hosts` is not a command.
pub fn parse_command(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let text = text.trim().strip_prefix('/')?;
    let (head, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (name, bot) = head.split_once('@').map_or((head, None), |(name, bot)| (name, Some(bot)));
    let is_name = (1..=32).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, bot, arguments.trim()))
}

pub fn is_command(name: &str) -> bool {
    COMMANDS.iter().any(|(known, ..)| known.eq_ignore_ascii_case(name))
}

pub async fn run(
    connector: &Connector,
    member: MemberId,
    route: Route,
    name: String,
    arguments: String,
) -> Result<Outcome> {
    // A search is too slow for the writer's thread.
    if name == "find" && !arguments.is_empty() {
        let found = connector.finder.search(Some(member), &arguments, FOUND_SHOWN).await?;
        return Ok(Next::Done.with(move |tx| {
            route.ask(tx, "find_results", &found, next_steps::choices(tx, &route, &found.people)?)
        }));
    }
    let settings = connector.config.get();
    let mcp_url = connector.public_mcp_url(&settings);
    Ok(Next::Done.with(move |tx| {
        let call =
            Call { tx, settings: &settings, mcp_url: &mcp_url, member, route: &route, arguments: &arguments };
        match COMMANDS.iter().find(|(known, ..)| *known == name) {
            Some((_, _, Organising, _)) if !organisers::is_one(tx, member)? => {
                call.tell("organisers_only", ())
            }
            Some((.., run)) => run(&call),
            None => name
                .strip_prefix("drop_")
                .map_or_else(|| call.tell("unknown_command", ()), |item| data::drop_item(&call, item)),
        }
    }))
}

fn start(call: &Call<'_>) -> Result<()> {
    let (person, community) = (members::get(call.tx, call.member)?, &call.settings.community);
    let values = json!({
        "name": person.unchecked_name.unwrap_or(person.name),
        "handle": person.handle,
        "community": community.name,
        "purpose": community.purpose,
        "question": community.questions().first(),
        "has_model": Engine::is_configured(call.settings),
        "asks": community.consent == Consent::Ask,
    });
    call.tell("start", values)
}

fn help(call: &Call<'_>) -> Result<()> {
    let commands = menu(call.route.language.as_deref(), organisers::is_one(call.tx, call.member)?)?;
    call.tell("help", json!({ "has_model": Engine::is_configured(call.settings), "commands": commands }))
}
