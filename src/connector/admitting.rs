//! Deciding whether what someone sent is taken in at all. No model is called for anyone who is turned away.

use anyhow::Result;
use serde_json::json;

use super::data::privacy;
use super::inbound::{Inbound, Input};
use super::linking;
use crate::auth::invites;
use crate::community::admission::{self, Pass, Standing};
use crate::community::members::{self, Arrival};
use crate::community::{organisers, proposals};
use crate::config::Settings;
use crate::delivery::{Acknowledgement, Action, Chat, Route, accounts, buttons, outbox};
use crate::store::Tx;
use crate::wording::Key;

/// Someone who has been shut out can still see and erase their data.
const ALWAYS_ANSWERED: &[&str] = &["privacy", "export", "forget"];

pub struct Entry {
    pub arrival: Arrival,
    /// They came by an organiser's link.
    pub is_appointed: bool,
    pub is_new: bool,
    /// False for someone who is shut out, and is let through only to see to their data.
    pub is_welcome: bool,
}

/// `is_in_group` is the channel's answer, if it has just been asked. `None` means that it goes no further.
pub fn admit(
    tx: &Tx<'_>,
    settings: &Settings,
    inbound: &Inbound,
    is_in_group: Option<bool>,
) -> Result<Option<Entry>> {
    let account = &inbound.account;
    if is_in_group == Some(false)
        && let Some(member) = accounts::owner(tx, &inbound.chat)?
    {
        admission::lapse(tx, member)?;
    }
    let visitor = admission::visitor(tx, settings, account)?;
    let code = inbound.invite_code();
    let is_banned = visitor.standing == Standing::Banned;
    if let Some(key) = linking::key_in(inbound).filter(|_| !is_banned) {
        return if is_flooding(tx, &inbound.chat)? {
            Ok(None)
        } else {
            linking::take(tx, inbound, key).map(|()| None)
        };
    }
    let is_member = visitor.standing == Standing::Welcome && visitor.member.is_some();
    let invite =
        code.filter(|_| !is_banned).map(|code| invites::redeem(tx, code, is_member)).transpose()?.flatten();
    let pass =
        invite.map(|_| Pass::Invite).or((is_in_group == Some(true) && !is_banned).then_some(Pass::InGroup));

    let is_welcome = visitor.standing == Standing::Welcome || pass.is_some();
    let is_about_their_data = match (&inbound.input, visitor.member) {
        _ if is_welcome => false,
        (Input::Command { name, .. }, Some(_)) => ALWAYS_ANSWERED.contains(&name.as_str()),
        (Input::Tap { choice, .. }, Some(member)) => {
            let answer =
                buttons::find(tx, member, choice)?.and_then(|tapped| Action::from_stored(&tapped.action));
            answer.map_or(Ok(false), |answer| proposals::is_about_forgetting(tx, member, &answer))?
        }
        _ => false,
    };
    if !is_welcome && !is_about_their_data {
        let values = json!({ "community": settings.community.name, "join": settings.community.join, "is_banned": is_banned, "had_code": code.is_some(), "has_data": visitor.member.is_some() });
        return turn_away(tx, settings, inbound, &inbound.reply_route(visitor.member), values).map(|()| None);
    }
    let is_operator =
        invite == Some(true) && code.map(|code| invites::is_operators(tx, code)).transpose()? == Some(true);
    if is_operator
        && visitor.member.is_none()
        && let Some(operator) = organisers::operator(tx)?
        && accounts::on(tx, operator, &account.platform)?.is_none()
    {
        members::link(tx, account, operator)?;
    }
    let arrival = members::arrive(tx, account, settings.safety.url.is_some())?;
    if is_operator && organisers::operator(tx)?.is_none() {
        organisers::set_operator(tx, arrival.member)?;
    }
    if is_welcome {
        admission::let_in(tx, &visitor, arrival.member, pass)?;
    }
    Ok(Some(Entry {
        arrival,
        is_appointed: invite == Some(true),
        is_new: visitor.member.is_none(),
        is_welcome,
    }))
}

/// One answer at a time, however much they send.
fn turn_away(
    tx: &Tx<'_>,
    settings: &Settings,
    inbound: &Inbound,
    route: &Route,
    values: serde_json::Value,
) -> Result<()> {
    match &inbound.input {
        Input::Tap { receipt, .. } if !Acknowledgement::is_pending(tx, &inbound.chat)? => Acknowledgement {
            to: inbound.chat.clone(),
            receipt: receipt.clone(),
            text: Some(route.render(Key::TapClosed, ())?),
            settled: false,
        }
        .send(tx),
        Input::Tap { .. } => Ok(()),
        _ if is_flooding(tx, &inbound.chat)? => Ok(()),
        Input::Command { name, .. } if name == "privacy" => privacy::tell(tx, settings, route),
        _ => route.send_text(tx, Key::TurnedAway, values),
    }
}

fn is_flooding(tx: &Tx<'_>, chat: &Chat) -> Result<bool> {
    Ok(outbox::backlog(tx, chat)? > 1)
}
