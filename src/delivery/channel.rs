//! What a channel has to do. It deals in wire formats only: order, retries and pace are this module's.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::chat::{ChannelId, Chat};
use super::format::Piece;
use super::message::Button;

/// One bot's connection to a platform. Each method but `send` is needed only for the capability that it names.
#[async_trait]
pub trait Channel: Send + Sync {
    fn id(&self) -> ChannelId;

    fn capabilities(&self) -> Capabilities;

    /// Sends one piece of a message, and returns its receipt: the id by which a reply will name it.
    async fn send(&self, to: &Chat, message: Outgoing<'_>) -> Result<Option<String>, SendError>;

    /// Fails unless the platform is answering. A message that may have arrived is repeated only then.
    async fn probe(&self) -> Result<(), SendError> {
        Ok(())
    }

    /// With `buttons`: answers the tap that came with `receipt`, with a short notice if there is one.
    async fn answer_tap(
        &self,
        _chat: &Chat,
        _receipt: &Value,
        _notice: Option<&str>,
    ) -> Result<(), SendError> {
        Ok(())
    }

    /// With `buttons`: takes them off the message that was tapped.
    async fn remove_buttons(&self, _chat: &Chat, _receipt: &Value) -> Result<(), SendError> {
        Ok(())
    }

    /// With `typing`: shows that a reply is being written. With `drafts` too, it may be given the reply so far.
    async fn show_progress(&self, _chat: &Chat, _turn: i64, _draft: Option<&Piece>) -> Result<(), SendError> {
        Ok(())
    }

    /// With `checks_group`: whether someone is in the group that `community.group` names.
    async fn is_in_group(&self, _address: &str) -> Result<bool> {
        bail!("this channel has no groups")
    }

    /// For a channel that hands over voice notes: the recording that it called `file`.
    async fn fetch_voice(&self, _file: &str, _max_bytes: usize) -> Result<Audio> {
        bail!("this channel has no voice notes")
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// It brings a message to its reader. One that does not shows the transcript to whoever looks, and is sent nothing.
    pub notifies: bool,
    /// Without them, each choice is a link to a page that confirms it.
    pub buttons: bool,
    pub typing: bool,
    pub drafts: bool,
    /// Without them, an export is fetched from the web chat.
    pub files: bool,
    pub checks_group: bool,
    /// The longest piece, in UTF-16 units.
    pub max_length: usize,
    pub rate: Option<Rate>,
}

/// The most messages in a minute, and how many may go at once.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub private_chat: (u32, u32),
    pub group: (u32, u32),
    pub overall: (u32, u32),
}

/// One piece of a message, ready for the wire.
pub struct Outgoing<'a> {
    pub piece: &'a Piece,
    pub buttons: &'a [Button],
    /// The receipt of the message that it answers.
    pub answers: Option<&'a str>,
    pub file: Option<File>,
}

pub struct File {
    pub name: &'static str,
    pub bytes: Vec<u8>,
}

/// A recording, under a name whose ending says its format.
pub type Audio = File;

/// Why a call failed, as far as that decides what happens next. The texts are for the operator.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The channel is not working. The call had no effect.
    #[error("{0}")]
    Down(String),
    /// There was no answer, so it may well have taken effect.
    #[error("{0}")]
    NoAnswer(String),
    /// The platform failed. It most likely had no effect.
    #[error("{0}")]
    ServerError(String),
    #[error("the channel asks for a wait of {} s", .0.as_secs())]
    Wait(Duration),
    /// The person has blocked this bot, or has never started it.
    #[error("{0}")]
    ChatClosed(String),
    #[error("the group has moved")]
    Moved { address: String },
    #[error("the topic is gone")]
    TopicGone,
    /// It objects to the content, and may take it as plain text.
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Refused(String),
}
