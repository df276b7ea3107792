//! Commands about what is kept of a member, and who can get at it.

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::auth::tokens;
use crate::community::memory;
use crate::community::proposals::Proposal;
use crate::connector::data::{export, privacy};
use crate::connector::linking;
use crate::connector::sharing::Shared;
use crate::delivery::Message;
use crate::lifecycle::mentions;
use crate::matching::wishes;
use crate::wording::Key;
use crate::{jobs, text};

pub fn memory(call: &Call<'_>) -> Result<()> {
    match call.arguments {
        "" => show_memory(call),
        word if word.eq_ignore_ascii_case("clear") => call.propose(&Proposal::ClearMemory),
        fact if fact.chars().count() > memory::INSIGHT_CHARS => {
            call.send_text(Key::TooLong, json!({ "most": memory::INSIGHT_CHARS }))
        }
        fact => call.share(Shared::Insight(text::one_line(fact, usize::MAX))),
    }
}

fn show_memory(call: &Call<'_>) -> Result<()> {
    let (tx, member) = (call.tx, call.member);
    let values = json!({
            "profile": memory::get(tx, member)?.profile,
            "insights": memory::numbered_insights(tx, member, memory::INSIGHTS_KEPT)?,
            "wishes": wishes::of(tx, member)?,
    mentions::FIELD: memory::insights_about(tx, member)?,
        });
    call.send_text(Key::Memory, values)
}

/// `/drop_n7` and its like stand beside each item of `/memory`, where a tap sends them.
pub fn drop_item(call: &Call<'_>, item: &str) -> Result<()> {
    let (tx, member) = (call.tx, call.member);
    let about = memory::insights_about(tx, member)?;
    let dropped = match item.split_at_checked(1).map(|(kind, id)| (kind, id.parse())) {
        _ if item == "summary" => {
            // One that is being written would bring it back.
            jobs::cancel_line(tx, crate::connector::summarizer::KIND, &member.to_string())?;
            memory::drop_summary(tx, member)?
        }
        Some(("n", Ok(id))) => memory::drop_insight(tx, member, id)?,
        Some(("w", Ok(id))) => wishes::remove(tx, member, id)?,
        _ => None,
    };
    call.send_text(Key::MemoryDropped, json!({ "text": dropped, mentions::FIELD: about }))
}

pub fn export(call: &Call<'_>) -> Result<()> {
    export::send(call.tx, call.member, call.route)
}

pub fn forget(call: &Call<'_>) -> Result<()> {
    call.propose(&Proposal::Forget)
}

pub fn privacy(call: &Call<'_>) -> Result<()> {
    privacy::tell(call.tx, call.settings, call.route)
}

pub fn token(call: &Call<'_>) -> Result<()> {
    let (tx, member, url) = (call.tx, call.member, call.mcp_url);
    match call.arguments.to_lowercase().as_str() {
        "" => {
            let values =
                json!({ "token": tokens::issue(tx, member)?, "url": url, "is_local": url.is_loopback() });
            call.route.send(tx, Message::new(Key::TokenIssued, values).secret())
        }
        "revoke" => call.send_text(Key::TokenRevoked, json!({ "had_one": tokens::revoke(tx, member)? })),
        _ => call.send_text(Key::TokenUsage, ()),
    }
}

pub fn link(call: &Call<'_>) -> Result<()> {
    if call.arguments.eq_ignore_ascii_case("off") {
        return linking::end_sessions(call.tx, call.member, call.route);
    }
    linking::offer(call.tx, call.settings, call.member, call.route)
}
