//! What the members of an introduction are told. It is made from their two cards, and from nothing private.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::Side;
use crate::community::{cards, directory, members};
use crate::delivery::{Action, Choice, Message, Route, buttons};
use crate::ids::IntroductionId;
use crate::matching::search::common_ground;
use crate::messaging::replies::Target;
use crate::store::{Db, Tx};
use crate::wording::Key;

/// A tap under one of these.
#[derive(Deserialize, Serialize)]
pub struct Tap {
    pub(super) id: IntroductionId,
    pub(super) answer: Answer,
    /// With a yes, the mark of the card that was shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) card: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Yes,
    /// Yes, but without their @username.
    Unnamed,
    No,
    /// Their @username after all.
    Share,
    Met,
    Unmet,
}

impl Action for Tap {
    const KIND: &str = "introduction";
}

impl Tap {
    /// Whether it agrees to an introduction.
    pub fn is_yes(&self) -> bool {
        self.answer == Answer::Yes
    }
}

/// Shows the other's card and asks. `extra` says on what occasion.
pub fn offer(tx: &Tx<'_>, side: &mut Side, route: &Route, extra: Value) -> Result<()> {
    side.was_shown = true;
    side.save(tx)?;
    let mut values = about_other(tx, side)?;
    let unnamed = (values["has_username"] == true).then_some((Key::ButtonYesUnnamed, Answer::Unnamed));
    let answers = [Some((Key::ButtonYes, Answer::Yes)), unnamed, Some((Key::ButtonNoThanks, Answer::No))];
    (values["occasion"], values["wish"]) = (extra["occasion"].clone(), extra["wish"].clone());
    let mark = directory::person(tx, side.other)?.card_mark();
    let choice = |(label, answer)| {
        Choice::new(label, &Tap { id: side.id, answer, card: (answer != Answer::No).then(|| mark.clone()) })
    };
    route.send(tx, Message::new(Key::IntroOffer, values).asking(answers.into_iter().flatten().map(choice)))
}

/// Whether the other member now has another card than the one with the mark `shown`.
pub fn has_changed(db: &Db, side: &Side, shown: Option<&str>) -> Result<bool> {
    let other = directory::person(db, side.other)?;
    Ok(other.card.is_some() && shown.is_some_and(|shown| shown != other.card_mark()))
}

/// Confirms a request that was typed, and so has not shown the card or spoken of the @username.
pub fn asked(tx: &Tx<'_>, side: &Side, route: &Route) -> Result<()> {
    let values = about_other(tx, side)?;
    let share = (values["has_username"] == true).then_some((Key::ButtonShareUsername, Answer::Share));
    let answers = share.into_iter().chain([(Key::ButtonWithdraw, Answer::No)]);
    route.send(tx, Message::new(Key::IntroAsked, values).asking(choices(side, answers)))
}

/// Takes back the open questions of an introduction that is over. Returns whether one had never arrived.
pub fn withdraw(tx: &Tx<'_>, side: &Side) -> Result<bool> {
    buttons::withdraw(tx, side.member, &Tap { id: side.id, answer: Answer::No, card: None })
}

pub fn noted(tx: &Tx<'_>, side: &Side, route: &Route) -> Result<()> {
    route.send_text(tx, Key::IntroNoted, about_other(tx, side)?)
}

pub fn opener(tx: &Tx<'_>, side: &Side, theirs: &Side) -> Result<()> {
    let mut values = about_other(tx, side)?;
    values["username"] = json!(members::username(tx, side.other)?.filter(|_| theirs.shares_username));
    open_line(tx, side, Key::IntroMade, values)
}

/// Passes on an @username that `side` shared after the introduction was made.
pub fn username(tx: &Tx<'_>, side: &Side) -> Result<()> {
    let Some(username) = members::username(tx, side.member)? else { return Ok(()) };
    let values = json!({ "person": directory::person(tx, side.member)?, "username": username });
    open_line(tx, &side.opposite(tx)?, Key::IntroUsername, values)
}

pub fn follow_up(tx: &Tx<'_>, side: &Side) -> Result<()> {
    let choices = choices(side, [(Key::ButtonMet, Answer::Met), (Key::ButtonNotYet, Answer::Unmet)]);
    members::send(tx, side.member, Message::new(Key::IntroFollowUp, about_other(tx, side)?).asking(choices))
}

pub fn thanks(tx: &Tx<'_>, side: &Side, route: &Route) -> Result<()> {
    if side.has_met == Some(true) {
        route.send_text(tx, Key::IntroMet, ())
    } else {
        open_line(tx, side, Key::IntroUnmet, about_other(tx, side)?)
    }
}

pub fn lapsed(tx: &Tx<'_>, side: &Side) -> Result<()> {
    members::send_text(tx, side.member, Key::IntroLapsed, about_other(tx, side)?)
}

/// A message whose replies go to the other member.
fn open_line(tx: &Tx<'_>, side: &Side, key: Key, values: Value) -> Result<()> {
    members::send(tx, side.member, Message::new(key, values).answered_to(&Target::Member(side.other)))
}

fn about_other(db: &Db, side: &Side) -> Result<Value> {
    let (own, person) =
        (cards::get(db, side.member)?.map(|card| card.profile), directory::person(db, side.other)?);
    let ground = common_ground(&own.unwrap_or_default(), &person.card.clone().unwrap_or_default());
    Ok(
        json!({ "person": person, "ground": ground, "has_username": members::username(db, side.member)?.is_some() }),
    )
}

fn choices(side: &Side, answers: impl IntoIterator<Item = (Key, Answer)>) -> Vec<Choice> {
    answers
        .into_iter()
        .map(|(label, answer)| Choice::new(label, &Tap { id: side.id, answer, card: None }))
        .collect()
}
