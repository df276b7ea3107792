//! Members: how an account becomes one, their names, and writing to them.

use anyhow::{Context, Result};
use serde::Serialize;

use super::{MemberId, departed, handles, index, names};
use crate::clock::{self, Millis};
use crate::delivery::accounts::{self, Account};
use crate::delivery::{Message, Route};
use crate::store::{Db, Tx, tallies};
use crate::text;
use crate::wording::Key;

const NAME_CHARS: usize = 64;
/// Stands in for a name that is missing, or that may not be shown.
const NO_NAME: &str = "Member";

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
    /// Their name now waits for [`settle_name`].
    pub needs_name_check: bool,
    pub language: Option<String>,
}

/// Finds the account's member, making one on first contact, and keeps their name up to date.
pub fn arrive(tx: &Tx<'_>, account: &Account, names_are_screened: bool) -> Result<Arrival> {
    let name = tidy_name(&account.name);
    type Known = (MemberId, String, Option<String>, Option<String>);
    let known: Option<Known> = tx.one(
        "SELECT id, accounts.name, username, language FROM accounts JOIN members ON id = member_id
         WHERE channel = ? AND address = ?",
        (&account.platform, &account.address),
        |row| row.try_into(),
    )?;
    // Not every update says it.
    let mut language = account.language.as_deref().map(|tag| text::one_line(tag, 16));
    let (member, is_renamed, is_changed) = match known {
        Some((member, known_name, username, known_language)) => {
            language = language.or(known_language.clone());
            (member, known_name != name, username != account.username || language != known_language)
        }
        None => (join(tx, account, clock::now())?, true, true),
    };
    if is_renamed && names_are_screened {
        tx.run("UPDATE members SET unchecked_name = ? WHERE id = ?", (&name, member))?;
    } else if is_renamed {
        rename(tx, member, &name)?;
    }
    if is_renamed || is_changed {
        tx.run("UPDATE members SET language = ? WHERE id = ?", (&language, member))?;
        attach(tx, account, member)?;
    }
    Ok(Arrival { member, needs_name_check: is_renamed && names_are_screened, language })
}

/// The member behind an account that another system knew, and whether they are new here.
pub fn adopt(tx: &Tx<'_>, account: &Account, joined_at: Millis) -> Result<(MemberId, bool)> {
    if let Some(member) = accounts::owner(tx, &account.chat())? {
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
        "INSERT INTO members (id, uid, name, joined_at) VALUES (?, ?, ?, ?)",
        (id, text::random_token(), NO_NAME, at),
    )?;
    tallies::add(tx, at, tallies::JOINED, 0)?;
    departed::resume(tx, account, id)?;
    tx.run("INSERT INTO memories (member_id) VALUES (?)", [id])?;
    Ok(id)
}

fn attach(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    accounts::save(tx, &Account { name: tidy_name(&account.name), ..account.clone() }, member)
}

fn rename(tx: &Tx<'_>, member: MemberId, name: &str) -> Result<()> {
    let (whole, first) = names::name_keys(name);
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

/// Whether they are neither banned, lapsed nor erased.
pub fn is_in(db: &Db, member: MemberId) -> Result<bool> {
    db.exists("SELECT 1 FROM members WHERE id = ? AND standing = 'member'", [member])
}

/// What outside systems know a member by, unless they are shut out.
pub fn uid_if_in(db: &Db, member: MemberId) -> Result<Option<String>> {
    db.value("SELECT uid FROM members WHERE id = ? AND standing = 'member'", [member])
}

/// The route for what a member did not just ask for. `None` if they are shut out.
pub fn home(db: &Db, member: MemberId) -> Result<Option<Route>> {
    let language = db.value("SELECT language FROM members WHERE id = ? AND standing = 'member'", [member])?;
    Ok(language.map(|language| Route::to_member(member, language)))
}

/// Gives a member an account on another channel.
pub fn link(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    departed::resume(tx, account, member)?;
    attach(tx, account, member)
}

/// Sends a member something that they did not just ask for, unless they are shut out.
pub fn send(tx: &Tx<'_>, member: MemberId, message: Message) -> Result<()> {
    home(tx, member)?.map_or(Ok(()), |home| home.send(tx, message))
}

/// The same for an entry of the wording.
pub fn send_text(tx: &Tx<'_>, member: MemberId, key: Key, values: impl Serialize) -> Result<()> {
    send(tx, member, Message::new(key, values))
}

/// Their @username, which only they may pass on.
pub fn username(db: &Db, member: MemberId) -> Result<Option<String>> {
    db.value("SELECT username FROM accounts WHERE member_id = ? AND username IS NOT NULL", [member])
}

/// The next members in the order of their ids.
pub fn after(db: &Db, after: Option<MemberId>, limit: u32) -> Result<Vec<MemberId>> {
    db.all("SELECT id FROM members WHERE id > coalesce(?, 0) ORDER BY id LIMIT ?", (after, limit), |row| {
        row.get(0)
    })
}

/// Deletes a member, and with them every row that is theirs alone.
pub(super) fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM members WHERE id = ?", [member]).map(drop)
}
