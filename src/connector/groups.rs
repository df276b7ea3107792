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
use crate::community::MemberId;
use crate::community::admission::{self, Standing};
use crate::config::{Join, Settings};
use crate::delivery::accounts::Account;
use crate::delivery::{Chat, Message, Route, outbox, platforms};
use crate::engine::{CallContext, Engine, ModelError, Progress, Task};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::mentions::About;
use crate::matching::search::Found;
use crate::safety::Verdict;
use crate::store::Tx;
use crate::wording::Key;
use crate::{assets, auth, clock, text};

pub const KIND: &str = "group";
/// A group takes a message every few seconds, so a longer line would only grow stale.
const MAX_WAITING: u32 = 5;
const QUESTION_CHARS: usize = 1000;
const MODEL_TIME: Duration = Duration::from_secs(45);

/// A message in a group that is meant for the bot.
#[derive(Clone, Debug)]
pub struct Addressed {
    /// `None` for an anonymous admin or a channel.
    pub account: Option<Account>,
    pub chat: Chat,
    pub language: Option<String>,
    /// The channel's receipt for it.
    pub receipt: String,
    pub command: Option<String>,
    pub text: String,
}

#[derive(Deserialize, Serialize)]
struct Question {
    member: Option<MemberId>,
    route: Route,
    text: String,
    wants_prose: bool,
}

pub fn accept(
    tx: &Tx<'_>,
    settings: &Settings,
    Addressed { account, chat, language, receipt, command, text }: Addressed,
) -> Result<()> {
    let route = Route { answers: Some(receipt), ..Route::to_chat(chat.clone(), language) };
    let visitor = account.map(|account| admission::visitor(tx, settings, &account)).transpose()?;
    let waiting = jobs::waiting_in(tx, KIND, &chat.address)? + outbox::backlog(tx, &chat)?;
    if waiting >= MAX_WAITING || visitor.as_ref().is_some_and(|visitor| visitor.standing == Standing::Banned)
    {
        return Ok(());
    }
    let member =
        visitor.filter(|visitor| visitor.standing == Standing::Welcome).and_then(|visitor| visitor.member);
    // Anyone can add a bot to a group, so a closed community's cards are shown only in its own.
    let shows_cards = settings.community.join == Join::Open || is_own_group(settings, &route);
    let bot = platforms::listings(tx)?
        .into_iter()
        .find(|bot| bot.platform == chat.platform)
        .map(|bot| bot.username);
    let values = json!({ "bot": bot, "id": chat.address, "shows_cards": shows_cards });
    let wording = match command.as_deref() {
        Some("id") => Key::GroupId,
        Some("privacy") => return privacy::tell(tx, settings, &route),
        None | Some("find") if shows_cards && !text.is_empty() => {
            let wants_prose = match member.filter(|_| command.is_none() && Engine::is_configured(settings)) {
                Some(member) => {
                    limits::count_message(tx, &settings.limits, member, clock::now())? == Pace::Within
                }
                None => false,
            };
            let text = text::clip(&auth::scrub(tx, &text)?, QUESTION_CHARS);
            return jobs::enqueue(tx, KIND, &chat.address, &Question { member, route, text, wants_prose });
        }
        None | Some("find" | "help" | "start") => Key::GroupHelp,
        Some(_) => Key::GroupPrivate,
    };
    route.send_text(tx, wording, values)
}

fn is_own_group(settings: &Settings, route: &Route) -> bool {
    settings.community.group.zip(route.chat.as_ref()).is_some_and(|(id, chat)| id.to_string() == chat.address)
}

/// Drops an erased member's questions that have yet to be answered.
pub fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    jobs::having(tx, KIND, "$.member", member)?.iter().try_for_each(|job| jobs::cancel(tx, job))
}

pub struct Groups(pub Arc<Connector>);

#[async_trait]
impl Handler for Groups {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 8, attempts: 2, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Question { member, route, text, wants_prose } = job.payload()?;
        // Not as the member: what the group is shown must not tell whom they have blocked.
        let found = self.0.finder.search_for_all(member.is_some(), &text, FOUND_SHOWN).await?;
        let (mut message, mut charge) = (Message::new(Key::GroupResults, &found), None);
        if let Some(member) = member.filter(|_| wants_prose) {
            let write = async |context: CallContext<'_>| {
                let written =
                    tokio::time::timeout(MODEL_TIME, self.write(context, &route, &text, &found)).await;
                written.unwrap_or(Err(ModelError::TimedOut))
            };
            let (written, cost) = self.0.metered(&self.0.config.get(), Payer::new(member), write).await;
            charge = Some(cost);
            match written {
                Ok(Some(answer)) => message = answer,
                Ok(None) | Err(ModelError::OverLimit(_) | ModelError::ShutOut) => {}
                Err(fault) => tracing::warn!("answering a group with cards alone: {fault}"),
            }
        }
        Ok(Next::Done.with(move |tx| {
            charge.map_or(Ok(()), |charge| charge.record(tx)).and_then(|()| route.send(tx, message.clone()))
        }))
    }
}

impl Groups {
    /// The model's words and the cards, unless the screener stands in its way or the cards do not bear it out.
    async fn write(
        &self,
        context: CallContext<'_>,
        route: &Route,
        question: &str,
        found: &Found,
    ) -> Result<Option<Message>, ModelError> {
        let (connector, settings) = (&self.0, context.settings);
        let judge = async |text: &str, asked: Option<&str>| {
            let verdict =
                connector.screener.judge(settings, text, asked).await.map_err(anyhow::Error::new)?;
            Ok::<_, ModelError>(verdict == Verdict::Allowed)
        };
        if !judge(question, None).await? {
            return Ok(None);
        }
        let searched = Entry::new("search_users", json!({ "members": found.people }));
        let instructions = assets::prompt("group", &settings.community)?;
        // The persona may hold what is for members only, and a group's prompt does not have it.
        let public = Arc::new(Settings { persona: Default::default(), ..settings.clone() });
        let mut evidence =
            Evidence::new(public, instructions.as_str().into(), question.into(), Ledger::default(), false);
        // A model that needs guiding gives people skills that they lack.
        if !evidence.leaves_unanswered("") && connector.engine.is_guided(settings).await? {
            return Ok(None);
        }
        let input = json!({ "message": question, "cards": searched.result["members"] }).to_string();
        let task = Task { instructions: &instructions, input: &input, schema: None };
        let words = connector.engine.complete(context, task, &mut Progress::default()).await?;
        if evidence.leaves_unanswered(&words) {
            let mut result = connector.store.read(community_facts::not_on_record).await?;
            // An organiser need have no card, so they are named only in the community's own group.
            if !is_own_group(settings, route) {
                result["organisers"] = json!([]);
            }
            return Ok(Some(Message::new(Key::NotOnRecord, result)));
        }
        let about = searched.about.clone();
        evidence.ledger.0.push(searched);
        if let Some(flaw) = evidence.flaw_in(&words) {
            tracing::warn!("the model {}, so a group gets cards alone", flaw.describe());
            return Ok(None);
        }
        // Everyone there reads it, so it is screened whether or not private replies are.
        let is_allowed = judge(&words, Some(question)).await?;
        Ok(is_allowed.then(|| with_cards(words, about, found)))
    }
}

/// `words`, followed by the cards of those whom they name, or else by the cards that match exactly.
fn with_cards(words: String, about: About, found: &Found) -> Message {
    let named =
        Vec::from_iter(found.people.iter().filter(|person| mentions(&words, &person.name, &person.handle)));
    let people = if named.is_empty() && found.is_exact { Vec::from_iter(&found.people) } else { named };
    let message = Message::written(words, about);
    if people.is_empty() { message } else { message.and(Key::GroupResults, json!({ "people": people })) }
}
