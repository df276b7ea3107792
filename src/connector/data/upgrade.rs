//! The rest of the upgrade to database format 4, which its migration queues.
//!
//! Older records do not say whom they are about, so their text is searched for that, this once. And older
//! buttons held row ids, so each question that is still open is asked again.

use std::sync::LazyLock;

use anyhow::Result;
use async_trait::async_trait;
use regex::Regex;
use serde_json::json;

use crate::community::memory;
use crate::community::{consent, directory, handles, identities, members, organisers, reports};
use crate::connector::named::Cast;
use crate::delivery::transcript::{self, Content};
use crate::engine::history::{self, QUOTING};
use crate::ids::MemberId;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::Registry;
use crate::lifecycle::mentions::About;
use crate::matching::introductions;
use crate::messaging::{asking, inbox};
use crate::store::{Db, Tx};

pub const KIND: &str = "upgrade";
const MEMBERS_A_STEP: u32 = 50;

/// Where older text has a member: a numbered handle anywhere, any handle where the wording and the tools put one, and a name in bold.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:· `?|\*\* \(`|"handle":")([a-z0-9-]+)|([a-z0-9]+-[0-9]{2,})|\*\*([^*\n]+)\*\*"#)
        .expect("it is a valid pattern")
});

pub struct Upgrader(pub Registry);

#[async_trait]
impl Handler for Upgrader {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (after, registry) = (job.payload()?, self.0.clone());
        Ok(Next::Done.with(move |tx| {
            let next = members::after(tx, after, MEMBERS_A_STEP)?;
            for &member in &next {
                tag_records(tx, &registry, member)?;
                ask_again(tx, member)?;
            }
            next.last().map_or(Ok(()), |last| jobs::enqueue(tx, KIND, "", last))
        }))
    }
}

fn tag_records(tx: &Tx<'_>, registry: &Registry, member: MemberId) -> Result<()> {
    let mut all = About::default();
    for exchange in history::all(tx, member)?.into_iter().filter(|exchange| exchange.about.is_empty()) {
        let quotes = String::from_iter(exchange.asked.lines().filter(|line| line.starts_with(QUOTING)));
        let about =
            mentioned(tx, member, &format!("{quotes}\n{}\n{}", exchange.answer, json!(exchange.work)))?;
        history::tag(tx, member, exchange.seq, &about)?;
        all.add(&about);
    }
    for (id, _) in transcript::versions(tx, member)? {
        let text = match transcript::get(tx, member, id)?.map(|line| line.content) {
            Some(Content::Connector(message)) => message.render(None)?,
            Some(Content::Member { text }) if text.starts_with('/') => text,
            _ => continue,
        };
        let about = mentioned(tx, member, &text)?;
        transcript::tag(tx, member, id, &about)?;
        all.add(&about);
    }
    let erased = all.erased(tx)?;
    all.0.retain(|other| !erased.contains(other));
    if let Some(cast) = Cast::read(tx, &all)? {
        for insight in memory::insights(tx, member, memory::INSIGHTS_KEPT)? {
            memory::tag_insight(tx, member, &insight, &cast.named_in(&insight))?;
        }
    }
    erased.into_iter().try_for_each(|erased| registry.forget(tx, member, erased))
}

/// The other members, erased ones included, whom `text` has.
fn mentioned(db: &Db, member: MemberId, text: &str) -> Result<About> {
    let mut about = About::default();
    for found in MENTION.captures_iter(&text.replace('\\', "")) {
        let other = match (found.get(1).or(found.get(2)), found.get(3)) {
            (Some(handle), _) => handles::last_holder(db, handle.as_str())?,
            (_, name) => {
                directory::exactly(db, name.map_or("", |name| name.as_str()))?.map(|person| person.id)
            }
        };
        if let Some(other) = other.filter(|other| *other != member)
            && !identities::get(db, other)?.is_agent
        {
            about.0.insert(other);
        }
    }
    Ok(about)
}

fn ask_again(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let Some(home) = members::home(tx, member)? else { return Ok(()) };
    consent::show_again(tx, member, &home)?;
    introductions::show_again(tx, member, &home)?;
    asking::show_again(tx, member, &home)?;
    if organisers::is_one(tx, member)? {
        reports::show_open(tx, member)?;
    }
    inbox::push_pending(tx, member)
}
