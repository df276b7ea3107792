//! Members, and the channel accounts through which they are known and reached.

use anyhow::{Context, Result};
use serde::Serialize;

use super::outbox::{Channel, Route};
use super::{MemberId, directory, handles, index};
use crate::clock::{self, Millis};
use crate::store::{Db, Tx};
use crate::text;

const NAME_CHARS: usize = 64;
/// Stands in for a name that is missing, or that may not be shown.
const NO_NAME: &str = "Member";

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
    /// As other members see it.
    pub name: String,
    /// A name that no one else sees until the screener has passed it.
    pub unchecked_name: Option<String>,
    pub language: Option<String>,
}

/// The member behind an account that has just written.
pub struct Arrival {
    pub member: MemberId,
    /// They could not be reached until now.
    pub is_back: bool,
    /// Their name now waits for [`settle_name`].
    pub needs_name_check: bool,
}

/// Finds the account's member, making one on first contact, and keeps their name up to date.
pub fn arrive(tx: &Tx<'_>, account: &Account, names_are_screened: bool) -> Result<Arrival> {
    let name = tidy_name(&account.name);
    let known: Option<(MemberId, String, Option<String>, bool)> = tx.one(
        "SELECT member_id, name, username, reachable FROM accounts WHERE channel = ? AND address = ?",
        (account.channel, &account.address),
        |row| row.try_into(),
    )?;
    let (member, is_renamed, is_back) = match known {
        Some((member, known_name, username, true)) if known_name == name && username == account.username => {
            return Ok(Arrival { member, is_back: false, needs_name_check: false });
        }
        Some((member, known_name, _, reachable)) => (member, known_name != name, !reachable),
        None => (join(tx, account, clock::now())?, true, false),
    };
    if is_renamed && names_are_screened {
        tx.run("UPDATE members SET unchecked_name = ? WHERE id = ?", (&name, member))?;
    } else if is_renamed {
        rename(tx, member, &name)?;
    }
    attach(tx, account, member)?;
    Ok(Arrival { member, is_back, needs_name_check: is_renamed && names_are_screened })
}

/// The member behind an account that another system knew, and whether they are new here.
pub fn adopt(tx: &Tx<'_>, account: &Account, joined_at: Millis) -> Result<(MemberId, bool)> {
    if let Some(member) = tx.value(
        "SELECT member_id FROM accounts WHERE channel = ? AND address = ?",
        (account.channel, &account.address),
    )? {
        return Ok((member, false));
    }
    let member = join(tx, account, joined_at)?;
    rename(tx, member, &tidy_name(&account.name))?;
    attach(tx, account, member)?;
    Ok((member, true))
}

/// Shows or drops the name that was waiting. Returns false if that is no longer `name`.
pub fn settle_name(tx: &Tx<'_>, member: MemberId, name: &str, is_allowed: bool) -> Result<bool> {
    if tx
        .run("UPDATE members SET unchecked_name = NULL WHERE id = ? AND unchecked_name = ?", (member, name))?
        == 0
    {
        return Ok(false);
    }
    let known = get(tx, member)?;
    // Until a first name has passed, the handle is made from words that no one has checked.
    let shown = if is_allowed { name } else { NO_NAME };
    if known.name == NO_NAME {
        handles::base_on(tx, member, &known.handle, shown)?;
    }
    if is_allowed {
        rename(tx, member, name)?;
    }
    Ok(true)
}

/// A member who cannot be found by name until they are given one.
fn join(tx: &Tx<'_>, account: &Account, at: Millis) -> Result<MemberId> {
    let id = handles::new_member(tx, &account.name)?;
    tx.run(
        "INSERT INTO members (id, uid, name, language, joined_at) VALUES (?, ?, ?, ?, ?)",
        (
            id,
            text::random_token(),
            NO_NAME,
            account.language.as_deref().map(|tag| text::one_line(tag, 16)),
            at,
        ),
    )?;
    tx.run("INSERT INTO memories (member_id) VALUES (?)", [id])?;
    Ok(id)
}

fn attach(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    tx.run(
        "INSERT OR REPLACE INTO accounts (channel, address, member_id, name, username) VALUES (?, ?, ?, ?, ?)",
        (account.channel, &account.address, member, tidy_name(&account.name), &account.username),
    )?;
    Ok(())
}

fn rename(tx: &Tx<'_>, member: MemberId, name: &str) -> Result<()> {
    let (whole, first) = directory::name_keys(name);
    tx.run(
        "UPDATE members SET name = ?, name_key = ?, first_name_key = ?, unchecked_name = NULL WHERE id = ?",
        (name, whole, first, member),
    )?;
    index::update(tx, member)
}

fn tidy_name(name: &str) -> String {
    Some(text::one_line(name, NAME_CHARS)).filter(|name| !name.is_empty()).unwrap_or_else(|| NO_NAME.into())
}

pub fn get(db: &Db, id: MemberId) -> Result<Member> {
    db.one("SELECT members.uid, handle, name, unchecked_name, language FROM members JOIN identities USING (id) WHERE id = ?", [id], |row| {
        Ok(Member { id, uid: row.get(0)?, handle: row.get(1)?, name: row.get(2)?, unchecked_name: row.get(3)?, language: row.get(4)? })
    })?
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
