//! The Connector's system prompt for one member.

use std::sync::LazyLock;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::community::{MemberId, Profile, members, memory};
use crate::config::Settings;
use crate::store::Db;
use crate::{assets, clock};

/// The rest are a `get_my_profile` away.
const INSIGHTS_SHOWN: u32 = 12;

static PERSONA: LazyLock<String> = LazyLock::new(|| assets::file("prompts/persona.md"));

/// It enters the prompt as one line of JSON, so nothing a member wrote can pass for a rule.
#[derive(Serialize)]
struct Record {
    name: String,
    handle: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_language: Option<String>,
    #[serde(flatten)]
    profile: Option<Profile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    insights: Vec<String>,
}

pub fn system(db: &Db, settings: &Settings, member: MemberId) -> Result<String> {
    let (who, memory) = (members::get(db, member)?, memory::get(db, member)?);
    let is_new = memory.turns == 0 && memory.profile.is_none();
    let insights = memory::insights(db, member, INSIGHTS_SHOWN)?;
    let record = Record {
        name: who.name,
        handle: who.handle,
        app_language: who.language,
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
