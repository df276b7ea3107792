//! When a private summary may become a card, and asking the member whether it should.

use anyhow::Result;

use super::proposals::Proposal;
use super::{Author, Card, MemberId, Profile, cards, consent, members, memory};
use crate::clock::{self, DAY};
use crate::config::Consent;
use crate::delivery::Route;
use crate::store::Tx;

/// Publishes or offers a new summary, unless that would nag or overrule the member.
pub fn consider(tx: &Tx<'_>, member: MemberId, profile: &Profile, consent: Consent) -> Result<()> {
    let (memory, card) = (memory::get(tx, member)?, cards::get(tx, member)?);
    if memory.hidden || card.as_ref().is_some_and(|card| card.profile == *profile) {
        return Ok(());
    }
    if consent == Consent::Auto {
        let is_their_own = card.is_some_and(|card| card.author == Author::Member);
        return if is_their_own { Ok(()) } else { cards::publish(tx, member, profile, Author::Model) };
    }
    if memory.offered.as_ref() == Some(profile) || clock::now() - memory.offered_at < DAY {
        return Ok(());
    }
    members::home(tx, member)?.map_or(Ok(()), |home| offer(tx, member, &home, profile, Author::Model))
}

/// Shows `profile` exactly as others would see it, with Publish and Not now.
pub fn offer(tx: &Tx<'_>, member: MemberId, route: &Route, profile: &Profile, author: Author) -> Result<()> {
    memory::note_offer(tx, member, profile)?;
    consent::propose(tx, member, route, &Proposal::Card(Card { profile: profile.clone(), author }))
}
