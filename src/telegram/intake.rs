//! Commits updates, from the webhook or from polling, each exactly once.

use anyhow::Result;

use super::update::{Bot, Event, Update};
use super::{Telegram, preparation};
use crate::clock::{self, DAY};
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
        // Ids do not rise for ever, so each one is remembered, and per bot.
        let events: Vec<(String, Event)> = updates
            .iter()
            .filter_map(|update| Some((format!("{}:{}", bot.id, update.id), update.event(bot)?)))
            .collect();
        self.store
            .write(move |tx| {
                for (key, event) in events {
                    // Refusing it would only bring it back, ahead of everything else in its chat.
                    if let Err(error) =
                        tx.isolated(|| if is_new(tx, &key)? { record(tx, &settings, event) } else { Ok(()) })?
                    {
                        tracing::error!(update = key, "dropped an update that cannot be taken in: {error:#}");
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
            let is_first = album.map_or(Ok(true), |album| is_new(tx, &key(album)?))?;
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

fn is_new(tx: &Tx<'_>, key: &str) -> Result<bool> {
    Ok(tx.run("INSERT OR IGNORE INTO telegram_seen (key, seen_at) VALUES (?, ?)", (key, clock::now()))? > 0)
}

/// Telegram stops repeating an update after a day.
pub fn prune_seen(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM telegram_seen WHERE seen_at < ?", [clock::now() - 2 * DAY])?;
    Ok(())
}
