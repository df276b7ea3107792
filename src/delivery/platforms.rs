//! Which bot each platform has now. It is stored, so that a commit can tell who can be reached, server or no server.

use anyhow::Result;

use super::channel::Capabilities;
use super::chat::{ChannelId, Platform};
use crate::store::{Db, Tx};

/// How people find a bot.
pub struct Listing {
    pub platform: Platform,
    pub username: String,
    /// A link that opens a chat with it.
    pub link: String,
    /// With a payload at its end, a link that sends it `/start` and that payload.
    pub start_link: String,
    pub is_on: bool,
}

/// Records a platform's channel, or that it has none. Returns whether that is a change.
pub(super) fn set(
    tx: &Tx<'_>,
    platform: &Platform,
    channel: Option<&(ChannelId, Capabilities)>,
) -> Result<bool> {
    let Some((id, Capabilities { notifies, checks_group, .. })) = channel else {
        let off = "INSERT INTO channels (platform, is_on) VALUES (?, 0) ON CONFLICT DO UPDATE SET is_on = 0 WHERE is_on";
        return Ok(tx.run(off, [platform])? > 0);
    };
    let changed = tx.run(
        "INSERT INTO channels (platform, id, is_on, notifies, checks_group) VALUES (?1, ?2, 1, ?3, ?4)
         ON CONFLICT DO UPDATE SET id = ?2, is_on = 1, notifies = ?3, checks_group = ?4, username = iif(id IS ?2, username, NULL)
         WHERE (id, is_on, notifies, checks_group) IS NOT (?2, 1, ?3, ?4)",
        (platform, id, notifies, checks_group),
    )?;
    Ok(changed > 0)
}

/// Records how people find the bot `id`, which is or is about to be its platform's.
pub fn describe(tx: &Tx<'_>, id: &ChannelId, listing: &Listing) -> Result<()> {
    tx.run(
        "INSERT INTO channels (platform, id, is_on, username, link, start_link) VALUES (?1, ?2, 0, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET is_on = is_on AND id IS ?2, id = ?2, username = ?3, link = ?4, start_link = ?5",
        (&listing.platform, id, &listing.username, &listing.link, &listing.start_link),
    )
    .map(drop)
}

/// The bots whose names are known, those that are on first.
pub fn listings(db: &Db) -> Result<Vec<Listing>> {
    db.all(
        "SELECT platform, username, link, start_link, is_on FROM channels WHERE username IS NOT NULL ORDER BY is_on DESC, platform",
        [],
        |row| {
            let (platform, username, link, start_link, is_on) = row.try_into()?;
            Ok(Listing { platform, username, link, start_link, is_on })
        },
    )
}

/// Whether a platform brings messages to their readers. One that has never been started is taken to.
pub fn notifies(db: &Db, platform: &Platform) -> Result<bool> {
    Ok(db.value("SELECT notifies FROM channels WHERE platform = ?", [platform])?.unwrap_or(true))
}

/// Whether a platform can say who is in the community's group.
pub fn checks_group(db: &Db, platform: &Platform) -> Result<bool> {
    db.exists("SELECT 1 FROM channels WHERE platform = ? AND checks_group", [platform])
}
