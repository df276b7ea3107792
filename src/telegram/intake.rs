//! Commits updates, from the webhook or from polling, each exactly once.

use anyhow::Result;

use super::update::{Bot, Event, Update};
use super::{Telegram, preparation, seen};
use crate::community::admission;
use crate::community::outbox::Channel;
use crate::config::{Join, Settings};
use crate::connector::{self, groups, voice};
use crate::store::{self, Tx};

impl Telegram {
    /// Fails only if the disk does. Then none of `updates` may be confirmed.
    pub(super) async fn take_in(&self, updates: &[Update]) -> Result<()> {
        let settings = self.config.get();
        let bot = Bot {
            id: self.api.bot_id(),
            username: self.username.get().map(String::as_str),
            hears_voice: voice::is_on(&settings),
        };
        let series = bot.id.to_owned();
        let events: Vec<(i64, Event)> =
            updates.iter().filter_map(|update| Some((update.id, update.event(bot)?))).collect();
        self.store
            .write(move |tx| {
                for (id, event) in events {
                    // Refusing it would only bring it back, ahead of everything else in its chat.
                    if let Err(error) = tx.isolated(|| {
                        if seen::note(tx, &series, id)? { record(tx, &settings, event) } else { Ok(()) }
                    })? {
                        tracing::error!(update = id, "dropped an update that cannot be taken in: {error:#}");
                    }
                }
                Ok(())
            })
            .await
    }
}

fn record(tx: &Tx<'_>, settings: &Settings, event: Event) -> Result<()> {
    match event {
        Event::Private { inbound, album } => {
            // An album is many updates, and deserves one answer.
            let key = |album| store::fingerprint(tx, &format!("album:{}:{album}", inbound.route.address));
            let is_first = album.map_or(Ok(true), |album| seen::note(tx, &key(album)?, 0))?;
            if is_first || !matches!(inbound.input, connector::Input::Unreadable) {
                preparation::accept(tx, settings, *inbound)?;
            }
            Ok(())
        }
        Event::Reachable { address, reachable } => {
            connector::set_reachable(tx, Channel::Telegram, &address, reachable)
        }
        Event::AddressedInGroup(addressed) => groups::accept(tx, settings, *addressed),
        Event::LeftGroup { group, account }
            if settings.community.join == Join::Group && settings.community.group == Some(group) =>
        {
            admission::note_absence(tx, &account)
        }
        Event::LeftGroup { .. } => Ok(()),
    }
}
