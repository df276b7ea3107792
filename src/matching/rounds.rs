//! Rounds: everyone who has asked for it is paired at once, on the operator's schedule.
//!
//! All of a round's pairs are stored in one commit, each with a job that offers it. So a restart
//! finds either no round or every pair, and offers each pair once.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::introductions::record::{self, Origin, Stage};
use super::search;
use crate::clock::{self, DAY, HOUR, Millis};
use crate::community::{MemberId, cards, directory, members, participation};
use crate::config::{Config, Settings};
use crate::delivery::buttons::Step;
use crate::delivery::{Action, Choice, Message, Route};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::{self, Db, Store, Tx};
use crate::wording::Key;

pub(super) const KIND: &str = "round";
/// The name under which the store keeps the schedule that the job was set by.
const SCHEDULED_BY: &str = "rounds.schedule";

/// A tap under the question whether to take part.
#[derive(Deserialize, Serialize)]
pub struct Tap {
    is_in: bool,
}

impl Action for Tap {
    const KIND: &str = "rounds";
}

struct Plan {
    pairs: Vec<(MemberId, MemberId)>,
    /// They have met, or may not meet, everyone else.
    left_out: Vec<MemberId>,
    /// The latest round when it was made.
    after_round: i64,
}

/// A round as its operator is shown it.
#[derive(Deserialize, Serialize)]
pub struct Preview {
    pub pairs: Vec<Pair>,
    pub left_out: Vec<String>,
    pub next_at: Option<Millis>,
}

#[derive(Deserialize, Serialize)]
pub struct Pair {
    pub handles: [String; 2],
    pub names: [String; 2],
    /// What their cards have in common.
    pub topics: Vec<String>,
}

/// Works out a round now, and holds it unless `is_preview`. The same members and cards give the same pairs.
pub async fn run(store: &Store, is_preview: bool) -> Result<Preview> {
    let plan = Arc::new(plan(store).await?);
    let held = plan.clone();
    if !is_preview && !plan.pairs.is_empty() && !store.write(move |tx| hold(tx, &held)).await? {
        bail!("another round was held meanwhile, so this one was not");
    }
    store.read(move |db| preview(db, &plan)).await
}

fn preview(db: &Db, plan: &Plan) -> Result<Preview> {
    let pair = |&(one, other): &(MemberId, MemberId)| {
        let (one, other) = (directory::person(db, one)?, directory::person(db, other)?);
        let ground = search::common_ground(&one.card.unwrap_or_default(), &other.card.unwrap_or_default());
        Ok(Pair {
            handles: [one.handle, other.handle],
            names: [one.name, other.name],
            topics: [ground.sought, ground.offered, ground.shared].concat(),
        })
    };
    Ok(Preview {
        pairs: plan.pairs.iter().map(pair).collect::<Result<_>>()?,
        left_out: directory::people(db, plan.left_out.iter().copied())?
            .into_iter()
            .map(|person| person.handle)
            .collect(),
        next_at: next_at(db)?,
    })
}

/// Whom a round would pair now.
async fn plan(store: &Store) -> Result<Plan> {
    let (mut members, barred, after_round) = store
        .read(|db| {
            let members = participation::in_rounds(db)?;
            let barred = record::barred(db, &members)?;
            Ok((members, barred, latest(db)?.map_or(0, |(id, _)| id)))
        })
        .await?;
    let pairs = search::pair(store, members.clone(), barred).await?;
    let paired: HashSet<MemberId> = pairs.iter().flat_map(|pair| [pair.0, pair.1]).collect();
    members.retain(|member| !paired.contains(member));
    Ok(Plan { pairs, left_out: members, after_round })
}

/// Holds a round. Returns false, and does nothing, if another has been held since the plan was made.
fn hold(tx: &Tx<'_>, plan: &Plan) -> Result<bool> {
    if latest(tx)?.is_some_and(|(id, _)| id != plan.after_round) {
        return Ok(false);
    }
    let round = tx.insert(
        "INSERT INTO rounds (held_at, pairs) VALUES (?, ?)",
        (clock::now(), i64::try_from(plan.pairs.len())?),
    )?;
    let has_card = |member| cards::get(tx, member).map(|card| card.is_some());
    for &(one, other) in &plan.pairs {
        // Planning takes a while, in which either may have left, or asked for the other.
        if has_card(one)?
            && has_card(other)?
            && record::between(tx, one, other)?.iter().all(|side| side.stage == Stage::Expired)
        {
            record::create(tx, Origin::Round, Some(round), one, other)?.enter(tx, Stage::Planned, Some(0))?;
            note_left_out(tx, one, false)?;
            note_left_out(tx, other, false)?;
        }
    }
    for &member in &plan.left_out {
        if has_card(member)? && note_left_out(tx, member, true)? {
            members::send_text(tx, member, Key::RoundLeftOut, ())?;
        }
    }
    Ok(true)
}

/// Returns whether that is news.
fn note_left_out(tx: &Tx<'_>, member: MemberId, is_left_out: bool) -> Result<bool> {
    let is_news = participation::get(tx, member)?.was_left_out != is_left_out;
    if is_news {
        participation::update(tx, member, |theirs| theirs.was_left_out = is_left_out)?;
    }
    Ok(is_news)
}

/// Sets the next round by the settings. While they stay the same it keeps its time, so one that
/// fell due while the server was down is held now.
pub fn follow_settings(tx: &Tx<'_>, settings: &Settings) -> Result<()> {
    let schedule = json!([settings.rounds, settings.community.time_zone]).to_string();
    let is_scheduled = next_at(tx)?.is_some();
    if is_scheduled == settings.rounds.schedule.is_some()
        && (!is_scheduled || store::value(tx, SCHEDULED_BY)? == Some(schedule.clone()))
    {
        return Ok(());
    }
    jobs::cancel_line(tx, KIND, "")?;
    store::set_value(tx, SCHEDULED_BY, &schedule)?;
    schedule_next(tx, settings)
}

pub fn next_at(db: &Db) -> Result<Option<Millis>> {
    jobs::due_at(db, KIND, "")
}

fn schedule_next(tx: &Tx<'_>, settings: &Settings) -> Result<()> {
    let Some(weekly) = settings.rounds.schedule else { return Ok(()) };
    let skipped = Millis::from(settings.rounds.every_weeks.get() - 1) * 7 * DAY;
    // The hours allow for a change of the clocks in between.
    let earliest = latest(tx)?.filter(|_| skipped > 0).map_or(0, |(_, at)| at + skipped + 3 * HOUR);
    jobs::schedule(tx, KIND, "", weekly.next(&settings.community.time_zone, clock::now().max(earliest))?)
}

fn latest(db: &Db) -> Result<Option<(i64, Millis)>> {
    db.one("SELECT id, held_at FROM rounds ORDER BY id DESC LIMIT 1", [], |row| row.try_into())
}

/// Asks a member to take part, if there is a schedule and they have never been asked.
pub fn ask_once(tx: &Tx<'_>, settings: &Settings, member: MemberId) -> Result<()> {
    match members::home(tx, member)? {
        Some(home)
            if settings.rounds.schedule.is_some() && participation::get(tx, member)?.in_rounds.is_none() =>
        {
            show(tx, settings, member, &home)
        }
        _ => Ok(()),
    }
}

/// Says whether a member takes part, and offers the other choice.
pub fn show(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route) -> Result<()> {
    let is_in = participation::get(tx, member)?.in_rounds;
    participation::update(tx, member, |theirs| theirs.in_rounds = Some(is_in == Some(true)))?;
    let answers: &[_] = if is_in == Some(true) {
        &[(Key::ButtonLeaveRounds, false)]
    } else {
        &[(Key::ButtonJoinRounds, true), (Key::ButtonNoThanks, false)]
    };
    let choices = answers.iter().map(|&(label, is_in)| Choice::new(label, &Tap { is_in }));
    route.send(tx, Message::new(Key::RoundsOffer, standing(tx, settings, member)?).asking(choices))
}

pub fn tap(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route, tap: Tap) -> Result<Step> {
    set(tx, settings, member, route, tap.is_in).map(|()| Step::Answered)
}

/// Puts a member in or takes them out, and tells them so.
pub fn set(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route, is_in: bool) -> Result<()> {
    participation::update(tx, member, |theirs| {
        (theirs.in_rounds, theirs.heard_at) = (Some(is_in), clock::now())
    })?;
    route.send_text(tx, Key::RoundsSet, standing(tx, settings, member)?)
}

/// Whether a member takes part, and when the next round is, as the wording takes it.
pub fn standing(db: &Db, settings: &Settings, member: MemberId) -> Result<Value> {
    let theirs = participation::get(db, member)?;
    Ok(json!({
        "is_in": theirs.in_rounds,
        "is_paused": theirs.is_paused,
        "has_card": cards::get(db, member)?.is_some(),
        "weeks": settings.rounds.schedule.map(|_| settings.rounds.every_weeks),
        "next": next_at(db)?.map(|at| settings.community.time_zone.show(at)),
    }))
}

pub(super) struct Holder {
    pub store: Store,
    pub config: Config,
}

#[async_trait]
impl Handler for Holder {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, _: &Job) -> Result<Outcome> {
        let (plan, config) = (plan(&self.store).await?, self.config.clone());
        tracing::info!(pairs = plan.pairs.len(), left_out = plan.left_out.len(), "holding a round");
        Ok(Next::Done.with(move |tx| hold(tx, &plan).and_then(|_| schedule_next(tx, &config.get()))))
    }

    fn gave_up(&self, tx: &Tx<'_>, _: &Job) -> Result<()> {
        schedule_next(tx, &self.config.get())
    }
}
