//! `serve --demo`: a community of made-up members and agents, in a folder that goes when the server does.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;
use tempfile::TempDir;

use crate::assets;
use crate::clock::{self, DAY};
use crate::community::outbox::{Channel, Outgoing};
use crate::community::{MemberId, made_up, members, participation, reports};
use crate::config::{Config, Entry, FILE_NAME, Flags};
use crate::connector::{self, Connector, Inbound, Input, Prepared, limits};
use crate::engine::Usage;
use crate::jobs::{Handler, Job, Next, Outcome, Policy};
use crate::matching::{introductions, rounds};
use crate::messaging::{endpoints, inbox, relay};
use crate::store::{Tx, tallies};

const DAYS: i64 = 30;
const AGENTS: [&str; 2] = ["demo-scout", "demo-librarian"];
const ANSWER: &str = "Thank you for writing! I am a made-up member, so this is all that I ever say.";

pub struct Demo {
    _folder: TempDir,
}

impl Demo {
    /// Points `flags` away from the real data, the real settings and the real bot. A model that a variable names is kept.
    pub fn prepare(flags: &mut Flags) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("appliance-demo-")
            .tempdir()
            .context("make a folder for the demo")?;
        let file = folder.path().join(FILE_NAME);
        std::fs::write(&file, assets::file("demo/appliance.toml"))?;
        (flags.file, flags.variables_for) =
            (Some(file), &["listen", "log.", "model.", "embeddings.", "telegram.api_url"]);
        flags.entries.push(Entry {
            key: "data_dir".into(),
            value: folder.path().to_string_lossy().into(),
            source: "--demo".into(),
        });
        Ok(Self { _folder: folder })
    }

    pub(super) async fn start(&self, connector: &Connector) -> Result<Vec<Arc<dyn Handler>>> {
        connector.store.write(populate).await?;
        connector.finder.catch_up().await?;
        rounds::run(&connector.store, false).await?;
        Ok([Channel::Demo.delivery_job(), Channel::Demo.acknowledgement_job()]
            .map(|kind| Arc::new(Puppet { config: connector.config.clone(), kind }) as _)
            .into())
    }
}

fn populate(tx: &Tx<'_>) -> Result<()> {
    let (mut random, mut ids) = (fastrand::Rng::with_seed(7), Vec::new());
    let people = made_up::people()?;
    let count = i64::try_from(people.len())?;
    for (number, mut person) in (0..).zip(people) {
        person.name.push_str(" (made up)");
        let at = clock::now() - (count - number) * (DAYS - 2) * DAY / count + random.i64(0..DAY / 2);
        let member = person.join(tx, number.to_string(), at)?;
        participation::update(tx, member, |theirs| theirs.in_rounds = Some(number % 5 > 0))?;
        ids.push(member);
    }
    for pair in ids.windows(4).step_by(2) {
        ask_for(tx, pair[0], pair[3])?;
    }
    reports::file(tx, ids[0], ids[9], "A made-up report, to show how one looks.")?;
    AGENTS.iter().try_for_each(|name| endpoints::add(tx, name, None, true).map(drop))?;
    (0..DAYS).try_for_each(|ago| invent_day(tx, &mut random, ago))
}

fn ask_for(tx: &Tx<'_>, member: MemberId, other: MemberId) -> Result<()> {
    let (home, handle) = (
        members::home(tx, member)?.context("a made-up member has no chat")?,
        members::get(tx, other)?.handle,
    );
    introductions::request(tx, member, &home, &handle, true).map(drop)
}

fn invent_day(tx: &Tx<'_>, random: &mut fastrand::Rng, ago: i64) -> Result<()> {
    let (at, turns) = (clock::now() - ago * DAY, random.u32(60..160) + 6 * u32::try_from(DAYS - ago)?);
    (0..turns)
        .try_for_each(|_| tallies::count_turn(tx, at, 400 + random.i64(0..45) * random.i64(0..(45 + ago))))?;
    for (step, most) in tallies::FUNNEL.into_iter().zip([7, 5, 4, 4]) {
        (0..random.u8(most - 2..most)).try_for_each(|_| tallies::add(tx, at, step, 0))?;
    }
    limits::add_usage(
        tx,
        limits::EVERYONE,
        at / DAY,
        Usage { prompt_tokens: turns * 6500, completion_tokens: turns * 400 },
    )
}

/// Plays the made-up members: each says yes to an introduction, and answers a real member's message.
struct Puppet {
    config: Config,
    kind: &'static str,
}

#[async_trait]
impl Handler for Puppet {
    fn policy(&self) -> Policy {
        Policy { kind: self.kind, concurrency: 8, attempts: 1, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        if self.kind == Channel::Demo.acknowledgement_job() {
            return Ok(Next::Done.into());
        }
        let (message, settings): (Outgoing, _) = (job.payload()?, self.config.get());
        Ok(Next::Done.with(move |tx| {
            let Some(member) = members::at_address(tx, Channel::Demo, &message.to.address)? else {
                return Ok(());
            };
            if message.carries.is_some() {
                for entry in inbox::take_pending(tx, member)?.into_iter().filter(|entry| !entry.is_agent) {
                    relay::send(
                        tx,
                        &settings,
                        member,
                        &message.to,
                        &relay::Relay {
                            recipient: entry.handle,
                            text: ANSWER.into(),
                            is_typed: true,
                            needs_tap: false,
                        },
                    )?;
                }
            }
            let Some(yes) = message.choices.first().filter(|choice| choice.value.ends_with(":yes")) else {
                return Ok(());
            };
            let account =
                members::account(tx, member, Channel::Demo)?.context("a made-up member has no account")?;
            let input = Input::Tap { choice: yes.value.clone(), receipt: Value::Null };
            connector::accept(
                tx,
                &settings,
                Inbound { account, route: message.to.clone(), sent_at: clock::now(), input },
                Prepared::default(),
            )
        }))
    }
}
