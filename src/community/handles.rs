//! Handles: one namespace for members and agents, in which no name is ever given out twice.

use anyhow::Result;

use crate::store::Tx;
use crate::{clock, ids};

/// Makes an identity whose handle is based on `name`, and returns its id.
pub fn new_member(tx: &Tx<'_>, name: &str) -> Result<i64> {
    create(tx, "member", &unused(tx, name)?, None)
}

/// The caller has checked that `name` is free.
pub fn new_agent(tx: &Tx<'_>, name: &str, principal: Option<&str>) -> Result<i64> {
    create(tx, "agent", name, principal)
}

/// No one can be reached by the identity's handles any more, and no one else can have them.
pub fn retire(tx: &Tx<'_>, id: i64) -> Result<()> {
    tx.run("UPDATE identities SET is_removed = 1 WHERE id = ?", [id]).map(drop)
}

fn create(tx: &Tx<'_>, kind: &str, handle: &str, principal: Option<&str>) -> Result<i64> {
    let row = (kind, ids::encode("agt_", ids::random::<16>()), handle, principal, clock::now());
    let id = tx.insert(
        "INSERT INTO identities (kind, uid, handle, principal, created_at) VALUES (?, ?, ?, ?, ?)",
        row,
    )?;
    tx.run("INSERT INTO handles (handle, identity_id) VALUES (?, ?)", (handle, id))?;
    Ok(id)
}

/// Gives an identity a handle based on `name`, unless `current` is one. The old one stays theirs.
pub fn base_on(tx: &Tx<'_>, id: i64, current: &str, name: &str) -> Result<()> {
    if current.rsplit_once('-').is_none_or(|(known, _)| known != stem(name)) {
        let handle = unused(tx, name)?;
        tx.run("UPDATE identities SET handle = ? WHERE id = ?", (&handle, id))?;
        tx.run("INSERT INTO handles (handle, identity_id) VALUES (?, ?)", (&handle, id))?;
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
        if !tx.exists("SELECT 1 FROM handles WHERE handle = ?", [&handle])? {
            return Ok(handle);
        }
        ceiling = ceiling.saturating_mul(3);
    }
}
