//! Commands, taps and fixed replies. They have a line of their own, so they never wait behind a model.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sharing::{self, Shared};
use super::taps::Tap;
use super::turn::batch;
use super::{Connector, commands};
use crate::community::MemberId;
use crate::delivery::buttons::{Step, Tapped};
use crate::delivery::{Acknowledgement, Message, Route, Text, outbox};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::messaging::replies::Target;
use crate::store::Tx;
use crate::wording::Key;

pub const KIND: &str = "request";
/// Replies leave at a message a second, so without a bound one member could queue them for ever.
const MAX_WAITING: u32 = 200;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Command { name: String, arguments: String },
    Tap { tapped: Option<Tapped>, receipt: Value },
    Reply { target: Target, text: String },
    Say(Text),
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
        + route.chat.as_ref().map_or(Ok(0), |chat| outbox::backlog(tx, chat))?;
    let action = match waiting.cmp(&MAX_WAITING) {
        std::cmp::Ordering::Less => action,
        std::cmp::Ordering::Equal => Action::Say(Key::LimitBacklog.into()),
        std::cmp::Ordering::Greater => return Ok(()),
    };
    // It takes effect in order with the member's messages, though its reply does not wait for them.
    if matches!(&action, Action::Command { name, .. } if name == "new") {
        batch::enqueue_restart(tx, member)?;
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
            Action::Tap { tapped, receipt } => {
                let registry = self.0.registry.clone();
                Next::Done.with(move |tx| {
                    let step = Tap { tx, settings: &settings, registry: &registry, member, route: &route }
                        .take(tapped.as_ref())?;
                    acknowledge(tx, &route, &receipt, &step)
                })
            }
            Action::Reply { target, text } => {
                let shared = Shared::Reply { target, text };
                Next::Done.with(move |tx| sharing::share(tx, &settings, member, &route, &shared))
            }
            Action::Say(text) => Next::Done
                .with(move |tx| route.send(tx, Message { parts: vec![text.clone()], ..Message::default() })),
        })
    }

    fn gave_up(&self, tx: &Tx<'_>, job: &Job) -> Result<()> {
        job.payload::<Request>()?.route.send_text(tx, Key::CommandFailed, ())
    }
}

fn acknowledge(tx: &Tx<'_>, route: &Route, receipt: &Value, step: &Step) -> Result<()> {
    let Some(to) = route.chat.clone() else { return Ok(()) };
    let text = step.text(route.language.as_deref())?;
    Acknowledgement { to, receipt: receipt.clone(), text, settled: matches!(step, Step::Answered) }.send(tx)
}
