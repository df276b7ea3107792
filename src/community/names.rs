//! The form that names are compared in: without case or accents.

use crate::text;

/// A name and its first word, in the form that names are compared in.
pub(super) fn name_keys(name: &str) -> (String, String) {
    let fold = |text: &str| text::one_line(&deunicode::deunicode(text).to_lowercase(), 200);
    (fold(name), fold(name.split_whitespace().next().unwrap_or_default()))
}

pub fn typed_key(typed: &str) -> String {
    let (key, _) = name_keys(typed.trim().trim_end_matches([',', ':']));
    key.trim_start_matches("agent:").trim_start_matches('@').into()
}
