//! What a reply to a message answers. This outlasts the transcript, since the message does in its chat.

use anyhow::Result;
use serde_json::Value;

use super::chat::{ChannelId, Chat};
use crate::clock::{self, DAY, Millis};
use crate::ids::MemberId;
use crate::store::{Db, Json, Tx};

/// After this, a reply goes to the Connector like any other message.
const KEPT_FOR: Millis = 90 * DAY;

/// Notes what a reply to the message that `channel` knows as `receipt` will mean.
pub(super) fn remember(
    tx: &Tx<'_>,
    channel: &ChannelId,
    chat: &Chat,
    receipt: &str,
    target: &Value,
) -> Result<()> {
    tx.run(
        "INSERT OR REPLACE INTO reply_targets (channel, address, receipt, target, created_at) VALUES (?, ?, ?, ?, ?)",
        (channel, &chat.address, receipt, Json(target), clock::now()),
    )
    .map(drop)
}

pub fn get(db: &Db, channel: &ChannelId, chat: &Chat, receipt: &str) -> Result<Option<Value>> {
    let query = "SELECT target FROM reply_targets WHERE channel = ? AND address = ? AND receipt = ?";
    Ok(db.value(query, (channel, &chat.address, receipt))?.map(|Json(target)| target))
}

/// Gives `channel` the targets and closed chats from before format 4, which named only its platform.
pub fn adopt(tx: &Tx<'_>, platform: &super::chat::Platform, channel: &ChannelId) -> Result<()> {
    tx.run("UPDATE OR IGNORE reply_targets SET channel = ? WHERE channel = ?", (channel, platform))?;
    tx.run("UPDATE OR IGNORE closed_chats SET channel_id = ? WHERE channel_id = ?", (channel, platform))
        .map(drop)
}

/// Deletes those of a member's chats, with whichever bot.
pub(super) fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run(
        "DELETE FROM reply_targets WHERE EXISTS (
             SELECT 1 FROM accounts WHERE member_id = ? AND accounts.address = reply_targets.address
                 AND (reply_targets.channel || ':') GLOB (accounts.channel || ':*'))",
        [member],
    )
    .map(drop)
}

pub(super) fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM reply_targets WHERE created_at < ?", [clock::now() - KEPT_FOR]).map(drop)
}
