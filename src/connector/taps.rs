//! A member's tap on a button. What it may do is checked against stored state, never taken from the button.

use anyhow::Result;
use serde_json::Value;

use super::commands::{card, people};
use super::data::erasure;
use super::sharing::{self, Shared};
use super::{next_steps, turn};
use crate::clock::Millis;
use crate::community::consent::{self, Decision, Subject};
use crate::community::outbox::{Acknowledgement, Route, Step};
use crate::community::{
    MemberId, announcements, cards, directory, identities, organisers, reports, transcript,
};
use crate::config::Settings;
use crate::matching::{introductions, rounds};
use crate::messaging::{asking, relay};
use crate::store::Tx;

pub fn answer(
    tx: &Tx<'_>,
    settings: &Settings,
    member: MemberId,
    route: &Route,
    choice: &str,
    receipt: &Value,
) -> Result<()> {
    let step = match choice.split_at(choice.find(':').map_or(0, |at| at + 1)) {
        (asking::PREFIX, rest) => asking::tap(tx, member, route, rest)?,
        (introductions::PREFIX, rest) => {
            let step = introductions::tap(tx, member, route, rest)?;
            if matches!(step, Step::Taken) {
                rounds::ask_once(tx, settings, member)?;
            }
            step
        }
        (rounds::PREFIX, rest) => rounds::tap(tx, settings, member, route, rest)?,
        (reports::PREFIX, rest) => reports::tap(tx, member, route, rest)?,
        (next_steps::MEET, rest) => next_steps::meet(tx, member, route, rest)?,
        (next_steps::WRITE, rest) => next_steps::write(tx, route, rest)?,
        _ => decide(tx, settings, member, route, choice)?,
    };
    let settled = matches!(step, Step::Taken);
    let text = if let Step::Remark(remark) = step { Some(remark) } else { None };
    Acknowledgement { to: route.clone(), receipt: receipt.clone(), settled, text }.send(tx)
}

fn decide(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route, choice: &str) -> Result<Step> {
    let wording = match consent::decide(tx, member, choice)? {
        Decision::AlreadyAnswered => return route.remark("tap_repeated"),
        Decision::NotOpen => return route.remark("tap_closed"),
        Decision::Yes(Subject::Card(card)) => {
            cards::publish(tx, member, &card.profile, card.author).map(|()| "card_published")?
        }
        Decision::Yes(Subject::Relay { to, text }) => {
            route.tell(tx, "relay_result", relay::send_approved(tx, settings, member, to, &text)?)?;
            return Ok(Step::Taken);
        }
        Decision::Yes(Subject::Announcement(_)) if !organisers::is_one(tx, member)? => "organisers_only",
        Decision::Yes(Subject::Announcement(text)) => {
            announcements::start(tx, member, text).map(|()| "announce_started")?
        }
        Decision::Yes(Subject::ClearMemory) => {
            transcript::age(tx, member..=member, Millis::MAX)?;
            turn::enqueue_clearing(tx, member).map(|()| "cleared")?
        }
        Decision::Yes(Subject::Forget) => {
            return erasure::erase(tx, member, Some(route)).map(|()| Step::Taken);
        }
        Decision::Yes(Subject::HideCard) => return card::hide(tx, member, route).map(|()| Step::Taken),
        Decision::Yes(Subject::Handle(handle)) => {
            return sharing::share(tx, settings, member, route, &Shared::Handle(handle))
                .map(|()| Step::Taken);
        }
        Decision::Yes(Subject::Block { other, .. } | Subject::Report { about: other, .. })
            if identities::is_removed(tx, other)? =>
        {
            "tap_gone"
        }
        Decision::Yes(Subject::Block { other, is_blocked }) => {
            people::apply_block(tx, member, route, &directory::person(tx, other)?, is_blocked)?;
            return Ok(Step::Taken);
        }
        Decision::Yes(Subject::Report { about, reason }) => {
            people::file_report(tx, member, route, &directory::person(tx, about)?, &reason)?;
            return Ok(Step::Taken);
        }
        Decision::No(
            Subject::HideCard | Subject::Handle(_) | Subject::Block { .. } | Subject::Report { .. },
        ) => "nothing_changed",
        Decision::No(Subject::Card(_)) => "card_declined",
        Decision::No(Subject::Relay { .. } | Subject::Announcement(_)) => "relay_cancelled",
        Decision::No(Subject::ClearMemory | Subject::Forget) => "nothing_erased",
    };
    route.tell(tx, wording, ()).map(|()| Step::Taken)
}
