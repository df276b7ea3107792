//! What the members of an introduction are told. It is made from their two cards, and from nothing private.

use anyhow::Result;
use serde_json::{Value, json};

use super::PREFIX;
use super::record::Side;
use crate::community::outbox::{Choice, Outgoing, Route};
use crate::community::{cards, directory, members};
use crate::matching::search::common_ground;
use crate::messaging::replies::Target;
use crate::store::{Db, Tx};

/// Shows the other's card and asks. `extra` says on what occasion.
pub fn offer(tx: &Tx<'_>, side: &mut Side, route: &Route, extra: Value) -> Result<()> {
    side.was_shown = true;
    side.save(tx)?;
    let mut values = about_other(tx, side)?;
    let actions: &[_] = if values["has_username"] == true {
        &[("yes", "yes"), ("yes_unnamed", "unnamed"), ("no_thanks", "no")]
    } else {
        &[("yes", "yes"), ("no_thanks", "no")]
    };
    (values["occasion"], values["wish"]) = (extra["occasion"].clone(), extra["wish"].clone());
    route.ask(tx, "intro_offer", values, choices(side, route, actions)?)
}

/// Confirms a request that was typed, and so has not shown the card or spoken of the @username.
pub fn asked(tx: &Tx<'_>, side: &Side, route: &Route) -> Result<()> {
    let values = about_other(tx, side)?;
    let actions =
        &[("share_username", "share"), ("withdraw", "no")][usize::from(values["has_username"] != true)..];
    route.ask(tx, "intro_asked", values, choices(side, route, actions)?)
}

pub fn noted(tx: &Tx<'_>, side: &Side, route: &Route) -> Result<()> {
    route.tell(tx, "intro_noted", about_other(tx, side)?)
}

pub fn opener(tx: &Tx<'_>, side: &Side, theirs: &Side) -> Result<()> {
    let mut values = about_other(tx, side)?;
    values["username"] = json!(members::username(tx, side.other)?.filter(|_| theirs.shares_username));
    open_line(tx, side, "intro_made", values)
}

/// Passes on an @username that `side` shared after the introduction was made.
pub fn username(tx: &Tx<'_>, side: &Side) -> Result<()> {
    let Some(username) = members::username(tx, side.member)? else { return Ok(()) };
    let values = json!({ "person": directory::person(tx, side.member)?, "username": username });
    open_line(tx, &side.opposite(tx)?, "intro_username", values)
}

pub fn follow_up(tx: &Tx<'_>, side: &Side) -> Result<()> {
    let Some(home) = members::home(tx, side.member)? else { return Ok(()) };
    let choices = choices(side, &home, &[("met", "met"), ("not_yet", "unmet")])?;
    home.ask(tx, "intro_follow_up", about_other(tx, side)?, choices)
}

pub fn thanks(tx: &Tx<'_>, side: &Side, route: &Route) -> Result<()> {
    if side.has_met == Some(true) {
        route.tell(tx, "intro_met", ())
    } else {
        open_line(tx, side, "intro_unmet", about_other(tx, side)?)
    }
}

pub fn lapsed(tx: &Tx<'_>, side: &Side) -> Result<()> {
    members::tell(tx, side.member, "intro_lapsed", about_other(tx, side)?)
}

/// A message whose replies go to the other member.
fn open_line(tx: &Tx<'_>, side: &Side, wording: &str, values: Value) -> Result<()> {
    let Some(home) = members::home(tx, side.member)? else { return Ok(()) };
    Outgoing {
        reply_target: Some(json!(Target::Member(side.other))),
        ..home.message(home.say(wording, values)?)
    }
    .send(tx)
}

fn about_other(db: &Db, side: &Side) -> Result<Value> {
    let (own, person) =
        (cards::get(db, side.member)?.map(|card| card.profile), directory::person(db, side.other)?);
    let ground = common_ground(&own.unwrap_or_default(), &person.card.clone().unwrap_or_default());
    Ok(
        json!({ "person": person, "ground": ground, "has_username": members::username(db, side.member)?.is_some() }),
    )
}

fn choices(side: &Side, route: &Route, actions: &[(&str, &str)]) -> Result<Vec<Choice>> {
    actions
        .iter()
        .map(|(label, action)| route.choice(label, format!("{PREFIX}{}:{action}", side.id)))
        .collect()
}
