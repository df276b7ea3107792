//! The channel of the demo's made-up members. Each says yes to an introduction, and answers a real member's message.

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;

use crate::clock;
use crate::community::made_up::PLATFORM;
use crate::config::{Config, Settings};
use crate::connector;
use crate::connector::inbound::{Inbound, Input};
use crate::delivery::{
    Action, Capabilities, Channel, ChannelId, Chat, Outgoing, SendError, accounts, buttons,
};
use crate::matching::introductions;
use crate::messaging::inbox;
use crate::store::{Store, Tx};

const ANSWER: &str = "Thank you for writing! I am a made-up member, so this is all that I ever say.";

pub struct Puppets {
    pub store: Store,
    pub config: Config,
}

#[async_trait]
impl Channel for Puppets {
    fn id(&self) -> ChannelId {
        ChannelId(PLATFORM.name().into())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            notifies: true,
            buttons: true,
            files: true,
            max_length: usize::MAX,
            ..Capabilities::default()
        }
    }

    async fn send(&self, to: &Chat, message: Outgoing<'_>) -> Result<Option<String>, SendError> {
        let (id, chat, settings) = (self.id(), to.clone(), self.config.get());
        let first = message.buttons.first().map(|button| button.token.clone());
        let answered = self.store.write(move |tx| answer(tx, &settings, id, chat, first)).await;
        answered.map(|()| None).map_err(|error| SendError::Down(error.to_string()))
    }
}

fn answer(
    tx: &Tx<'_>,
    settings: &Settings,
    channel: ChannelId,
    chat: Chat,
    first_button: Option<String>,
) -> Result<()> {
    let Some(member) = accounts::owner(tx, &chat)? else { return Ok(()) };
    let mut inputs = Vec::new();
    for entry in inbox::take_pending(tx, member)?.into_iter().filter(|entry| !entry.is_agent) {
        inputs.push(Input::Command { name: "send".into(), arguments: format!("{} {ANSWER}", entry.handle) });
    }
    if let Some(choice) = first_button
        && let Some(tapped) = buttons::find(tx, member, &choice)?
        && introductions::Tap::from_stored(&tapped.action).is_some_and(|tap| tap.is_yes())
    {
        inputs.push(Input::Tap { choice, receipt: Value::Null });
    }
    let account = accounts::on(tx, member, &PLATFORM)?.context("a made-up member has no account")?;
    inputs.into_iter().try_for_each(|input| {
        let inbound = Inbound {
            account: account.clone(),
            chat: chat.clone(),
            channel: channel.clone(),
            sent_at: clock::now(),
            input,
        };
        connector::accept(tx, settings, &inbound)
    })
}
