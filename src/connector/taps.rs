//! A member's tap on a button. What it does is stored with the message that showed it, and is checked again now.

use anyhow::Result;
use serde_json::Value;

use super::commands::{card, people};
use super::data::{clearing, erasure};
use super::next_steps;
use super::sharing::{self, Shared};
use crate::community::proposals::{self, Decision, Proposal};
use crate::community::{MemberId, announcements, cards, directory, identities, organisers, reports};
use crate::config::Settings;
use crate::delivery::buttons::{Standing, Step, Tapped};
use crate::delivery::{Action, Route};
use crate::lifecycle::Registry;
use crate::matching::{introductions, rounds};
use crate::messaging::answering;
use crate::messaging::relay;
use crate::store::Tx;
use crate::wording::Key;

/// One member's tap, inside the commit that takes it.
pub struct Tap<'a> {
    pub tx: &'a Tx<'a>,
    pub settings: &'a Settings,
    pub registry: &'a Registry,
    pub member: MemberId,
    pub route: &'a Route,
}

impl Tap<'_> {
    /// Does what was `tapped`. That is `None` if its token was not one of the member's.
    pub fn take(&self, tapped: Option<&Tapped>) -> Result<Step> {
        let Some(tapped) = tapped else { return Step::notice(Key::TapClosed) };
        let step = match tapped.standing(self.tx)? {
            Standing::Open => self.act(&tapped.action)?,
            Standing::Answered => return Step::notice(Key::TapRepeated),
            Standing::Closed => return Step::notice(Key::TapClosed),
        };
        if matches!(step, Step::Answered) {
            tapped.mark_answered(self.tx, self.member)?;
        }
        Ok(step)
    }

    fn act(&self, action: &Value) -> Result<Step> {
        let Self { tx, settings, member, route, .. } = *self;
        if let Some(answer) = Action::from_stored(action) {
            self.decide(&answer)
        } else if let Some(tap) = Action::from_stored(action) {
            let step = introductions::tap(tx, member, route, tap)?;
            if matches!(step, Step::Answered) {
                rounds::ask_once(tx, settings, member)?;
            }
            Ok(step)
        } else if let Some(tap) = Action::from_stored(action) {
            answering::tap(tx, member, route, tap)
        } else if let Some(tap) = Action::from_stored(action) {
            rounds::tap(tx, settings, member, route, tap)
        } else if let Some(tap) = Action::from_stored(action) {
            reports::tap(tx, member, route, tap)
        } else if let Some(tap) = Action::from_stored(action) {
            next_steps::tap(tx, member, route, tap)
        } else {
            Step::notice(Key::TapClosed)
        }
    }

    fn decide(&self, answer: &proposals::Answer) -> Result<Step> {
        match proposals::decide(self.tx, self.member, answer)? {
            Decision::AlreadyAnswered => return Step::notice(Key::TapRepeated),
            Decision::NotOpen => return Step::notice(Key::TapClosed),
            Decision::Yes(proposal) => self.carry_out(proposal)?,
            Decision::No(proposal) => {
                let key = match proposal {
                    Proposal::Card(_) => Key::CardDeclined,
                    Proposal::Relay { .. } | Proposal::Announcement(_) => Key::RelayCancelled,
                    Proposal::ClearMemory | Proposal::Forget => Key::NothingErased,
                    _ => Key::NothingChanged,
                };
                self.route.send_text(self.tx, key, ())?;
            }
        }
        Ok(Step::Answered)
    }

    fn carry_out(&self, proposal: Proposal) -> Result<()> {
        let Self { tx, settings, registry, member, route } = *self;
        let say = |key| route.send_text(tx, key, ());
        match proposal {
            Proposal::Card(card) => {
                cards::publish(tx, member, &card.profile, card.author).and_then(|()| say(Key::CardPublished))
            }
            Proposal::Relay { to, text } => {
                route.send_text(tx, Key::RelayResult, relay::send_approved(tx, settings, member, to, &text)?)
            }
            Proposal::Announcement(_) if !organisers::is_one(tx, member)? => say(Key::OrganisersOnly),
            Proposal::Announcement(text) => {
                announcements::start(tx, member, text).and_then(|()| say(Key::AnnounceStarted))
            }
            Proposal::ClearMemory => clearing::clear(tx, registry, settings, member, route),
            Proposal::Forget => erasure::erase(tx, registry, member, Some(route)),
            Proposal::HideCard => card::hide(tx, member, route),
            Proposal::Pause(is_paused) => people::set_paused(tx, member, route, is_paused),
            Proposal::Handle(handle) => sharing::share(tx, settings, member, route, &Shared::Handle(handle)),
            Proposal::Block { other, .. } | Proposal::Report { about: other, .. }
                if identities::is_removed(tx, other)? =>
            {
                say(Key::TapGone)
            }
            Proposal::Block { other, is_blocked } => {
                people::apply_block(tx, member, route, &directory::person(tx, other)?, is_blocked)
            }
            Proposal::Report { about, reason } => {
                people::file_report(tx, member, route, &directory::person(tx, about)?, &reason)
            }
        }
    }
}
