//! Replying in a chat to a message from a member or an agent answers them, not the Connector.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{asking, posts, relay};
use crate::clock::{self, DAY};
use crate::community::outbox::{Channel, Outgoing, Route, Step};
use crate::community::{MemberId, identities};
use crate::config::Settings;
use crate::store::{Db, Json, Tx};

/// After this, a reply goes to the Connector like any other message.
const KEPT_FOR: clock::Millis = 90 * DAY;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Conversation(i64),
    /// Someone with whom there may be no conversation yet.
    Member(MemberId),
    Field {
        collective: i64,
        field: usize,
    },
}

/// Notes what a reply to the message that its channel knows as `receipt` will mean.
pub fn remember(tx: &Tx<'_>, message: &Outgoing, receipt: &str) -> Result<()> {
    let Some(target) = &message.reply_target else { return Ok(()) };
    tx.run(
        "INSERT OR REPLACE INTO reply_targets (channel, address, receipt, target, created_at) VALUES (?, ?, ?, ?, ?)",
        (message.to.channel, &message.to.address, receipt, Json(target), clock::now()),
    )
    .map(drop)
}

pub fn target(db: &Db, route: &Route, receipt: &str) -> Result<Option<Target>> {
    let query = "SELECT target FROM reply_targets WHERE channel = ? AND address = ? AND receipt = ?";
    Ok(db.value(query, (route.channel, &route.address, receipt))?.map(|Json(target)| target))
}

pub fn answer(
    tx: &Tx<'_>,
    settings: &Settings,
    member: MemberId,
    route: &Route,
    target: &Target,
    text: &str,
) -> Result<()> {
    let send = |others: &[_]| {
        let sent = relay::fault_in(text)
            .map_or_else(|| relay::send_to_all(tx, settings, member, others, text.trim()), Ok)?;
        route.say("relay_result", sent)
    };
    let notice = match *target {
        Target::Conversation(conversation) => send(&posts::others(tx, conversation, member)?)?,
        Target::Member(other) => send(&[identities::get(tx, other)?])?,
        Target::Field { collective, field } => {
            match asking::typed(tx, member, route, collective, field, text)? {
                Step::Taken | Step::Repeatable => return Ok(()),
                Step::Remark(remark) => crate::text::escape_markdown(&remark),
            }
        }
    };
    // A correction is likely to be sent as a reply to this.
    let reply_target = matches!(target, Target::Field { .. }).then(|| serde_json::json!(target));
    Outgoing { reply_target, ..route.message(notice) }.send(tx)
}

pub fn erase_in(tx: &Tx<'_>, channel: Channel, address: &str) -> Result<()> {
    tx.run("DELETE FROM reply_targets WHERE channel = ? AND address = ?", (channel, address)).map(drop)
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM reply_targets WHERE created_at < ?", [clock::now() - KEPT_FOR]).map(drop)
}
