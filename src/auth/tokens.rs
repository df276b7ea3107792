//! A member's personal token, with which their own MCP host acts for them. Only its hash is kept.

use anyhow::Result;

use crate::ids::MemberId;
use crate::store::{Db, Tx};
use crate::text;

const PREFIX: &str = "apl_";

/// Agents' tokens look the same, so that one rule keeps all of them out of messages.
pub fn generate() -> String {
    format!("{PREFIX}{}", text::random_token())
}

/// Makes a token. Any earlier one stops working.
pub fn issue(tx: &Tx<'_>, member: MemberId) -> Result<String> {
    let token = generate();
    tx.run(
        "INSERT OR REPLACE INTO personal_tokens (member_id, hash) VALUES (?, ?)",
        (member, text::hash(&token)),
    )?;
    Ok(token)
}

/// Returns whether there was one.
pub fn revoke(tx: &Tx<'_>, member: MemberId) -> Result<bool> {
    Ok(tx.run("DELETE FROM personal_tokens WHERE member_id = ?", [member])? > 0)
}

pub fn owner(db: &Db, token: &str) -> Result<Option<MemberId>> {
    db.value("SELECT member_id FROM personal_tokens WHERE hash = ?", [text::hash(token)])
}

/// `text` without any token.
pub fn scrub(text: &str) -> String {
    let mut parts = text.split(PREFIX);
    let mut scrubbed = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let digits = part.bytes().take_while(u8::is_ascii_hexdigit).count();
        scrubbed.push_str(PREFIX);
        scrubbed.push_str(&if digits >= 8 { format!("…{}", &part[digits..]) } else { part.into() });
    }
    scrubbed
}
