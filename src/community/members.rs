//! Members, and the channel accounts through which they are known and reached.

use anyhow::{Context, Result};
use serde::Serialize;

use super::outbox::{Channel, Route};
use super::{MemberId, directory, handles};
use crate::store::{Db, Tx};
use crate::{clock, text};

const NAME_CHARS: usize = 64;

/// Someone as their channel describes them. Only `channel` and `address` say who they are.
#[derive(Clone, Debug)]
pub struct Account {
    pub channel: Channel,
    pub address: String,
    pub name: String,
    pub username: Option<String>,
    pub language: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub id: MemberId,
    pub uid: String,
    pub handle: String,
    pub name: String,
    pub language: Option<String>,
}

/// The member behind an account that has just written.
pub struct Arrival {
    pub member: MemberId,
    /// They could not be reached until now.
    pub is_back: bool,
}

/// Finds the account's member, making one on first contact, and keeps their name up to date.
pub fn arrive(tx: &Tx<'_>, account: &Account) -> Result<Arrival> {
    let name = Some(text::one_line(&account.name, NAME_CHARS))
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "Member".into());
    let known: Option<(MemberId, String, Option<String>, bool)> = tx.one(
        "SELECT member_id, name, username, reachable FROM accounts WHERE channel = ? AND address = ?",
        (account.channel, &account.address),
        |row| row.try_into(),
    )?;
    let arrival = match known {
        Some((member, known_name, username, true)) if known_name == name && username == account.username => {
            return Ok(Arrival { member, is_back: false });
        }
        Some((member, known_name, _, reachable)) => {
            if known_name != name {
                rename(tx, member, &name)?;
            }
            Arrival { member, is_back: !reachable }
        }
        None => Arrival { member: join(tx, &name, account.language.as_deref())?, is_back: false },
    };
    tx.run(
        "INSERT OR REPLACE INTO accounts (channel, address, member_id, name, username) VALUES (?, ?, ?, ?, ?)",
        (account.channel, &account.address, arrival.member, &name, &account.username),
    )?;
    Ok(arrival)
}

fn join(tx: &Tx<'_>, name: &str, language: Option<&str>) -> Result<MemberId> {
    let id = handles::new_member(tx, name)?;
    let (whole, first) = directory::name_keys(name);
    tx.run(
        "INSERT INTO members (id, uid, name, name_key, first_name_key, language, joined_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (id, text::random_token(), name, whole, first, language.map(|tag| text::one_line(tag, 16)), clock::now()),
    )?;
    tx.run("INSERT INTO memories (member_id) VALUES (?)", [id])?;
    Ok(id)
}

fn rename(tx: &Tx<'_>, member: MemberId, name: &str) -> Result<()> {
    let (whole, first) = directory::name_keys(name);
    tx.run(
        "UPDATE members SET name = ?, name_key = ?, first_name_key = ? WHERE id = ?",
        (name, whole, first, member),
    )?;
    Ok(())
}

pub fn get(db: &Db, id: MemberId) -> Result<Member> {
    db.one(
        "SELECT uid, handle, name, language FROM members JOIN identities USING (id) WHERE id = ?",
        [id],
        |row| {
            Ok(Member { id, uid: row.get(0)?, handle: row.get(1)?, name: row.get(2)?, language: row.get(3)? })
        },
    )?
    .with_context(|| format!("there is no member {id}"))
}

/// Where to send what a member did not just ask for. `None` while they cannot be reached.
pub fn home(db: &Db, member: MemberId) -> Result<Option<Route>> {
    db.one("SELECT channel, address FROM accounts WHERE member_id = ? AND reachable", [member], |row| {
        Ok(Route { channel: row.get(0)?, address: row.get(1)?, topic: None })
    })
}

/// Records whether an account takes messages. Returns its member if that is news.
pub fn set_reachable(
    tx: &Tx<'_>,
    channel: Channel,
    address: &str,
    reachable: bool,
) -> Result<Option<MemberId>> {
    tx.value(
        "UPDATE accounts SET reachable = ?3 WHERE channel = ?1 AND address = ?2 AND reachable != ?3 RETURNING member_id",
        (channel, address, reachable),
    )
}
