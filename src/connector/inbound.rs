//! What a channel hands over: something that a person did in a private chat.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Millis;
use crate::delivery::accounts::Account;
use crate::delivery::{ChannelId, Chat, Route};
use crate::ids::{LineId, MemberId};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Inbound {
    pub account: Account,
    pub chat: Chat,
    /// The bot that it was sent to.
    pub channel: ChannelId,
    pub sent_at: Millis,
    pub input: Input,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Input {
    Text(Words),
    Command {
        name: String,
        arguments: String,
    },
    Tap {
        /// The button's token.
        choice: String,
        /// The channel's own note of the tap, which it gets back with the answer.
        receipt: Value,
    },
    /// One that has not been transcribed.
    Voice(Voice),
    Unreadable,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Words {
    pub text: String,
    /// The channel may have cut a longer text here.
    pub may_continue: bool,
    pub is_forwarded: bool,
    /// They came with an attachment.
    pub is_caption: bool,
    /// What was heard in a voice note, of which `text` is then the caption.
    pub transcript: Option<String>,
    pub reply_to: Option<RepliedTo>,
}

/// The message that another replies to.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RepliedTo {
    /// One of the bot's, by its receipt, and the part of it that was picked out if any. What it says is read from the record.
    Receipt(String, Option<String>),
    /// One of the bot's, on a channel that shows the transcript itself. Its time tells it from a
    /// line that has the same id after a restore.
    Line(LineId, Millis),
    /// One of the member's own, with its text.
    Own(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Voice {
    /// The channel's name for the recording.
    pub file: String,
    pub seconds: u32,
    /// The rest of the message.
    #[serde(default)]
    pub words: Words,
}

impl Inbound {
    pub fn invite_code(&self) -> Option<&str> {
        match &self.input {
            Input::Command { name, arguments } if name == "start" && !arguments.is_empty() => Some(arguments),
            _ => None,
        }
    }

    pub fn reply_to(&self) -> Option<&RepliedTo> {
        match &self.input {
            Input::Text(words) | Input::Voice(Voice { words, .. }) => words.reply_to.as_ref(),
            _ => None,
        }
    }

    /// Where its answer goes, if it is from `member`.
    pub fn reply_route(&self, member: Option<MemberId>) -> Route {
        Route { member, ..Route::to_chat(self.chat.clone(), self.account.language.clone()) }
    }
}

impl Words {
    /// The same message, once its voice note has been `heard`.
    pub fn heard(self, heard: String) -> Self {
        Self { transcript: Some(heard), ..self }
    }

    /// What was typed and said.
    pub fn said(&self) -> String {
        self.transcript
            .as_ref()
            .map_or_else(|| self.text.clone(), |heard| format!("{}\n{heard}", self.text).trim().into())
    }
}

impl Input {
    /// What someone typed, if it is a command.
    pub fn command(text: &str) -> Option<Self> {
        parse_command(text).map(|(name, _, arguments)| Self::Command {
            name: name.to_lowercase(),
            arguments: arguments.into(),
        })
    }
}

/// `/name@bot arguments`. A path such as `/etc/hosts` is not a command.
pub fn parse_command(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let text = text.trim().strip_prefix('/')?;
    let (head, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (name, bot) = head.split_once('@').map_or((head, None), |(name, bot)| (name, Some(bot)));
    let is_name = (1..=32).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, bot, arguments.trim()))
}
