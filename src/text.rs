//! Small operations on people's text.

use aws_lc_rs::digest;

/// At most `limit` characters of `text`, ending in `…` if some were dropped.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.into();
    }
    let kept: String = text.chars().take(limit.saturating_sub(1)).collect();
    format!("{}…", kept.trim_end())
}

/// `text` on one line of at most `limit` characters, without control or direction-changing marks.
pub fn one_line(text: &str, limit: usize) -> String {
    let gap = |c: char| {
        c.is_whitespace() || c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let words: Vec<&str> = text.split(gap).filter(|word| !word.is_empty()).collect();
    clip(&words.join(" "), limit)
}

/// Markdown that shows exactly `text`, whatever stands around it.
///
/// Line ends and spaces that Markdown would trim become character references, so the text
/// cannot leave the quotation or list item it is placed in.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len() + 8);
    for (at, c) in text.char_indices() {
        let at_edge = at == 0 || at + c.len_utf8() == text.len();
        if c.is_whitespace() && (c != ' ' || at_edge) {
            escaped.push_str(&format!("&#{};", u32::from(c)));
        } else {
            if c.is_ascii_punctuation() {
                escaped.push('\\');
            }
            escaped.push(c);
        }
    }
    escaped
}

/// Whether `c` is a Latin letter, with or without an accent.
pub fn is_latin(c: char) -> bool {
    c.is_alphabetic() && c < '\u{370}'
}

/// 122 random bits as 32 hex digits: for ids and tokens that must not be guessed.
pub fn random_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// How a token is stored, so that a copy of the database gives no access.
pub fn hash(token: impl AsRef<[u8]>) -> [u8; 32] {
    sha256(&[token.as_ref()])
}

pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = digest::Context::new(&digest::SHA256);
    parts.iter().for_each(|part| context.update(part));
    let mut hash = [0; 32];
    hash.copy_from_slice(context.finish().as_ref());
    hash
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// The first few JSON objects in a model's reply, which may have prose or a code fence around them.
pub fn json_objects(reply: &str) -> impl Iterator<Item = serde_json::Value> {
    reply
        .match_indices('{')
        .take(8)
        .filter_map(|(start, _)| serde_json::Deserializer::from_str(&reply[start..]).into_iter().next()?.ok())
}

/// JSON as its reader will see it: `key: value` lines, with no quoting to hide a word from a check.
pub fn json_as_lines(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::String(words) => words.clone(),
        Value::Array(items) => items.iter().map(json_as_lines).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}: {}", json_as_lines(value)))
            .collect::<Vec<_>>()
            .join("\n"),
        other => other.to_string(),
    }
}
