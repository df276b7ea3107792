//! What time does to an introduction: a round's is offered, an open one runs out, and a made one is asked after.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;

use super::record::{self, Side, Stage, TIMER};
use super::{OPEN_FOR, Origin, are_available, letters, offer_at_home};
use crate::clock;
use crate::community::{blocks, members, participation};
use crate::delivery::accounts;
use crate::ids::IntroductionId;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::Tx;
use crate::wording::Key;

/// Someone who lets this many rounds go by is only keeping their partners waiting.
const MAX_IGNORED_ROUNDS: u32 = 3;

pub struct Timer;

#[async_trait]
impl Handler for Timer {
    /// One at a time, since a round makes thousands due at once.
    fn policy(&self) -> Policy {
        Policy { kind: TIMER, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let id = job.key.parse()?;
        Ok(Next::Done.with(move |tx| end_stage(tx, id)))
    }
}

fn end_stage(tx: &Tx<'_>, id: IntroductionId) -> Result<()> {
    let Ok(mut sides) = <[Side; 2]>::try_from(record::sides(tx, id)?) else { return Ok(()) };
    let Side { stage, due_at, member, other, .. } = sides[0];
    if due_at > clock::now() {
        return jobs::schedule(tx, TIMER, &id.to_string(), due_at);
    }
    let is_blocked = blocks::stands_between(tx, member, other)?;
    match stage {
        Stage::Planned if are_available(tx, member, other)? => {
            sides[0].enter(tx, Stage::Open, Some(OPEN_FOR))?;
            sides
                .iter_mut()
                .try_for_each(|side| offer_at_home(tx, side, json!({ "occasion": Origin::Round })))
        }
        Stage::Planned | Stage::Open => {
            sides[0].enter(tx, Stage::Expired, None)?;
            let missed = [withdraw_offer(tx, &mut sides[0])?, withdraw_offer(tx, &mut sides[1])?];
            for (side, was_missed) in sides.iter_mut().zip(missed.into_iter().rev()) {
                // The other was never asked, so asking again would not be pestering.
                if was_missed && side.agreed_at.take().is_some() {
                    side.save(tx)?;
                }
                expire(tx, side)?;
            }
            Ok(())
        }
        Stage::Made => {
            sides[0].enter(tx, Stage::FollowedUp, None)?;
            for side in &sides {
                if !is_blocked && !participation::get(tx, side.member)?.is_paused {
                    letters::follow_up(tx, side)?;
                }
            }
            Ok(())
        }
        Stage::Expired | Stage::FollowedUp => Ok(()),
    }
}

/// Takes back a member's offer, and returns whether it could not reach them. One that was held back by a block
/// counts the same as one that was sent, so that the block does not show.
fn withdraw_offer(tx: &Tx<'_>, side: &mut Side) -> Result<bool> {
    if letters::withdraw(tx, side)? && side.answer.is_none() {
        side.was_shown = false;
        return side.save(tx).map(|()| true);
    }
    Ok(!side.was_shown && accounts::notifiable(tx, side.member, None)?.is_none())
}

/// Whoever said yes hears now, and in the same words, whatever the other did.
fn expire(tx: &Tx<'_>, side: &Side) -> Result<()> {
    let theirs = participation::get(tx, side.member)?;
    if theirs.is_paused || blocks::has_blocked(tx, side.member, side.other)? {
        return Ok(());
    }
    if side.answer == Some(true) {
        return letters::lapsed(tx, side);
    }
    if side.origin == Origin::Round
        && record::rounds_ignored(tx, side.member, theirs.heard_at)? >= MAX_IGNORED_ROUNDS
    {
        participation::set_paused(tx, side.member, true)?;
        members::send_text(tx, side.member, Key::RoundPaused, ())?;
    }
    Ok(())
}
