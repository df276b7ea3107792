//! The Connector's system prompt for one member.

use std::sync::LazyLock;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::clock::{self, DAY};
use crate::community::members::{self, Member};
use crate::community::{MemberId, Profile, cards, consent, memory};
use crate::config::Settings;
use crate::engine::history::{self, Thread};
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
    #[serde(flatten)]
    profile: Option<Profile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    insights: Vec<String>,
    has_card: bool,
    /// Taps and deliveries happen outside the conversation, so the model learns of them here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    relays_today: Vec<String>,
    relays_awaiting_their_tap: u32,
}

/// What a turn starts from.
pub struct Briefing {
    pub member: Member,
    pub system: String,
    pub thread: Thread,
}

pub fn briefing(db: &Db, settings: &Settings, member: MemberId) -> Result<Briefing> {
    let (member, thread) = (members::get(db, member)?, history::thread(db, member)?);
    Ok(Briefing { system: system(db, settings, &member, &thread)?, member, thread })
}

fn system(db: &Db, settings: &Settings, member: &Member, thread: &Thread) -> Result<String> {
    let memory = memory::get(db, member.id)?;
    let is_new = memory.turns == 0
        && memory.profile.is_none()
        && thread.exchanges.is_empty()
        && !memory::has_activity(db, member.id)?;
    let record = Record {
        name: &member.name,
        handle: &member.handle,
        app_language: member.language.as_deref(),
        profile: memory.profile,
        insights: insights(db, member.id, thread)?,
        has_card: cards::get(db, member.id)?.is_some(),
        relays_today: inbox::traffic(db, member.id, clock::now() - DAY)?,
        relays_awaiting_their_tap: consent::open_relays(db, member.id)?,
    };
    assets::prompt(
        "connector",
        json!({
            "persona": settings.persona.prompt.as_ref().unwrap_or(&PERSONA).trim(),
            "today": clock::date(clock::now()),
            "community": settings.community.name,
            "purpose": settings.community.purpose,
            // A card ends the first day, and so does declining one for long enough.
            "questions": (!record.has_card && memory.turns < ONBOARDING_TURNS).then(|| settings.community.questions()),
            "is_new": is_new,
            "record": serde_json::to_string(&record)?,
        }),
    )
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
