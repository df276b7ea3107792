//! The Connector's system prompt for one member.

use std::sync::LazyLock;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::community::members::{self, Member};
use crate::community::{MemberId, Profile, memory};
use crate::config::Settings;
use crate::engine::history::{self, Thread};
use crate::store::Db;
use crate::{assets, clock, text};

/// The rest are a `get_my_profile` away.
const INSIGHTS_SHOWN: u32 = 12;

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
    // Imported ones can be of any length.
    let insights = memory::insights(db, member.id, INSIGHTS_SHOWN)?
        .iter()
        .map(|insight| text::clip(insight, memory::INSIGHT_CHARS))
        .collect();
    let record = Record {
        name: &member.name,
        handle: &member.handle,
        app_language: member.language.as_deref(),
        profile: memory.profile,
        insights,
    };
    assets::prompt(
        "connector",
        json!({
            "persona": settings.persona.prompt.as_ref().unwrap_or(&PERSONA).trim(),
            "today": clock::date(clock::now()),
            "is_new": is_new,
            "record": serde_json::to_string(&record)?,
        }),
    )
}
