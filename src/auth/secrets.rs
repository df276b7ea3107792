//! Keeps what would let someone in out of prompts and transcripts.

use anyhow::Result;

use super::tokens;
use crate::store::Db;
use crate::text;

/// The length of [`text::random_token`], of which every link's key and every invite's code is one.
const SECRET_DIGITS: usize = 32;
/// Past this many look-ups in one text, whatever has the shape of a secret counts as one.
const MAX_LOOK_UPS: usize = 16;

/// `text` without any token, sign-in link or invite code. Members paste and forward these, to ask why they do not work.
pub fn scrub(db: &Db, text: &str) -> Result<String> {
    let (text, mut look_ups) = (tokens::scrub(text), 0..MAX_LOOK_UPS);
    let mut scrubbed = String::with_capacity(text.len());
    for part in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = part.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let has_shape = word.len() == SECRET_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        if has_shape && (look_ups.next().is_none() || is_live(db, word)?) {
            scrubbed.extend(["…", &part[word.len()..]]);
        } else {
            scrubbed.push_str(part);
        }
    }
    Ok(scrubbed)
}

fn is_live(db: &Db, word: &str) -> Result<bool> {
    let query = "SELECT 1 FROM keys WHERE hash = ?1 UNION ALL SELECT 1 FROM invites WHERE hash = ?1";
    db.exists(query, [text::hash(word.to_lowercase())])
}
