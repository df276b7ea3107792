//! Commits updates, from the webhook or from polling, each exactly once.

use anyhow::Result;

use super::bot::{self, Bot};
use super::seen;
use super::update::{Event, Reader, Update};
use crate::community::admission;
use crate::config::{Join, Settings};
use crate::connector::inbound::Input;
use crate::connector::{self, groups, voice};
use crate::delivery::{ChannelId, accounts};
use crate::store::{self, Tx};

impl Bot {
    /// Fails only if the disk does. Then none of `updates` may be confirmed.
    pub(super) async fn take_in(&self, updates: &[Update]) -> Result<()> {
        let settings = self.config.get();
        let channel = bot::channel_id(&self.api);
        let reader = Reader {
            channel: &channel,
            id: self.api.bot_id(),
            username: self.username.get().map(String::as_str),
            hears_voice: voice::is_on(&settings),
        };
        let series = reader.id.to_owned();
        let events: Vec<(i64, Event)> =
            updates.iter().filter_map(|update| Some((update.id, update.event(reader)?))).collect();
        self.store
            .write(move |tx| {
                for (id, event) in events {
                    // Refusing it would only bring it back, ahead of everything else in its chat.
                    if let Err(error) = tx.isolated(|| {
                        if seen::note(tx, &series, id)? {
                            record(tx, &settings, &channel, event)
                        } else {
                            Ok(())
                        }
                    })? {
                        tracing::error!(update = id, "dropped an update that cannot be taken in: {error:#}");
                    }
                }
                Ok(())
            })
            .await
    }
}

fn record(tx: &Tx<'_>, settings: &Settings, channel: &ChannelId, event: Event) -> Result<()> {
    match event {
        Event::Private { inbound, album } => {
            // An album is many updates, and deserves one answer.
            let key = |album| store::fingerprint(tx, &format!("album:{}:{album}", inbound.chat.address));
            let is_first = album.map_or(Ok(true), |album| seen::note(tx, &key(album)?, 0))?;
            if is_first || !matches!(inbound.input, Input::Unreadable) {
                connector::accept(tx, settings, &inbound)?;
            }
            Ok(())
        }
        Event::ChatChanged { chat, is_open } => connector::set_chat_open(tx, channel, &chat, is_open),
        Event::AddressedInGroup(addressed) => groups::accept(tx, settings, *addressed),
        Event::LeftGroup { group, account }
            if settings.community.join == Join::Group && settings.community.group == Some(group) =>
        {
            accounts::owner(tx, &account.chat())?.map_or(Ok(()), |member| admission::lapse(tx, member))
        }
        Event::LeftGroup { .. } => Ok(()),
    }
}
