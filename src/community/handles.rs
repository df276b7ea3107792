//! Handles: one namespace for members and agents, in which no name is ever given out twice.

use anyhow::Result;

use super::identities;
use crate::ids::IdentityId;
use crate::store::{self, Db, Tx};
use crate::{clock, ids};

pub const RULE: &str = "a name is 3 to 32 lower-case letters and digits, in words joined by -";
/// A handle is never freed, so each member gets only so many.
const MAX_HELD: usize = 6;

#[derive(serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Chosen {
    Done,
    Malformed,
    Taken,
    TooMany,
}

pub fn is_well_formed(handle: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    (3..=32).contains(&handle.len()) && handle.split('-').all(is_word)
}

/// Whether anyone holds it, or ever did.
pub fn is_taken(db: &Db, handle: &str) -> Result<bool> {
    Ok(last_holder(db, handle)?.is_some())
}

/// Gives a member the handle that they asked for. Their earlier ones still reach them.
pub fn choose(tx: &Tx<'_>, id: IdentityId, handle: &str) -> Result<Chosen> {
    let held = held_by(tx, id)?;
    if held.iter().any(|known| known == handle) {
        return tx.run("UPDATE identities SET handle = ? WHERE id = ?", (handle, id)).map(|_| Chosen::Done);
    }
    Ok(if !is_well_formed(handle) {
        Chosen::Malformed
    } else if is_taken(tx, handle)? {
        Chosen::Taken
    } else if held.len() >= MAX_HELD {
        Chosen::TooMany
    } else {
        give(tx, id, handle).map(|()| Chosen::Done)?
    })
}

pub fn held_by(db: &Db, id: IdentityId) -> Result<Vec<String>> {
    db.all("SELECT handle FROM handles WHERE identity_id = ?", [id], |row| row.get(0))
}

/// Who held `handle`, even if they have been erased.
pub fn last_holder(db: &Db, handle: &str) -> Result<Option<IdentityId>> {
    db.value(
        "SELECT identity_id FROM handles WHERE handle IN (?, ?)",
        (handle, store::fingerprint(db, handle)?),
    )
}

/// Retires an identity under a handle that says nothing of it.
pub fn anonymise(tx: &Tx<'_>, id: IdentityId) -> Result<()> {
    give(tx, id, &unused(tx, "former")?)?;
    retire(tx, id)
}

/// An erased member's earlier handles are made from a name, so only their fingerprints stay taken.
pub(super) fn erase(tx: &Tx<'_>, id: IdentityId) -> Result<()> {
    let anonymous = identities::get(tx, id)?.handle;
    for handle in held_by(tx, id)?.into_iter().filter(|handle| *handle != anonymous) {
        tx.run("UPDATE handles SET handle = ? WHERE handle = ?", (store::fingerprint(tx, &handle)?, handle))?;
    }
    Ok(())
}

fn give(tx: &Tx<'_>, id: IdentityId, handle: &str) -> Result<()> {
    tx.run("UPDATE identities SET handle = ? WHERE id = ?", (handle, id))?;
    tx.run("INSERT INTO handles (handle, identity_id) VALUES (?, ?)", (handle, id)).map(drop)
}

/// Makes an identity whose handle is based on `name`, and returns its id.
pub fn new_member(tx: &Tx<'_>, name: &str) -> Result<IdentityId> {
    create(tx, "member", &unused(tx, name)?, None)
}

/// The caller has checked that `name` is free.
pub fn new_agent(tx: &Tx<'_>, name: &str, principal: Option<&str>) -> Result<IdentityId> {
    create(tx, "agent", name, principal)
}

/// No one can be reached by the identity's handles any more, and no one else can have them.
pub fn retire(tx: &Tx<'_>, id: IdentityId) -> Result<()> {
    tx.run("UPDATE identities SET is_removed = 1 WHERE id = ?", [id]).map(drop)
}

fn create(tx: &Tx<'_>, kind: &str, handle: &str, principal: Option<&str>) -> Result<IdentityId> {
    let row = (kind, ids::encode("agt_", ids::random::<16>()), handle, principal, clock::now());
    let id = tx.insert(
        "INSERT INTO identities (kind, uid, handle, principal, created_at) VALUES (?, ?, ?, ?, ?)",
        row,
    )?;
    tx.run("INSERT INTO handles (handle, identity_id) VALUES (?, ?)", (handle, id))?;
    Ok(id)
}

/// Gives an identity a handle based on `name`, unless `current` is one. The old one stays theirs.
pub fn base_on(tx: &Tx<'_>, id: IdentityId, current: &str, name: &str) -> Result<()> {
    if current.rsplit_once('-').is_none_or(|(known, _)| known != stem(name)) {
        give(tx, id, &unused(tx, name)?)?;
    }
    Ok(())
}

fn stem(name: &str) -> String {
    let first =
        name.split_whitespace().find(|word| word.chars().any(char::is_alphanumeric)).unwrap_or_default();
    let letters: String = first.chars().filter(|c| c.is_alphanumeric()).collect();
    let stem: String = deunicode::deunicode(&letters)
        .to_lowercase()
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(20)
        .collect();
    if stem.is_empty() { "member".into() } else { stem }
}

/// A first name and a number, such as `ana-27`. With the number a handle is never mistaken for a
/// name, so "tell sam" cannot silently mean whichever Sam came first.
fn unused(tx: &Tx<'_>, name: &str) -> Result<String> {
    let stem = stem(name);
    let mut ceiling: u32 = 100;
    loop {
        let handle = format!("{stem}-{}", fastrand::u32(10..ceiling));
        if !is_taken(tx, &handle)? {
            return Ok(handle);
        }
        ceiling = ceiling.saturating_mul(3);
    }
}
