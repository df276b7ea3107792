//! Text on its way to other members: screened, then published or relayed.
//!
//! With a screener this has a line of its own, so that an outage holds up no other command.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Connector, screening};
use crate::clock;
use crate::community::{Author, cards};
use crate::community::{MemberId, Profile, directory, handles, memory};
use crate::config::Settings;
use crate::delivery::Route;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::messaging::relay::{self, Relay, Relayed};
use crate::messaging::replies::Target;
use crate::safety::events::Screened;
use crate::safety::{Outage, Verdict};
use crate::store::Tx;
use crate::wording::{self, Key};

pub const KIND: &str = "share";
const MAX_WAITING: u32 = 50;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shared {
    /// The member's own name, which is waiting in their record.
    Name,
    /// `times_hidden` is the member's count as they typed it. A `/hide` since then outranks it.
    Card {
        text: String,
        times_hidden: u32,
    },
    Handle(String),
    /// It stays private, but the model reads it in every turn.
    Insight(String),
    Relay(Relay),
    Reply {
        target: Target,
        text: String,
    },
}

#[derive(Deserialize, Serialize)]
struct Share {
    member: MemberId,
    route: Route,
    shared: Shared,
}

/// Shares at once if there is no screener, and otherwise once it has answered.
pub fn share(
    tx: &Tx<'_>,
    settings: &Settings,
    member: MemberId,
    route: &Route,
    shared: &Shared,
) -> Result<()> {
    let key = member.to_string();
    if settings.safety.url.is_none() {
        apply(tx, settings, member, route, shared)
    } else if jobs::waiting_in(tx, KIND, &key)? < MAX_WAITING {
        jobs::enqueue(tx, KIND, &key, &Share { member, route: route.clone(), shared: shared.clone() })
    } else {
        tell_unscreened(tx, route, shared)
    }
}

fn apply(tx: &Tx<'_>, settings: &Settings, member: MemberId, route: &Route, shared: &Shared) -> Result<()> {
    match shared {
        Shared::Name => Ok(()),
        Shared::Reply { target, text } => relay::answer(tx, settings, member, route, target, text),
        Shared::Card { text, times_hidden } => {
            let is_overtaken = memory::get(tx, member)?.times_hidden > *times_hidden;
            cards::publish(tx, member, &typed_card(route, text)?, Author::Member)?;
            if is_overtaken {
                return cards::hide_again(tx, member);
            }
            route.send_text(tx, Key::CardSaved, json!({ "person": directory::person(tx, member)? }))
        }
        Shared::Handle(handle) => {
            let status = handles::choose(tx, member, handle)?;
            route.send_text(
                tx,
                Key::HandleResult,
                json!({ "status": status, "handle": directory::person(tx, member)?.handle }),
            )
        }
        Shared::Insight(insight) => {
            memory::save_insight(tx, member, insight).and_then(|()| route.send_text(tx, Key::MemorySaved, ()))
        }
        Shared::Relay(relay) => match relay::send(tx, settings, member, route, relay)? {
            Relayed::NotSentUntilTheMemberTapsSend { .. } => Ok(()),
            result => route.send_text(tx, Key::RelayResult, result),
        },
    }
}

/// A card from its text, whose labels may be in the member's language or in English.
pub fn typed_card(route: &Route, text: &str) -> Result<Profile> {
    let labels =
        |name| Ok::<_, anyhow::Error>([route.render(name, ())?, wording::render(Some("en"), name, ())?]);
    Ok(Profile::typed(text, &labels(Key::LabelInterests)?, &labels(Key::LabelLookingFor)?))
}

impl Shared {
    /// What the screener is to judge, and as what. A name is read from the member's record.
    fn content(&self) -> Option<(Screened, &str)> {
        match self {
            Self::Name => None,
            Self::Card { text, .. } | Self::Handle(text) => Some((Screened::Card, text)),
            Self::Insight(text) => Some((Screened::Message, text)),
            Self::Relay(Relay { text, .. }) | Self::Reply { text, .. } => Some((Screened::Relay, text)),
        }
    }
}

fn tell_unscreened(tx: &Tx<'_>, route: &Route, shared: &Shared) -> Result<()> {
    // A name is screened again before anything else of theirs is.
    shared.content().map_or(Ok(()), |(subject, _)| {
        route.send_text(tx, Key::Unscreened, json!({ "subject": subject.name() }))
    })
}

pub struct Sharing(pub Arc<Connector>);

#[async_trait]
impl Handler for Sharing {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 32, attempts: 3000, drains: true }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Share { member, route, shared } = job.payload()?;
        let settings = self.0.config.get();
        let (subject, judged) = match shared.content() {
            None => (Screened::Name, self.0.screen_name(&settings, member).await.map(|()| Verdict::Allowed)),
            Some((subject, text)) => (subject, self.0.screen(&settings, member, text).await),
        };
        Ok(match judged {
            Ok(Verdict::Allowed) => Next::Done.with(move |tx| apply(tx, &settings, member, &route, &shared)),
            Ok(Verdict::Blocked(categories)) => {
                Next::Done.with(move |tx| screening::refuse(tx, member, &route, subject, &categories))
            }
            Err(error)
                if error.is::<Outage>() && clock::now() - job.created_at > screening::patience(&settings) =>
            {
                Next::Fail(error.to_string()).into()
            }
            Err(error) => return Err(error),
        })
    }

    fn gave_up(&self, tx: &Tx<'_>, job: &Job) -> Result<()> {
        let Share { route, shared, .. } = job.payload()?;
        tell_unscreened(tx, &route, &shared)
    }
}
