//! Members, and the channel accounts through which they are known and reached.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::outbox::{Channel, Route};
use super::{MemberId, departed, directory, handles, index};
use crate::clock::{self, Millis};
use crate::store::{Db, Tx, tallies};
use crate::text;

const NAME_CHARS: usize = 64;
/// Stands in for a name that is missing, or that may not be shown.
const NO_NAME: &str = "Member";

/// Someone as their channel describes them. Only `channel` and `address` say who they are.
#[derive(Clone, Debug, Deserialize, Serialize)]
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
    pub language: Option<String>,
}

/// Finds the account's member, making one on first contact, and keeps their name up to date.
pub fn arrive(tx: &Tx<'_>, account: &Account, names_are_screened: bool) -> Result<Arrival> {
    let name = tidy_name(&account.name);
    type Known = (MemberId, String, Option<String>, bool, Option<String>);
    let known: Option<Known> = tx.one(
        "SELECT id, accounts.name, username, reachable, language FROM accounts JOIN members ON id = member_id
         WHERE channel = ? AND address = ?",
        (account.channel, &account.address),
        |row| row.try_into(),
    )?;
    // Not every update says it.
    let mut language = account.language.as_deref().map(|tag| text::one_line(tag, 16));
    let (member, is_renamed, is_back, is_changed) = match known {
        Some((member, known_name, username, reachable, known_language)) => {
            language = language.or(known_language.clone());
            (
                member,
                known_name != name,
                !reachable,
                username != account.username || language != known_language,
            )
        }
        None => (join(tx, account, clock::now())?, true, false, true),
    };
    if is_renamed && names_are_screened {
        tx.run("UPDATE members SET unchecked_name = ? WHERE id = ?", (&name, member))?;
    } else if is_renamed {
        rename(tx, member, &name)?;
    }
    if is_renamed || is_back || is_changed {
        tx.run("UPDATE members SET language = ? WHERE id = ?", (&language, member))?;
        attach(tx, account, member)?;
    }
    Ok(Arrival { member, is_back, needs_name_check: is_renamed && names_are_screened, language })
}

pub fn of_account(db: &Db, account: &Account) -> Result<Option<MemberId>> {
    at_address(db, account.channel, &account.address)
}

pub fn at_address(db: &Db, channel: Channel, address: &str) -> Result<Option<MemberId>> {
    db.value("SELECT member_id FROM accounts WHERE channel = ? AND address = ?", (channel, address))
}

/// The member behind an account that another system knew, and whether they are new here.
pub fn adopt(tx: &Tx<'_>, account: &Account, joined_at: Millis) -> Result<(MemberId, bool)> {
    if let Some(member) = of_account(tx, account)? {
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

/// Where to send what a member did not just ask for. `None` while they cannot be reached, or are shut out.
pub fn home(db: &Db, member: MemberId) -> Result<Option<Route>> {
    // Telegram comes first, since it can notify them.
    let mut routes = db
        .all(
            "SELECT channel, address, language FROM accounts JOIN members ON id = member_id
             WHERE id = ? AND reachable AND standing = 'member' ORDER BY channel = 'web'",
            [member],
            |row| {
                Ok(Route {
                    channel: row.get(0)?,
                    address: row.get(1)?,
                    topic: None,
                    language: row.get(2)?,
                    mirror: None,
                })
            },
        )?
        .into_iter();
    Ok(routes.next().map(|first| Route { mirror: routes.next().map(|web| web.address), ..first }))
}

/// A member's account on `channel`.
pub fn account(db: &Db, member: MemberId, channel: Channel) -> Result<Option<Account>> {
    db.one(
        "SELECT address, name, username FROM accounts WHERE member_id = ? AND channel = ?",
        (member, channel),
        |row| {
            Ok(Account {
                channel,
                address: row.get(0)?,
                name: row.get(1)?,
                username: row.get(2)?,
                language: None,
            })
        },
    )
}

/// Gives a member an account on another channel.
pub fn link(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    departed::resume(tx, account, member)?;
    attach(tx, account, member)
}

/// Tells a member something at home, if they can be reached.
pub fn tell(tx: &Tx<'_>, member: MemberId, name: &str, values: impl Serialize) -> Result<()> {
    home(tx, member)?.map_or(Ok(()), |home| home.tell(tx, name, values))
}

/// Their @username, which only they may pass on.
pub fn username(db: &Db, member: MemberId) -> Result<Option<String>> {
    db.value("SELECT username FROM accounts WHERE member_id = ? AND username IS NOT NULL", [member])
}

/// The next members in the order of their ids.
pub fn after(db: &Db, after: MemberId, limit: u32) -> Result<Vec<MemberId>> {
    db.all("SELECT id FROM members WHERE id > ? ORDER BY id LIMIT ?", (after, limit), |row| row.get(0))
}

pub fn accounts(db: &Db, member: MemberId) -> Result<Vec<(Channel, String)>> {
    db.all("SELECT channel, address FROM accounts WHERE member_id = ?", [member], |row| row.try_into())
}

/// Deletes a member and every row that is theirs alone.
pub fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    for (channel, address) in accounts(tx, member)? {
        departed::record(tx, member, channel, &address)?;
    }
    tx.run("DELETE FROM members WHERE id = ?", [member]).map(drop)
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
