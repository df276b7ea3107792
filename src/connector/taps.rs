//! A member's yes or no to a proposal, or their choice in an agent's question.

use anyhow::Result;
use serde_json::Value;

use crate::assets::say;
use crate::community::MemberId;
use crate::community::cards;
use crate::community::consent::{self, Decision, Subject};
use crate::community::outbox::{Acknowledgement, Route};
use crate::config::Settings;
use crate::messaging::asking::{self, Step};
use crate::messaging::relay;
use crate::store::Tx;

pub fn answer(
    tx: &Tx<'_>,
    settings: &Settings,
    member: MemberId,
    route: &Route,
    choice: &str,
    receipt: &Value,
) -> Result<()> {
    let acknowledge = |text: Option<String>, settled: bool| {
        Acknowledgement { to: route.clone(), receipt: receipt.clone(), text, settled }.send(tx)
    };
    match asking::tap(tx, member, route, choice)? {
        Some(Step::Taken) => return acknowledge(None, true),
        Some(Step::Remark(remark)) => return acknowledge(Some(remark), false),
        None => {}
    }
    let reply = match consent::decide(tx, member, choice)? {
        Decision::AlreadyAnswered => return acknowledge(Some(say("tap_repeated", ())?), false),
        Decision::NotOpen => return acknowledge(Some(say("tap_closed", ())?), false),
        Decision::Yes(Subject::Card(card)) => {
            cards::publish(tx, member, &card.profile, card.author)?;
            say("card_published", ())?
        }
        Decision::No(Subject::Card(_)) => say("card_declined", ())?,
        Decision::Yes(Subject::Relay { to, text }) => {
            say("relay_result", relay::send_approved(tx, settings, member, to, &text)?)?
        }
        Decision::No(Subject::Relay { .. }) => say("relay_cancelled", ())?,
    };
    acknowledge(None, true)?;
    route.message(reply).send(tx)
}
