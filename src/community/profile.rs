//! A description of a member. The same shape serves as private memory and, once published, as a card.

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Profile {
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interests: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub looking_for: String,
}

impl Profile {
    pub const SUMMARY_CHARS: usize = 1000;

    /// A profile held to the size of a card, from text that no one has checked.
    pub fn bounded<'a>(
        summary: &str,
        interests: impl IntoIterator<Item = &'a str>,
        looking_for: &str,
    ) -> Self {
        let mut kept: Vec<String> = Vec::new();
        for interest in interests.into_iter().map(|interest| text::one_line(interest, 40)) {
            if kept.len() < 12
                && !interest.is_empty()
                && !kept.iter().any(|known| known.eq_ignore_ascii_case(&interest))
            {
                kept.push(interest);
            }
        }
        Self {
            summary: text::one_line(summary, Self::SUMMARY_CHARS),
            interests: kept,
            looking_for: text::one_line(looking_for, 300),
        }
    }
}
