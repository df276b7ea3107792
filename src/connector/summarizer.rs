//! Keeps each member's private profile in step with their conversation.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::metering::Payer;
use super::{Connector, community_facts};
use crate::assets;
use crate::clock::{self, Millis, SECOND};
use crate::community::{MemberId, Profile, memory, offers};
use crate::config::Settings;
use crate::connector::metering::after_fault;
use crate::engine::{CallContext, Host, ModelError, Progress, Task, window};
use crate::jobs::{self, Handler, Job, JobId, Next, Outcome, Policy};
use crate::safety::Verdict;
use crate::safety::events::{self, Screened};
use crate::store::{Store, Tx};

pub const KIND: &str = "summarize";
/// A member who never goes quiet is still summarized this often.
const MAX_UNREAD_TURNS: u32 = 20;

/// Counts a turn, and moves the member's next summary to when they will have gone quiet.
pub fn after_turn(tx: &Tx<'_>, settings: &Settings, member: MemberId) -> Result<()> {
    let unread = memory::count_turn(tx, member)?;
    schedule(tx, settings, member, unread)
}

fn schedule(tx: &Tx<'_>, settings: &Settings, member: MemberId, unread: u32) -> Result<()> {
    let quiet =
        if unread < MAX_UNREAD_TURNS { Millis::from(settings.summarizer.quiet_seconds) * SECOND } else { 0 };
    jobs::schedule(tx, KIND, &member.to_string(), clock::now() + quiet)
}

pub struct Summarizer(pub Arc<Connector>);

#[async_trait]
impl Handler for Summarizer {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: self.0.background_concurrency(), attempts: 120, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let member: MemberId = job.key.parse()?;
        let settings = self.0.config.get();
        let known = self.0.store.read(move |db| memory::get(db, member)).await?;
        let begun = job.payload::<Option<Draft>>()?.filter(Draft::is_paid_for);
        let payer = Payer { id: member, has_begun: begun.is_some() };
        let mut draft = begun.unwrap_or_else(|| Draft { turns: known.turns, ..Draft::default() });

        let id = job.id;
        let host = DraftKeeper { store: &self.0.store, job: id, turns: draft.turns };
        let write = async |context: CallContext<'_>| {
            self.write(CallContext { host: &host, ..context }, known.profile, &mut draft).await
        };
        let (judged, charge) = self.0.metered(&settings, payer, write).await;
        let verdict = match judged {
            Ok(verdict) => verdict,
            Err(fault) => {
                let keep = move |tx: &Tx<'_>| charge.record(tx).and_then(|()| jobs::save(tx, id, &draft));
                return Ok(after_fault(&fault, job.failures).with(keep));
            }
        };

        Ok(Next::Done.with(move |tx| {
            charge.record(tx)?;
            let profile = draft.profile.as_ref().filter(|_| verdict == Verdict::Allowed);
            memory::save_summary(tx, member, draft.turns, profile)?;
            if let Some(profile) = profile {
                offers::consider(tx, member, profile, settings.community.consent)?;
            } else if let Verdict::Blocked(categories) = &verdict {
                events::record(tx, member, Screened::Summary, categories)?;
            }
            match memory::get(tx, member)?.turns - draft.turns {
                0 => Ok(()),
                unread => schedule(tx, &settings, member, unread),
            }
        }))
    }
}

impl Summarizer {
    /// Fills in the draft's profile, unless an earlier attempt did, and screens it: it may become a card.
    async fn write(
        &self,
        context: CallContext<'_>,
        previous: Option<Profile>,
        draft: &mut Draft,
    ) -> Result<Verdict, ModelError> {
        let engine = &self.0.engine;
        if draft.profile.is_none() {
            let room = engine.prompt_tokens(context.settings).await? / 2;
            let (mut recent, is_guided) =
                (engine.recent(context).await?, engine.is_guided(context.settings).await?);
            // A small model takes whoever was looked for or written to for the member, so it reads only their small talk.
            if is_guided {
                recent.retain(|exchange| exchange.work.is_empty() && !exchange.answer.contains('`'));
                if recent.is_empty() {
                    return Ok(Verdict::Allowed);
                }
            }
            // A profile is made of the member's own words.
            let said = window::abridged(&recent, window::is_question);
            let input =
                json!({ "conversation": window::transcript(&said, room), "previous_profile": previous });
            let instructions = assets::prompt("summarizer", ())?;
            let task =
                Task { instructions: &instructions, input: &input.to_string(), schema: Some(&schema()) };
            let reply = engine.complete(context, task, &mut draft.progress).await?;
            // A small model may just repeat its instructions.
            draft.profile =
                parse(&reply).filter(|profile| !instructions.contains(profile.summary.trim_end_matches('.')));
            if is_guided {
                let known = previous.iter().map(|profile| profile.summary.as_str());
                let source =
                    Vec::from_iter(recent.iter().map(|exchange| exchange.asked.as_str()).chain(known))
                        .join("\n");
                draft.profile.take_if(|profile| !community_facts::bears_out(&source, "", &profile.summary));
            }
        }
        let Some(profile) = &draft.profile else {
            tracing::info!(member = context.member.0, "the summarizer gave no profile; keeping the old one");
            return Ok(Verdict::Allowed);
        };
        let text = [profile.summary.as_str(), &profile.interests.join(", "), &profile.looking_for].join("\n");
        Ok(self.0.screen(context.settings, context.member, &text).await?)
    }
}

/// The job's payload once it has begun, so that no later attempt pays for the same summary.
#[derive(Default, Deserialize, Serialize)]
struct Draft {
    /// How many turns it covers.
    turns: u32,
    progress: Progress,
    profile: Option<Profile>,
}

impl Draft {
    fn is_paid_for(&self) -> bool {
        self.progress.is_started() || self.profile.is_some()
    }
}

struct DraftKeeper<'a> {
    store: &'a Store,
    job: JobId,
    turns: u32,
}

#[async_trait]
impl Host for DraftKeeper<'_> {
    async fn checkpoint(&self, progress: &Progress) -> Result<()> {
        let (job, draft) = (self.job, Draft { turns: self.turns, progress: progress.clone(), profile: None });
        self.store.write(move |tx| jobs::save(tx, job, &draft)).await
    }
}

fn schema() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "type": "object",
        "properties": { "summary": text, "interests": { "type": "array", "items": text }, "looking_for": text },
        "required": ["summary", "interests", "looking_for"],
        "additionalProperties": false,
    })
}

/// The profile in a reply, which may have prose or a code fence around it.
fn parse(reply: &str) -> Option<Profile> {
    let found = crate::text::json_objects(reply).find(|object| object["summary"].is_string())?;
    let interests = texts(&found["interests"]).into_iter().flat_map(|interest| interest.split(','));
    let profile =
        Profile::bounded(found["summary"].as_str()?, interests, &texts(&found["looking_for"]).join(", "));
    profile.summary.chars().any(char::is_alphabetic).then_some(profile)
}

/// Models give a list where a string was asked for, and the other way round.
fn texts(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
        .collect()
}
