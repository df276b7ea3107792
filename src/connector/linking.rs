//! One member on several platforms.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::inbound::{Inbound, Input};
use crate::auth::keys::{self, Holder, Purpose};
use crate::community::{MemberId, directory, members};
use crate::config::Settings;
use crate::delivery::{Acknowledgement, Choice, Message, Route, accounts, platforms};
use crate::messaging::inbox;
use crate::store::Tx;
use crate::wording::Key;

/// It starts both the payload of the link and the token of its button, whose reader is no member yet.
const PREFIX: &str = "link-";

/// The values of the `link_issued` template.
#[derive(Serialize)]
struct Ways {
    web: String,
    is_local: bool,
    /// A link to each bot, by its platform's name.
    #[serde(flatten)]
    bots: BTreeMap<String, String>,
}

/// `/link`: a way into the web chat as this member, and to each platform that they are not on.
pub fn offer(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route) -> Result<()> {
    let web = keys::sign_in_link(tx, Holder::Member(member), &keys::base_url(tx)?.unwrap_or_default())?;
    let mut ways = Ways { web, is_local: settings.public_url.is_none(), bots: BTreeMap::new() };
    for bot in platforms::listings(tx)?.into_iter().filter(|bot| bot.is_on) {
        if accounts::on(tx, member, &bot.platform)?.is_none() {
            let key = keys::issue(tx, Purpose::Link, Holder::Member(member))?;
            ways.bots.insert(bot.platform.name().into(), format!("{}{PREFIX}{key}", bot.start_link));
        }
    }
    route.send(tx, Message::new(Key::LinkIssued, ways).secret())
}

/// `/link off`. Not from a browser, where it would lock out someone who has nothing else.
pub fn end_sessions(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    let is_done = route.chat.as_ref().map_or(Ok(false), |chat| platforms::notifies(tx, &chat.platform))?;
    if is_done {
        keys::revoke_all(tx, Holder::Member(member))?;
        tx.announce_to(member);
    }
    route.send_text(tx, Key::LinkEnded, json!({ "is_done": is_done }))
}

/// The key in a link that was opened, or in the button that confirms it.
pub fn key_in(inbound: &Inbound) -> Option<&str> {
    let tapped = if let Input::Tap { choice, .. } = &inbound.input { Some(choice.as_str()) } else { None };
    tapped.or(inbound.invite_code())?.strip_prefix(PREFIX)
}

/// Anyone can be sent such a link, so it does nothing before a tap that names whose it is.
pub fn take(tx: &Tx<'_>, inbound: &Inbound, key: &str) -> Result<()> {
    let (account, owner) = (&inbound.account, accounts::owner(tx, &inbound.chat)?);
    let route = inbound.reply_route(owner);
    let mut linked = None;
    let status = match (keys::holder(tx, Purpose::Link, key)?.and_then(Holder::member), &inbound.input) {
        (Some(_), _) if owner.is_some() => "taken",
        (Some(member), _) if accounts::on(tx, member, &account.platform)?.is_some() => "expired",
        (Some(member), Input::Tap { .. }) => {
            keys::revoke(tx, key)?;
            members::link(tx, account, member)?;
            linked = Some(member);
            "linked"
        }
        (Some(member), _) => {
            let yes = Choice {
                label: Key::ButtonLink.into(),
                token: format!("{PREFIX}{key}"),
                action: Value::Null,
            };
            return route
                .send(tx, Message::new(Key::LinkOffer, directory::person(tx, member)?).asking([yes]));
        }
        (None, _) => "expired",
    };
    if let Input::Tap { receipt, .. } = &inbound.input {
        Acknowledgement { to: inbound.chat.clone(), receipt: receipt.clone(), text: None, settled: true }
            .send(tx)?;
    }
    route.send_text(tx, Key::LinkResult, json!({ "status": status }))?;
    linked.map_or(Ok(()), |member| inbox::push_pending(tx, member))
}
