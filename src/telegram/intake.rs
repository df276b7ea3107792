//! Commits updates, from the webhook or from polling, each exactly once.

use anyhow::Result;

use super::Telegram;
use super::update::{Event, Update};
use crate::assets::say;
use crate::clock::{self, DAY};
use crate::community::outbox::Channel;
use crate::config::Settings;
use crate::store::Tx;
use crate::{connector, jobs};

impl Telegram {
    /// Fails only if the disk does. Then none of `updates` may be confirmed.
    pub(super) async fn take_in(&self, updates: &[Update]) -> Result<()> {
        let (bot, username) = (self.api.bot_id(), self.username.get().map(String::as_str));
        // Ids do not rise for ever, so each one is remembered, and per bot.
        let events: Vec<(String, Event)> = updates
            .iter()
            .filter_map(|update| Some((format!("{bot}:{}", update.id), update.event(bot, username)?)))
            .collect();
        let settings = self.config.get();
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
            let is_first = album
                .map_or(Ok(true), |album| is_new(tx, &format!("album:{}:{album}", inbound.route.address)))?;
            if is_first || !matches!(inbound.input, connector::Input::Unreadable) {
                connector::accept(tx, settings, *inbound)?;
            }
            Ok(())
        }
        Event::Reachable { address, reachable } => {
            connector::set_reachable(tx, Channel::Telegram, &address, reachable)
        }
        // Nothing from a group reaches the connector, so nothing private can reach a group.
        Event::AddressedInGroup(route)
            if jobs::is_busy(tx, route.channel.delivery_job(), &route.address)? =>
        {
            Ok(())
        }
        Event::AddressedInGroup(route) => route.message(say("group", ())?).send(tx),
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
