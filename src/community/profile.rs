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

/// A profile that others can read, or could.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Card {
    pub profile: Profile,
    pub author: Author,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    Member,
    Model,
}

impl Profile {
    pub const SUMMARY_CHARS: usize = 1000;

    /// A card as a member typed it. A line that starts with one of a field's labels and a colon fills
    /// that field, if all of it fits there.
    pub fn typed(text: &str, interests_labels: &[String], looking_for_labels: &[String]) -> Self {
        let (mut profile, mut summary) = (Self::default(), Vec::new());
        for line in text.split('\n') {
            let (label, value) = line.split_once([':', '：']).unwrap_or_default();
            let is = |labels: &[String]| {
                labels.iter().any(|known| known.to_lowercase() == label.trim().to_lowercase())
            };
            let listed: Vec<&str> =
                value.split([',', ';', '、']).map(str::trim).filter(|item| !item.is_empty()).collect();
            let fields = Self::bounded("", listed.iter().copied(), value);
            if is(interests_labels)
                && profile.interests.is_empty()
                && !listed.is_empty()
                && fields.interests == listed
            {
                profile.interests = fields.interests;
            } else if is(looking_for_labels)
                && profile.looking_for.is_empty()
                && !listed.is_empty()
                && fields.looking_for == value.trim()
            {
                profile.looking_for = fields.looking_for;
            } else {
                summary.push(line);
            }
        }
        Self { summary: summary.join("\n").trim().into(), ..profile }
    }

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
