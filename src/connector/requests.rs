//! Commands, taps and fixed replies. They have a line of their own, so they never wait behind a model.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sharing::{self, Shared};
use super::{Connector, commands, taps, turn};
use crate::community::MemberId;
use crate::community::outbox::Route;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::messaging::inbox;
use crate::messaging::replies::Target;
use crate::store::Tx;

pub const KIND: &str = "request";
/// Replies leave at a message a second, so without a bound one member could queue them for ever.
const MOST_WAITING: u32 = 200;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Command { name: String, arguments: String },
    Tap { choice: String, receipt: Value },
    Reply { target: Target, text: String },
    Say(String),
}

#[derive(Deserialize, Serialize)]
struct Request {
    member: MemberId,
    route: Route,
    action: Action,
}

pub fn enqueue(tx: &Tx<'_>, member: MemberId, route: Route, action: Action) -> Result<()> {
    let key = member.to_string();
    let waiting = jobs::waiting_in(tx, KIND, &key)?
        + jobs::waiting_in(tx, route.channel.delivery_job(), &route.address)?;
    // What others have sent them is not their backlog: it must not stop a /block.
    let waiting = waiting.saturating_sub(inbox::undelivered(tx, member)?);
    let action = match waiting.cmp(&MOST_WAITING) {
        std::cmp::Ordering::Less => action,
        std::cmp::Ordering::Equal => Action::Say(route.say("limit_backlog", ())?),
        std::cmp::Ordering::Greater => return Ok(()),
    };
    // It takes effect in order with the member's messages, though its reply does not wait for them.
    if matches!(&action, Action::Command { name, .. } if name == "new") {
        turn::enqueue_restart(tx, member)?;
    }
    jobs::enqueue(tx, KIND, &key, &Request { member, route, action })
}

pub struct Requests(pub Arc<Connector>);

#[async_trait]
impl Handler for Requests {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 64, attempts: 3, drains: true }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Request { member, route, action } = job.payload()?;
        let settings = self.0.config.get();
        Ok(match action {
            Action::Command { name, arguments } => {
                commands::run(&self.0, member, route, name, arguments).await?
            }
            Action::Tap { choice, receipt } => {
                Next::Done.with(move |tx| taps::answer(tx, &settings, member, &route, &choice, &receipt))
            }
            Action::Reply { target, text } => {
                let shared = Shared::Reply { target, text };
                Next::Done.with(move |tx| sharing::share(tx, &settings, member, &route, &shared))
            }
            Action::Say(markdown) => Next::Done.with(move |tx| route.message(markdown.clone()).send(tx)),
        })
    }

    fn gave_up(&self, tx: &Tx<'_>, job: &Job) -> Result<()> {
        job.payload::<Request>()?.route.tell(tx, "command_failed", ())
    }
}
