//! The accounts through which members are known, and which of them can be written to.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::chat::{ChannelId, Chat, Platform};
use crate::ids::MemberId;
use crate::store::{Db, Tx};

/// Someone as their channel describes them. Only `platform` and `address` say who they are.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Account {
    #[serde(rename = "channel")]
    pub platform: Platform,
    pub address: String,
    pub name: String,
    pub username: Option<String>,
    pub language: Option<String>,
}

impl Account {
    pub fn new(Chat { platform, address, .. }: Chat, name: String) -> Self {
        Self { platform, address, name, username: None, language: None }
    }

    pub fn chat(&self) -> Chat {
        self.platform.chat(&self.address)
    }
}

/// Makes `account` a member's, or brings it up to date.
pub fn save(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    tx.run(
        "INSERT INTO accounts (channel, address, member_id, name, username) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET name = ?4, username = ?5",
        (&account.platform, &account.address, member, &account.name, &account.username),
    )
    .map(drop)
}

/// The member whose private chat that is.
pub fn owner(db: &Db, chat: &Chat) -> Result<Option<MemberId>> {
    db.value(
        "SELECT member_id FROM accounts WHERE channel = ? AND address = ?",
        (&chat.platform, &chat.address),
    )
}

pub fn of(db: &Db, member: MemberId) -> Result<Vec<Account>> {
    db.all("SELECT channel, address, name, username FROM accounts WHERE member_id = ?", [member], |row| {
        let (platform, address, name, username) = row.try_into()?;
        Ok(Account { platform, address, name, username, language: None })
    })
}

pub fn on(db: &Db, member: MemberId, platform: &Platform) -> Result<Option<Account>> {
    Ok(of(db, member)?.into_iter().find(|account| account.platform == *platform))
}

/// Whether a member has a chat that works, if only one that they must look at.
pub fn is_reachable(db: &Db, member: MemberId) -> Result<bool> {
    db.exists("SELECT 1 FROM open_chats WHERE member_id = ?", [member])
}

/// A chat in which a member can be notified now, on `platform` if that is given.
pub fn notifiable(db: &Db, member: MemberId, platform: Option<&Platform>) -> Result<Option<Chat>> {
    db.one(
        "SELECT channel, address FROM open_chats WHERE member_id = ?1 AND notifies AND channel = coalesce(?2, channel)",
        (member, platform),
        |row| Ok(row.get::<_, Platform>(0)?.chat(row.get::<_, String>(1)?)),
    )
}

/// Records whether one bot can write to a member's chat. Another bot on the same platform is not affected.
pub fn set_open(tx: &Tx<'_>, channel: &ChannelId, member: MemberId, is_open: bool) -> Result<()> {
    let change = if is_open {
        "DELETE FROM closed_chats WHERE member_id = ? AND channel_id = ?"
    } else {
        "INSERT OR IGNORE INTO closed_chats (member_id, channel_id) VALUES (?, ?)"
    };
    tx.run(change, (member, channel)).map(drop)
}
