//! The Connector's system prompt for one member.

use std::sync::LazyLock;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::clock::{self, DAY};
use crate::community::members::{self, Member};
use crate::community::{MemberId, Profile, cards, memory, participation, proposals};
use crate::config::Settings;
use crate::engine::history::{self, Thread};
use crate::lifecycle::mentions::About;
use crate::matching::{introductions, rounds};
use crate::messaging::inbox;
use crate::store::Db;
use crate::{assets, text};

/// The rest are a `get_my_profile` away.
const INSIGHTS_SHOWN: usize = 12;

const ONBOARDING_TURNS: u32 = 20;

static PERSONA: LazyLock<String> = LazyLock::new(|| assets::file("prompts/persona.md"));

/// It enters the prompt as one line of JSON, so nothing a member wrote can pass for a rule.
#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    handle: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_language: Option<&'a str>,
    /// The private summary, unless the card says the same.
    #[serde(flatten)]
    profile: Option<Profile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    insights: Vec<String>,
    card: Option<Profile>,
    // Taps and deliveries happen outside the conversation, so the model learns of them here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_paused: bool,
    in_rounds: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_round: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    introductions: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    relays_today: Vec<String>,
    relays_awaiting_their_tap: u32,
}

/// What a turn starts from.
pub struct Briefing {
    pub member: Member,
    pub thread: Thread,
    /// The other members of whom the thread and the record tell.
    pub about: About,
    record: String,
    is_new: bool,
    /// The community's questions, while the member is still to be asked them.
    questions: Vec<String>,
}

pub fn briefing(db: &Db, settings: &Settings, member: MemberId) -> Result<Briefing> {
    let (member, thread) = (members::get(db, member)?, history::thread(db, member)?);
    let (memory, taking_part) = (memory::get(db, member.id)?, participation::get(db, member.id)?);
    let card = cards::get(db, member.id)?.map(|card| card.profile);
    let is_new = card.is_none()
        && memory.turns == 0
        && memory.profile.is_none()
        && thread.exchanges.is_empty()
        && !memory::has_activity(db, member.id)?;
    // A card ends the first day, and so does declining one for long enough.
    let is_onboarding = card.is_none() && memory.turns < ONBOARDING_TURNS;
    let questions =
        settings.community.questions().into_iter().filter(|_| is_onboarding).map(Into::into).collect();
    let introductions = introductions::current(db, member.id)?;
    let traffic = inbox::traffic(db, member.id, clock::now() - DAY)?;
    let next_round = settings.rounds.schedule.map(|_| rounds::next_at(db)).transpose()?.flatten();
    let record = Record {
        name: &member.name,
        handle: &member.handle,
        app_language: member.language.as_deref(),
        profile: memory.profile.filter(|profile| Some(profile) != card.as_ref()),
        insights: insights(db, member.id, &thread)?,
        card,
        is_paused: taking_part.is_paused,
        in_rounds: taking_part.in_rounds == Some(true),
        next_round: next_round.map(|at| settings.community.time_zone.show_with_weekday(at)),
        introductions: introductions
            .iter()
            .map(|one| json!({ "handle": one.handle, "stage": one.stage }))
            .collect(),
        relays_today: traffic.iter().map(describe).collect(),
        relays_awaiting_their_tap: proposals::open_relays(db, member.id)?,
    };
    let others =
        introductions.iter().map(|one| one.about_id).chain(traffic.iter().filter_map(|relay| relay.about_id));
    let mut about = About(others.collect());
    if !record.insights.is_empty() {
        about.add(&memory::insights_about(db, member.id)?);
    }
    thread.exchanges.iter().for_each(|exchange| about.add(&exchange.about));
    let record = serde_json::to_string(&record)?;
    Ok(Briefing { member, thread, about, record, is_new, questions })
}

impl Briefing {
    /// The system prompt. A guided model gets `actions`, by name and description, in place of the rules and the record.
    pub fn system(&self, settings: &Settings, actions: Option<Vec<(String, String)>>) -> Result<String> {
        let mut values = self.about_member();
        values["persona"] = settings.persona.prompt.as_ref().unwrap_or(&PERSONA).trim().into();
        values["today"] = settings.community.time_zone.day(clock::now()).into();
        values["community"] = json!(settings.community.name);
        values["purpose"] = json!(settings.community.purpose);
        values["actions"] = json!(actions);
        assets::prompt("connector", values)
    }

    /// The values of the prompt's part on the member.
    pub fn about_member(&self) -> Value {
        json!({ "is_new": self.is_new, "questions": self.questions, "record": self.record })
    }

    /// Lets go of the rest, which would otherwise be held while the model thinks.
    pub fn into_thread(self) -> Thread {
        self.thread
    }
}

fn describe(relay: &inbox::Traffic) -> String {
    match (relay.is_own, relay.is_delivered) {
        (true, true) => format!("sent to {}, delivered", relay.handle),
        (true, false) => format!("sent to {}, not yet delivered", relay.handle),
        (false, _) => format!("received from {}", relay.handle),
    }
}

/// The newest insights, less those whose saving the thread still shows: adding one here would
/// change the start of the prompt, and cost the provider's cache of all that follows.
fn insights(db: &Db, member: MemberId, thread: &Thread) -> Result<Vec<String>> {
    let calls = || {
        thread.exchanges.iter().flat_map(|exchange| &exchange.work).flat_map(|message| &message.tool_calls)
    };
    let mut insights = memory::insights(db, member, memory::INSIGHTS_KEPT)?;
    insights.retain(|insight| !calls().any(|call| call.function.arguments.contains(insight)));
    // Imported ones can be of any length.
    Ok(insights[insights.len().saturating_sub(INSIGHTS_SHOWN)..]
        .iter()
        .map(|insight| text::clip(insight, memory::INSIGHT_CHARS))
        .collect())
}
