//! Answering in a group. Only the question and public cards are read, so nothing private can surface there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Connector;
use super::commands::FOUND_SHOWN;
use super::community_facts;
use super::data::privacy;
use super::grounding::ledger::{Entry, Ledger};
use super::grounding::{Evidence, mentions};
use super::limits::{self, Pace};
use super::metering::Payer;
use crate::community::admission::{self, Standing};
use crate::community::directory;
use crate::community::members::Account;
use crate::community::outbox::{Outgoing, Route};
use crate::community::{MemberId, invites, tokens};
use crate::config::{Join, Settings};
use crate::engine::{Engine, Errand, Fault, Progress, Task};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::matching::search::Found;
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
        let (mut markdown, mut charge) = (route.say("group_results", &found)?, None);
        if let Some(member) = member.filter(|_| wants_prose) {
            let write = async |errand: Errand<'_>| {
                let written =
                    tokio::time::timeout(MODEL_TIME, self.write(errand, &route, &text, &found)).await;
                written.unwrap_or(Err(Fault::TimedOut))
            };
            let (written, cost) = self.0.metered(&self.0.config.get(), Payer::new(member), write).await;
            charge = Some(cost);
            match written {
                Ok(Some(answer)) => markdown = answer,
                Ok(None) | Err(Fault::OverLimit(_)) => {}
                Err(fault) => tracing::warn!("answering a group with cards alone: {fault}"),
            }
        }
        let answer = Outgoing { answers: Some(receipt), ..route.message(markdown) };
        Ok(Next::Done
            .with(move |tx| charge.map_or(Ok(()), |charge| charge.record(tx)).and_then(|()| answer.send(tx))))
    }
}

impl Groups {
    /// The model's words and the cards, unless the screener stands in its way or the cards do not bear it out.
    async fn write(
        &self,
        errand: Errand<'_>,
        route: &Route,
        question: &str,
        found: &Found,
    ) -> Result<Option<String>, Fault> {
        let (connector, settings) = (&self.0, errand.settings);
        let judge = async |text: &str, asked: Option<&str>| {
            let verdict =
                connector.screener.judge(settings, text, asked).await.map_err(anyhow::Error::new)?;
            Ok::<_, Fault>(verdict == Verdict::Allowed)
        };
        if !judge(question, None).await? {
            return Ok(None);
        }
        let people = &found.people;
        let instructions = assets::prompt("group", &settings.community)?;
        // The persona may hold what is for members only, and a group's prompt does not have it.
        let public = Arc::new(Settings { persona: Default::default(), ..settings.clone() });
        let mut evidence =
            Evidence::new(public, instructions.as_str().into(), question.into(), Ledger::default(), false);
        // A model that needs guiding gives people skills that they lack.
        if !evidence.leaves_unanswered("") && connector.engine.is_guided(settings).await? {
            return Ok(None);
        }
        let input = json!({ "message": question, "cards": people }).to_string();
        let task = Task { instructions: &instructions, input: &input, schema: None };
        let words = connector.engine.complete(errand, task, &mut Progress::default()).await?;
        if evidence.leaves_unanswered(&words) {
            let mut result = connector.store.read(community_facts::not_on_record).await?;
            // An organiser need have no card, so they are named only in the community's own group.
            if settings.community.group.is_none_or(|id| id.to_string() != route.address) {
                result["organisers"] = json!([]);
            }
            return Ok(Some(route.say("not_on_record", result)?));
        }
        evidence.ledger.0.push(Entry { tool: "search_users".into(), result: json!({ "members": people }) });
        if let Some(flaw) = evidence.flaw_in(&words) {
            tracing::warn!("the model {}, so a group gets cards alone", flaw.describe());
            return Ok(None);
        }
        // Everyone there reads it, so it is screened whether or not private replies are.
        let is_allowed = judge(&words, Some(question)).await?;
        Ok(is_allowed.then(|| with_cards(route, words, found)).transpose()?)
    }
}

/// `words`, followed by the cards of those whom they name, or else by the cards that match exactly.
fn with_cards(route: &Route, words: String, found: &Found) -> Result<String> {
    let named =
        Vec::from_iter(found.people.iter().filter(|person| mentions(&words, &person.name, &person.handle)));
    let people = if named.is_empty() && found.is_exact { Vec::from_iter(&found.people) } else { named };
    if people.is_empty() {
        return Ok(words);
    }
    Ok(format!("{words}\n\n{}", route.say("group_results", json!({ "people": people }))?))
}
