//! Commands about what is kept of a member, and who can get at it.

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::community::consent::{self, Subject};
use crate::community::{memory, tokens};
use crate::connector::data::{export, privacy};
use crate::connector::linking;
use crate::connector::sharing::Shared;
use crate::matching::wishes;
use crate::{jobs, text};

pub fn memory(call: &Call<'_>) -> Result<()> {
    match call.arguments {
        "" => show_memory(call),
        word if word.eq_ignore_ascii_case("clear") => {
            consent::propose(call.tx, call.member, call.route, &Subject::ClearMemory, "clear_offer", ())
        }
        fact if fact.chars().count() > memory::INSIGHT_CHARS => {
            call.tell("too_long", json!({ "most": memory::INSIGHT_CHARS }))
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
    });
    call.tell("memory", values)
}

/// `/drop_n7` and its like stand beside each item of `/memory`, where a tap sends them.
pub fn drop_item(call: &Call<'_>, item: &str) -> Result<()> {
    let (tx, member) = (call.tx, call.member);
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
    call.tell("memory_dropped", json!({ "text": dropped }))
}

pub fn export(call: &Call<'_>) -> Result<()> {
    export::send(call.tx, call.member, call.route)
}

pub fn forget(call: &Call<'_>) -> Result<()> {
    consent::propose(call.tx, call.member, call.route, &Subject::Forget, "forget_offer", ())
}

pub fn privacy(call: &Call<'_>) -> Result<()> {
    privacy::tell(call.tx, call.settings, call.route)
}

pub fn token(call: &Call<'_>) -> Result<()> {
    let (tx, member, url) = (call.tx, call.member, call.mcp_url);
    match call.arguments.to_lowercase().as_str() {
        "" => call.route.confide(
            tx,
            "token_issued",
            json!({ "token": tokens::issue(tx, member)?, "url": url, "is_local": url.is_loopback() }),
        ),
        "revoke" => call.tell("token_revoked", json!({ "had_one": tokens::revoke(tx, member)? })),
        _ => call.tell("token_usage", ()),
    }
}

pub fn link(call: &Call<'_>) -> Result<()> {
    if call.arguments.eq_ignore_ascii_case("off") {
        return linking::end_sessions(call.tx, call.member, call.route);
    }
    linking::offer(call.tx, call.settings, call.member, call.route)
}
