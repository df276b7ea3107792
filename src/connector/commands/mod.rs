//! The bot's commands. None of them needs a model.

mod call;
pub mod card;
mod data;
pub mod in_words;
mod organising;
pub mod people;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{Connector, next_steps};
use crate::community::{MemberId, members, organisers};
use crate::config::Consent;
use crate::delivery::{Message, Route};
use crate::engine::Engine;
use crate::jobs::{Next, Outcome};
use crate::wording::{self, Key};
use Part::{Basics, Card, Data, Organising, People, Safety};
pub use call::Call;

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

/// Each command's description, arguments, place in `/help` and work. Its name is that of its description, less `command_`.
const COMMANDS: &[(Key, &str, Part, Run)] = &[
    (Key::CommandFind, " TEXT", People, |call| call.send_text(Key::FindUsage, ())),
    (Key::CommandIntro, " HANDLE", People, people::intro),
    (Key::CommandSend, " HANDLE TEXT", People, people::send),
    (Key::CommandInbox, "", People, people::inbox),
    (Key::CommandWish, " TEXT", People, people::wish),
    (Key::CommandRounds, "", People, people::rounds),
    (Key::CommandProfile, " [text]", Card, card::profile),
    (Key::CommandHandle, " NEW", Card, card::handle),
    (Key::CommandHide, "", Card, |call| card::hide(call.tx, call.member, call.route)),
    (Key::CommandPause, "", Safety, |call| people::pause(call, true)),
    (Key::CommandResume, "", Safety, |call| people::pause(call, false)),
    (Key::CommandBlock, " HANDLE", Safety, |call| people::block(call, true)),
    (Key::CommandUnblock, " HANDLE", Safety, |call| people::block(call, false)),
    (Key::CommandReport, " HANDLE [why]", Safety, people::report),
    (Key::CommandMemory, "", Data, data::memory),
    (Key::CommandExport, "", Data, data::export),
    (Key::CommandForget, "", Data, data::forget),
    (Key::CommandPrivacy, "", Data, data::privacy),
    (Key::CommandStart, "", Basics, start),
    (Key::CommandHelp, "", Basics, help),
    (Key::CommandNew, "", Basics, |call| call.send_text(Key::NewConversation, ())),
    (Key::CommandLink, " [off]", Basics, data::link),
    (Key::CommandToken, " [revoke]", Basics, data::token),
    (Key::CommandAnnounce, " TEXT", Organising, organising::announce),
    (Key::CommandInvite, " [uses]", Organising, organising::invite),
    (Key::CommandOrganiser, " [remove] HANDLE", Organising, organising::organiser),
    (Key::CommandBan, " HANDLE", Organising, organising::ban),
    (Key::CommandUnban, " HANDLE", Organising, organising::unban),
];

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
        .map(|&(key, arguments, part, _)| {
            Ok(MenuEntry { name: name_of(key), arguments, part, about: wording::render(language, key, ())? })
        })
        .collect()
}

pub fn is_command(name: &str) -> bool {
    COMMANDS.iter().any(|(known, ..)| name_of(*known).eq_ignore_ascii_case(name))
}

fn name_of(description: Key) -> &'static str {
    description.name().trim_start_matches("command_")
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
            route
                .send(tx, Message::new(Key::FindResults, &found).offering(next_steps::choices(&found.people)))
        }));
    }
    let settings = connector.config.get();
    let mcp_url = connector.public_mcp_url(&settings);
    Ok(Next::Done.with(move |tx| {
        let call =
            Call { tx, settings: &settings, mcp_url: &mcp_url, member, route: &route, arguments: &arguments };
        match COMMANDS.iter().find(|(known, ..)| name_of(*known) == name) {
            Some((_, _, Organising, _)) if !organisers::is_one(tx, member)? => {
                call.send_text(Key::OrganisersOnly, ())
            }
            Some((_, usage, _, run)) => {
                if usage.contains("HANDLE") {
                    call.note_person()?;
                }
                run(&call)
            }
            None => name
                .strip_prefix("drop_")
                .map_or_else(|| call.send_text(Key::UnknownCommand, ()), |item| data::drop_item(&call, item)),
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
    call.send_text(Key::Start, values)
}

fn help(call: &Call<'_>) -> Result<()> {
    let commands = menu(call.route.language.as_deref(), organisers::is_one(call.tx, call.member)?)?;
    call.send_text(
        Key::Help,
        json!({ "has_model": Engine::is_configured(call.settings), "commands": commands }),
    )
}
