//! One member on two channels.

use anyhow::Result;
use serde_json::json;

use super::intake::{Inbound, Input};
use crate::community::keys::{self, Holder, Purpose};
use crate::community::outbox::{Acknowledgement, Channel, Route};
use crate::community::{MemberId, directory, invites, members};
use crate::config::Settings;
use crate::store::Tx;

/// It starts both the payload of the link and the value of its button.
const PREFIX: &str = "link-";

/// `/link`: a way into the web chat as this member, and to Telegram if they are not on it.
pub fn offer(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route) -> Result<()> {
    let web = keys::sign_in_link(tx, Holder::Member(member), &keys::base_url(tx)?.unwrap_or_default())?;
    let telegram = match members::account(tx, member, Channel::Telegram)? {
        None if settings.telegram.token.is_some() => invites::bot_link(
            tx,
            &format!("{PREFIX}{}", keys::issue(tx, Purpose::Link, Holder::Member(member))?),
        )?,
        _ => None,
    };
    route.confide(
        tx,
        "link_issued",
        json!({ "web": web, "telegram": telegram, "is_local": settings.public_url.is_none() }),
    )
}

/// `/link off`. Not from a browser, where it would lock out someone who has nothing else.
pub fn end_sessions(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    let is_done = route.channel != Channel::Web;
    if is_done {
        keys::revoke_all(tx, Holder::Member(member))?;
        tx.announce_to(member);
    }
    route.tell(tx, "link_ended", json!({ "is_done": is_done }))
}

/// The key in a link that was opened, or in the button that confirms it.
pub fn key_in(inbound: &Inbound) -> Option<&str> {
    let tapped = if let Input::Tap { choice, .. } = &inbound.input { Some(choice.as_str()) } else { None };
    tapped
        .or(inbound.invite_code())?
        .strip_prefix(PREFIX)
        .filter(|_| inbound.account.channel == Channel::Telegram)
}

/// Anyone can be sent such a link, so it does nothing before a tap that names whose it is.
pub fn take(tx: &Tx<'_>, inbound: &Inbound, key: &str) -> Result<()> {
    let (route, account) = (&inbound.route, &inbound.account);
    let status = match (keys::holder(tx, Purpose::Link, key)?.and_then(Holder::member), &inbound.input) {
        (Some(_), _) if members::of_account(tx, account)?.is_some() => "taken",
        (Some(member), _) if members::account(tx, member, Channel::Telegram)?.is_some() => "expired",
        (Some(member), Input::Tap { .. }) => {
            keys::revoke(tx, key)?;
            members::link(tx, account, member).map(|()| "linked")?
        }
        (Some(member), _) => {
            return route.ask(
                tx,
                "link_offer",
                directory::person(tx, member)?,
                vec![route.choice("link", format!("{PREFIX}{key}"))?],
            );
        }
        (None, _) => "expired",
    };
    if let Input::Tap { receipt, .. } = &inbound.input {
        Acknowledgement { to: route.clone(), receipt: receipt.clone(), text: None, settled: true }
            .send(tx)?;
    }
    route.tell(tx, "link_result", json!({ "status": status }))
}
