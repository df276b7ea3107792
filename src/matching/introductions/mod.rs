//! Introductions, which need a yes from both. Until then neither can tell a no from a block or from
//! silence, and all that passes between them is what their cards say.

mod letters;
pub(super) mod record;
mod timer;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::clock::{self, DAY, Millis};
use crate::community::directory::{self, Lookup, Person};
use crate::community::{MemberId, blocks, cards, members, participation};
use crate::delivery::buttons::Step;
use crate::delivery::transcript;
use crate::delivery::{Route, accounts};
use crate::store::{Db, Tx, tallies};
use crate::wording::Key;
use letters::Answer;
pub use letters::Tap;
pub use record::{Current, Origin, Standing, current, erase_of};
use record::{Side, Stage};
pub use timer::Timer;

/// Short of a week, so that one round is over before the next.
const OPEN_FOR: Millis = 5 * DAY;
const FOLLOW_UP_AFTER: Millis = 4 * DAY;
/// So that no one can be asked for again and again.
const ASK_AGAIN_AFTER: Millis = 90 * DAY;
const MAX_REQUESTS_A_DAY: u32 = 10;

/// What became of a request. A tool returns it as it is, and a command puts it into words.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Requested {
    /// The member has been sent the rest.
    Asked,
    NotAskedUntilTheMemberTapsYes,
    AlreadyAsked {
        to: Person,
    },
    AlreadyIntroduced {
        to: Person,
    },
    NotAskedAgainSoSoon {
        to: Person,
    },
    NotAskedTheMemberNeedsACard,
    NotAskedTheyHaveNoCard {
        to: Person,
    },
    NotAskedTheyArePaused {
        to: Person,
    },
    NotAskedTheMemberBlockedThem {
        to: Person,
    },
    NotAskedAmbiguousName {
        choices: Vec<Person>,
    },
    NotAskedUnknownMember,
    NotAskedYourself,
    NotAskedTooManyToday,
}

/// A member wants to meet whoever is called `name`. Typing it exactly is their yes; otherwise they are asked for one.
pub fn request(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    name: &str,
    is_typed: bool,
) -> Result<Requested> {
    let to = match directory::look_up(tx, name)? {
        Lookup::Found(person) if person.id == member => return Ok(Requested::NotAskedYourself),
        Lookup::Found(person) => person,
        Lookup::Ambiguous(choices) => return Ok(Requested::NotAskedAmbiguousName { choices }),
        Lookup::Unknown => return Ok(Requested::NotAskedUnknownMember),
    };
    let earlier = record::between(tx, member, to.id)?;
    let open = earlier.iter().find(|side| side.is_pending());
    let has_asked = |side: &Side| match side.stage {
        Stage::Open => side.answer == Some(true),
        _ => side.agreed_at.is_some_and(|at| clock::now() - at < ASK_AGAIN_AFTER),
    };
    if cards::get(tx, member)?.is_none() {
        return Ok(Requested::NotAskedTheMemberNeedsACard);
    } else if earlier.iter().any(Side::is_made) {
        return Ok(Requested::AlreadyIntroduced { to });
    } else if to.card.is_none() {
        return Ok(Requested::NotAskedTheyHaveNoCard { to });
    } else if blocks::has_blocked(tx, member, to.id)? {
        return Ok(Requested::NotAskedTheMemberBlockedThem { to });
    } else if open.filter(|open| open.was_shown).map_or_else(|| earlier.iter().any(has_asked), has_asked) {
        let is_open = open.is_some_and(|open| open.was_shown);
        return Ok(if is_open {
            Requested::AlreadyAsked { to }
        } else {
            Requested::NotAskedAgainSoSoon { to }
        });
    } else if participation::get(tx, to.id)?.is_paused {
        return Ok(Requested::NotAskedTheyArePaused { to });
    } else if record::requests_since(tx, member, clock::now() - DAY)? >= MAX_REQUESTS_A_DAY {
        return Ok(Requested::NotAskedTooManyToday);
    }

    let mut side =
        open.cloned().map_or_else(|| record::create(tx, Origin::Request, None, member, to.id), Ok)?;
    side.answer = None;
    if is_typed && to.is_named_exactly(name) {
        return agree(tx, side, route, false, letters::asked).map(|()| Requested::Asked);
    }
    if side.stage == Stage::Planned {
        side.enter(tx, Stage::Open, Some(OPEN_FOR))?;
    }
    letters::offer(tx, &mut side, route, json!({ "occasion": "confirm" }))
        .map(|()| Requested::NotAskedUntilTheMemberTapsYes)
}

/// Whether two members can be put to each other unasked.
pub fn may_suggest(db: &Db, member: MemberId, other: MemberId) -> Result<bool> {
    Ok(member != other && !has_seen(db, member, other)? && are_available(db, member, other)?)
}

/// Whether `other` has ever been put to `member`.
pub fn has_seen(db: &Db, member: MemberId, other: MemberId) -> Result<bool> {
    Ok(record::between(db, member, other)?.iter().any(|side| side.was_shown))
}

/// Offers `other` to `member`. `other` hears of it only after a yes.
pub fn suggest(
    tx: &Tx<'_>,
    member: MemberId,
    other: MemberId,
    origin: Origin,
    wish: Option<&str>,
) -> Result<()> {
    // The two may have been suggested the other way round already.
    let open = record::between(tx, member, other)?.into_iter().find(Side::is_pending);
    let mut side = open.map_or_else(|| record::create(tx, origin, None, member, other), Ok)?;
    side.enter(tx, Stage::Open, Some(OPEN_FOR))?;
    offer_at_home(tx, &mut side, json!({ "occasion": origin, "wish": wish }))
}

/// Asks a member anew each question of their introductions that they can still answer.
pub fn show_again(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    for mut side in record::shown_since(tx, member, clock::now() - OPEN_FOR)? {
        match (side.stage, side.answer) {
            (Stage::Open, _) if side.due_at <= clock::now() => {}
            (Stage::Open, None) => {
                let was_asked = side.origin == Origin::Request && side.opposite(tx)?.answer == Some(true);
                letters::offer(
                    tx,
                    &mut side,
                    route,
                    json!({ "occasion": if was_asked { "request" } else { "confirm" } }),
                )?;
            }
            (Stage::Open, Some(true)) if side.origin == Origin::Request => letters::asked(tx, &side, route)?,
            (Stage::FollowedUp, _) if side.has_met.is_none() => letters::follow_up(tx, &side)?,
            _ => {}
        }
    }
    Ok(())
}

pub fn tap(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    Tap { id, answer: action, card }: Tap,
) -> Result<Step> {
    let Some(mut side) = record::side(tx, id, member)?.filter(|side| side.was_shown) else {
        return Step::notice(Key::TapClosed);
    };
    let is_open = side.stage == Stage::Open && side.due_at > clock::now();
    participation::update(tx, member, |theirs| theirs.heard_at = clock::now())?;
    match (action, side.answer) {
        (Answer::Yes | Answer::Unnamed, None) if is_open && cards::get(tx, member)?.is_none() => {
            return Step::notice(Key::TapNeedsCard);
        }
        // A yes is to the card that they saw.
        (Answer::Yes | Answer::Unnamed, None)
            if is_open && letters::has_changed(tx, &side, card.as_deref())? =>
        {
            letters::offer(tx, &mut side, route, json!({ "occasion": "confirm" }))?;
        }
        (Answer::Yes | Answer::Unnamed, None) if is_open => {
            agree(tx, side, route, action == Answer::Yes, letters::noted)?
        }
        (Answer::No, None | Some(true)) if is_open => {
            route.send_text(tx, Key::IntroDeclined, json!({ "had_agreed": side.answer.is_some() }))?;
            // If the other never had the offer, it is as if they had not been asked.
            if side.answer.replace(false).is_some()
                && transcript::withdraw_about(tx, Key::IntroOffer, member, Some(side.other))?
            {
                Side { was_shown: false, ..side.opposite(tx)? }.save(tx)?;
                side.agreed_at = None;
            }
            side.save(tx)?;
        }
        (Answer::Share, Some(true)) if !side.shares_username && (is_open || side.is_made()) => {
            side.shares_username = true;
            side.save(tx)?;
            if side.is_made() && !blocks::stands_between(tx, member, side.other)? {
                letters::username(tx, &side)?;
            }
            // The other button is still of use.
            return Step::notice(Key::TapSharing);
        }
        (Answer::Met | Answer::Unmet, _) if side.stage == Stage::FollowedUp && side.has_met.is_none() => {
            side.has_met = Some(action == Answer::Met);
            side.save(tx)?;
            if action == Answer::Met && side.opposite(tx)?.has_met != Some(true) {
                tallies::count(tx, tallies::MET)?;
            }
            letters::thanks(tx, &side, route)?;
        }
        (_, Some(_)) if is_open || side.is_made() => return Step::notice(Key::TapRepeated),
        _ => return Step::notice(Key::TapClosed),
    }
    Ok(Step::Answered)
}

/// Records a yes. The second makes the introduction. After the first, `confirm` says so, and the other is asked.
fn agree(
    tx: &Tx<'_>,
    mut side: Side,
    route: &Route,
    shares_username: bool,
    confirm: fn(&Tx<'_>, &Side, &Route) -> Result<()>,
) -> Result<()> {
    let (mut theirs, is_first_time) = (side.opposite(tx)?, side.agreed_at.is_none());
    (side.answer, side.was_shown) = (Some(true), true);
    // One who has no @username yet was told nothing of sharing it.
    side.shares_username = shares_username && members::username(tx, side.member)?.is_some();
    side.agreed_at.get_or_insert(clock::now());
    side.save(tx)?;
    if is_first_time && theirs.agreed_at.is_none() {
        tallies::count(tx, tallies::ACCEPTED)?;
    }
    let is_in = members::is_in(tx, side.other)?;
    if theirs.answer == Some(true) && is_in && !blocks::stands_between(tx, side.member, side.other)? {
        tallies::count(tx, tallies::MADE)?;
        side.enter(tx, Stage::Made, Some(FOLLOW_UP_AFTER))?;
        return letters::opener(tx, &side, &theirs).and_then(|()| letters::opener(tx, &theirs, &side));
    }
    confirm(tx, &side, route)?;
    // A round has asked them already, and its pairs all end together.
    if is_first_time && (side.origin != Origin::Round || !theirs.was_shown) {
        side.enter(tx, Stage::Open, Some(OPEN_FOR))?;
        if theirs.answer.is_none() && can_be_asked(tx, side.other, side.member)? {
            offer_at_home(tx, &mut theirs, json!({ "occasion": "request" }))?;
        }
    }
    Ok(())
}

fn offer_at_home(tx: &Tx<'_>, side: &mut Side, values: serde_json::Value) -> Result<()> {
    members::home(tx, side.member)?.map_or(Ok(()), |home| letters::offer(tx, side, &home, values))
}

fn can_be_asked(db: &Db, member: MemberId, about: MemberId) -> Result<bool> {
    Ok(cards::get(db, member)?.is_some()
        && !participation::get(db, member)?.is_paused
        && !blocks::stands_between(db, member, about)?)
}

fn are_available(db: &Db, one: MemberId, other: MemberId) -> Result<bool> {
    let is_available = |member, about| {
        Ok::<_, anyhow::Error>(can_be_asked(db, member, about)? && accounts::is_reachable(db, member)?)
    };
    Ok(is_available(one, other)? && is_available(other, one)?)
}
