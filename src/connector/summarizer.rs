//! Keeps each member's private profile in step with their conversation.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Connector, after_fault, limits};
use crate::assets;
use crate::clock::{self, Millis, SECOND};
use crate::community::{MemberId, Profile, memory, offers};
use crate::config::Settings;
use crate::engine::{self, Meter, Task, history};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::Tx;

const KIND: &str = "summarize";
/// A member who never goes quiet is still summarized this often.
const MOST_UNREAD_TURNS: u32 = 20;

/// Counts a turn, and moves the member's next summary to when they will have gone quiet.
pub fn after_turn(tx: &Tx<'_>, settings: &Settings, member: MemberId) -> Result<()> {
    let unread = memory::count_turn(tx, member)?;
    schedule(tx, settings, member, unread)
}

fn schedule(tx: &Tx<'_>, settings: &Settings, member: MemberId, unread: u32) -> Result<()> {
    let quiet =
        if unread < MOST_UNREAD_TURNS { Millis::from(settings.summarizer.quiet_seconds) * SECOND } else { 0 };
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
        let allowed = settings.limits.clone();
        let (spent, known, recent) = self
            .0
            .store
            .read(move |db| {
                Ok((
                    limits::spent(db, &allowed, member)?,
                    memory::get(db, member)?,
                    history::recent(db, member)?,
                ))
            })
            .await?;
        if spent.is_some() {
            return Ok(Next::WaitUntil(limits::next_reset()).into());
        }

        let room = settings.model.context_tokens.get() as usize / 2;
        let input =
            json!({ "conversation": engine::transcript(&recent, room), "previous_profile": known.profile });
        let instructions = assets::prompt("summarizer", ())?;
        let task = Task { instructions: &instructions, input: &input.to_string(), schema: Some(&schema()) };
        let meter = Meter::default();
        let reply = self.0.engine.complete(&settings, task, &meter).await;
        let usage = meter.total();
        let profile = match reply {
            // A small model may just repeat its instructions.
            Ok(text) => {
                parse(&text).filter(|profile| !instructions.contains(profile.summary.trim_end_matches('.')))
            }
            Err(fault) => {
                return Ok(after_fault(&fault, job).with(move |tx| limits::record_usage(tx, member, usage)));
            }
        };
        if profile.is_none() {
            tracing::info!(member, "the summarizer gave no profile; keeping the old one");
        }

        Ok(Next::Done.with(move |tx| {
            limits::record_usage(tx, member, usage)?;
            memory::save_summary(tx, member, known.turns, profile.as_ref())?;
            if let Some(profile) = &profile {
                offers::consider(tx, member, profile, settings.community.consent)?;
            }
            match memory::get(tx, member)?.turns - known.turns {
                0 => Ok(()),
                unread => schedule(tx, &settings, member, unread),
            }
        }))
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
    let object_at = |(start, _): (usize, &str)| {
        serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>().next()?.ok()
    };
    let found = reply
        .match_indices('{')
        .take(8)
        .filter_map(object_at)
        .find(|object| object["summary"].is_string())?;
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
