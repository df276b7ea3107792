//! A message as it is stored: what to say and about whom, not yet how it looks.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clock::{DAY, Millis};
use crate::ids::MemberId;
use crate::lifecycle::mentions::About;
use crate::text;
use crate::wording::{self, Key};

/// A message that has not arrived after this is no longer news, unless it says otherwise.
const MATTERS_FOR: Millis = 30 * DAY;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Text {
    Wording {
        key: Key,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        values: Value,
    },
    /// A model's words, or a label that someone else chose.
    Literal(String),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Message {
    /// Paragraphs of Markdown.
    pub parts: Vec<Text>,
    #[serde(skip_serializing_if = "About::is_empty")]
    pub about: About,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    /// What a reply to it answers, if not the Connector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_target: Option<Value>,
    /// A file that goes with it. It is made as it is sent, so that no copy is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export: Option<Export>,
    #[serde(skip)]
    pub handling: Handling,
}

/// How a message is queued and kept. The transcript has these as columns.
#[derive(Clone, Debug)]
pub struct Handling {
    /// Its choices are the answers to one question, and the first tap ends them.
    pub is_question: bool,
    /// It holds a token, so it is kept no longer than it takes to arrive.
    pub is_secret: bool,
    /// It is made from the member's conversation, and goes with that even if they did not just ask for it.
    pub is_private: bool,
    /// For how long it waits if it cannot be delivered. `None` is for good.
    pub matters_for: Option<Millis>,
    /// The inbox entry that counts as delivered once it is.
    pub carries: Option<i64>,
    /// The job that sends the same to many.
    pub mailing: Option<i64>,
}

impl Default for Handling {
    fn default() -> Self {
        let matters_for = Some(MATTERS_FOR);
        Self {
            is_question: false,
            is_secret: false,
            is_private: false,
            matters_for,
            carries: None,
            mailing: None,
        }
    }
}

/// One file of a member's data: all of it but the messages up to `after_post`, which an earlier file had.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Export {
    pub member: MemberId,
    pub after_post: i64,
}

/// What a tap can ask for. It is stored with the message, and never leaves the server.
pub trait Action: Serialize + DeserializeOwned {
    /// What tells it from other actions where it is stored.
    const KIND: &str;

    fn stored(&self) -> Value {
        json!({ Self::KIND: self })
    }

    fn from_stored(stored: &Value) -> Option<Self> {
        Self::deserialize(stored.get(Self::KIND)?).ok()
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Choice {
    pub label: Text,
    /// All that a channel is given, and hands back.
    pub token: String,
    #[serde(default)]
    pub action: Value,
}

/// A choice as a channel shows it.
#[derive(Clone, Debug, Serialize)]
pub struct Button {
    pub label: String,
    #[serde(rename = "value")]
    pub token: String,
}

impl Text {
    pub fn render(&self, language: Option<&str>) -> Result<String> {
        match self {
            Self::Wording { key, values } => wording::render(language, *key, values),
            Self::Literal(text) => Ok(text.clone()),
        }
    }
}

impl From<Key> for Text {
    fn from(key: Key) -> Self {
        Self::Wording { key, values: Value::Null }
    }
}

impl Choice {
    pub fn new(label: impl Into<Text>, action: &impl Action) -> Self {
        Self { label: label.into(), token: text::random_token(), action: action.stored() }
    }
}

impl Message {
    /// An entry of the wording. It is about each member whom `values` describe.
    pub fn new(key: Key, values: impl Serialize) -> Self {
        Self::default().and(key, values)
    }

    /// A model's words, in Markdown. The caller knows whom they are `about`.
    pub fn written(markdown: String, about: About) -> Self {
        Self {
            parts: Vec::from_iter((!markdown.is_empty()).then_some(Text::Literal(markdown))),
            about,
            ..Self::default()
        }
    }

    /// Adds a paragraph from the wording.
    pub fn and(mut self, key: Key, values: impl Serialize) -> Self {
        let mut values = json!(values);
        self.about.add(&About::take_from(&mut values));
        self.parts.push(Text::Wording { key, values });
        self
    }

    /// Makes it a question, which one of `choices` answers. A yes comes first.
    pub fn asking(mut self, choices: impl IntoIterator<Item = Choice>) -> Self {
        self.handling.is_question = true;
        self.offering(choices)
    }

    /// Adds buttons that stay of use after a tap.
    pub fn offering(mut self, choices: impl IntoIterator<Item = Choice>) -> Self {
        self.choices.extend(choices);
        self
    }

    pub fn answered_to(self, target: &impl Serialize) -> Self {
        Self { reply_target: Some(json!(target)), ..self }
    }

    pub fn secret(mut self) -> Self {
        self.handling.is_secret = true;
        self
    }

    /// Its Markdown, for a reader of `language`.
    pub fn render(&self, language: Option<&str>) -> Result<String> {
        Ok(self.parts.iter().map(|part| part.render(language)).collect::<Result<Vec<_>>>()?.join("\n\n"))
    }

    pub fn buttons(&self, language: Option<&str>) -> Result<Vec<Button>> {
        let button = |choice: &Choice| {
            Ok(Button { label: choice.label.render(language)?, token: choice.token.clone() })
        };
        self.choices.iter().map(button).collect()
    }
}
