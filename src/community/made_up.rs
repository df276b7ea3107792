//! The made-up members of the demo and of a rehearsal.

use anyhow::Result;
use serde::Deserialize;

use super::cards::{self, Author};
use super::members::{self, Account};
use super::outbox::Channel;
use super::{MemberId, Profile};
use crate::assets;
use crate::clock::Millis;
use crate::store::Tx;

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
        let account =
            Account { channel: Channel::Demo, address, name: self.name, username: None, language: None };
        let (member, _) = members::adopt(tx, &account, at)?;
        cards::publish_as_of(tx, member, &self.card, Author::Member, at).map(|()| member)
    }
}
