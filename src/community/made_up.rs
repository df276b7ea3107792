//! The made-up members of the demo and of a rehearsal.

use anyhow::Result;
use serde::Deserialize;

use super::{Author, MemberId, Profile, cards, members};
use crate::assets;
use crate::clock::Millis;
use crate::delivery::Platform;
use crate::delivery::accounts::Account;
use crate::store::Tx;

/// Where made-up members have their accounts.
pub const PLATFORM: Platform = Platform::new("demo");

#[derive(Deserialize)]
pub struct MadeUp {
    pub name: String,
    #[serde(flatten)]
    pub card: Profile,
}

pub fn people() -> Result<Vec<MadeUp>> {
    Ok(serde_json::from_str(&assets::file("demo/members.json"))?)
}

impl MadeUp {
    /// Makes them a member as of `at`, with their card published. `address` must be new on the demo's channel.
    pub fn join(self, tx: &Tx<'_>, address: String, at: Millis) -> Result<MemberId> {
        let account = Account::new(PLATFORM.chat(address), self.name);
        let (member, _) = members::adopt(tx, &account, at)?;
        cards::publish_as_of(tx, member, &self.card, Author::Member, at).map(|()| member)
    }
}
