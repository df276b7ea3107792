//! The few named values that belong to the instance as a whole.

use anyhow::{Context, Result};

use super::{Db, Tx};

/// The name of the [`value`] that says where the server's pages were when it last started.
pub const BASE_URL: &str = "web.url";

/// A secret that is made on first use and then kept.
pub fn lasting_secret(tx: &Tx<'_>, name: &str) -> Result<String> {
    if let Some(known) = value(tx, name)? {
        return Ok(known);
    }
    let secret = crate::text::random_token();
    set_value(tx, name, &secret)?;
    Ok(secret)
}

/// What every signing key is derived from. It is made with the database.
pub fn signing_secret(db: &Db) -> Result<String> {
    value(db, "signing_secret")?.context("the database has lost its signing secret")
}

/// Recognises `text` again without keeping it.
pub fn fingerprint(db: &Db, text: &str) -> Result<String> {
    Ok(crate::text::hex(&crate::text::sha256(&[
        b"fingerprint",
        signing_secret(db)?.as_bytes(),
        text.as_bytes(),
    ])))
}

/// One of the few facts about this instance as a whole.
pub fn value(db: &Db, name: &str) -> Result<Option<String>> {
    db.value("SELECT value FROM instance WHERE name = ?", [name])
}

pub fn set_value(tx: &Tx<'_>, name: &str, value: &str) -> Result<()> {
    tx.run("INSERT OR REPLACE INTO instance (name, value) VALUES (?, ?)", [name, value])?;
    Ok(())
}
