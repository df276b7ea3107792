//! Answering in a group. Only the question and public cards are read, so nothing private can surface there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Connector;
use super::commands::FOUND_SHOWN;
use super::data::privacy;
use super::limits::{self, Pace};
use crate::community::admission::{self, Standing};
use crate::community::directory::{self, Person};
use crate::community::members::{self, Account};
use crate::community::outbox::{Outgoing, Route};
use crate::community::{MemberId, invites, tokens};
use crate::config::{Join, Settings};
use crate::engine::{Engine, Errand, Meter, Progress, Task, Unattended};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::safety::Verdict;
use crate::store::{self, Tx};
use crate::{assets, clock, text};

const KIND: &str = "group";
/// A group takes a message every few seconds, so a longer line would only grow stale.
const MOST_WAITING: u32 = 5;
const QUESTION_CHARS: usize = 1000;
const MODEL_TIME: Duration = Duration::from_secs(45);

/// A message in a group that is meant for the bot.
#[derive(Clone, Debug)]
pub struct Addressed {
    /// `None` for an anonymous admin or a channel.
    pub account: Option<Account>,
    pub route: Route,
    /// The channel's receipt for it.
    pub receipt: String,
    pub command: Option<String>,
    pub text: String,
}

#[derive(Deserialize, Serialize)]
struct Question {
    member: Option<MemberId>,
    route: Route,
    receipt: String,
    text: String,
    wants_prose: bool,
}

pub fn accept(
    tx: &Tx<'_>,
    settings: &Settings,
    Addressed { account, route, receipt, command, text }: Addressed,
) -> Result<()> {
    let visitor = account.map(|account| admission::visitor(tx, settings, &account)).transpose()?;
    let waiting = jobs::waiting_in(tx, KIND, &route.address)?
        + jobs::waiting_in(tx, route.channel.delivery_job(), &route.address)?;
    if waiting >= MOST_WAITING || visitor.as_ref().is_some_and(|visitor| visitor.standing == Standing::Banned)
    {
        return Ok(());
    }
    let member =
        visitor.filter(|visitor| visitor.standing == Standing::Welcome).and_then(|visitor| visitor.member);
    // Anyone can add a bot to a group, so a closed community's cards are shown only in its own.
    let shows_cards = settings.community.join == Join::Open
        || settings.community.group.is_some_and(|id| id.to_string() == route.address);
    let values = json!({ "bot": store::value(tx, invites::BOT_USERNAME)?, "id": route.address, "shows_cards": shows_cards });
    let wording = match command.as_deref() {
        Some("id") => "group_id",
        Some("privacy") => return privacy::tell(tx, settings, &route),
        None | Some("find") if shows_cards && !text.is_empty() => {
            let wants_prose = match member.filter(|_| command.is_none() && Engine::is_configured(settings)) {
                Some(member) => {
                    limits::count_message(tx, &settings.limits, member, clock::now())? == Pace::Within
                }
                None => false,
            };
            let text = text::clip(&tokens::scrub(&text), QUESTION_CHARS);
            return jobs::enqueue(
                tx,
                KIND,
                &route.address.clone(),
                &Question { member, route, receipt, text, wants_prose },
            );
        }
        None | Some("find" | "help" | "start") => "group_help",
        Some(_) => "group_private",
    };
    Outgoing { answers: Some(receipt), ..route.message(route.say(wording, values)?) }.send(tx)
}

pub struct Groups(pub Arc<Connector>);

#[async_trait]
impl Handler for Groups {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 8, attempts: 2, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Question { member, route, receipt, text, wants_prose } = job.payload()?;
        // Not as the member: what the group is shown must not tell whom they have blocked.
        let found = self.0.finder.search(member.map(|_| directory::NO_ONE), &text, FOUND_SHOWN).await?;
        let (payer, meter) = (member.filter(|_| wants_prose), Meter::default());
        let mut prose = None;
        if let Some(member) = payer {
            let written =
                tokio::time::timeout(MODEL_TIME, self.write(member, &text, &found.people, &meter)).await;
            prose = written.map_err(Into::into).and_then(|written| written).unwrap_or_else(|error| {
                tracing::warn!("answering a group with cards alone: {error:#}");
                None
            });
        }
        let markdown = prose.map_or_else(|| route.say("group_results", &found), Ok)?;
        let (answer, usage) = (Outgoing { answers: Some(receipt), ..route.message(markdown) }, meter.total());
        Ok(Next::Done.with(move |tx| {
            payer.map_or(Ok(()), |member| limits::record_usage(tx, member, usage))?;
            answer.send(tx)
        }))
    }
}

impl Groups {
    /// The model's answer, unless an allowance or the screener stands in its way.
    async fn write(
        &self,
        member: MemberId,
        question: &str,
        people: &[Person],
        meter: &Meter,
    ) -> Result<Option<String>> {
        let (connector, settings) = (&self.0, self.0.config.get());
        let allowed = settings.limits.clone();
        let (spent, who) = connector
            .store
            .read(move |db| Ok((limits::spent(db, &allowed, member)?, members::get(db, member)?)))
            .await?;
        if spent.is_some() || connector.screener.judge(&settings, question, None).await? != Verdict::Allowed {
            return Ok(None);
        }
        let instructions = assets::prompt("group", &settings.community)?;
        let task = Task {
            instructions: &instructions,
            input: &json!({ "message": question, "cards": people }).to_string(),
            schema: None,
        };
        let errand = Errand { settings: &settings, member, uid: &who.uid, host: &Unattended, meter };
        let answer = connector.engine.summarize(errand, task, &mut Progress::default()).await?;
        // Everyone there reads it, so it is screened whether or not private replies are.
        let verdict = connector.screener.judge(&settings, &answer, Some(question)).await?;
        Ok((verdict == Verdict::Allowed).then_some(answer))
    }
}
