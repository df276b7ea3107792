//! `serve --demo`: a community of made-up members and agents, in a folder that goes when the server does.

use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::assets;
use crate::channels::demo::Puppets;
use crate::clock::{self, DAY};
use crate::community::{MemberId, made_up, members, participation, reports};
use crate::config::{Config, Entry, FILE_NAME, Flags};
use crate::connector::limits;
use crate::delivery::Channels;
use crate::engine::Usage;
use crate::matching::search::Finder;
use crate::matching::{introductions, rounds};
use crate::messaging::endpoints;
use crate::store::{Store, Tx, tallies};

const DAYS: i64 = 30;
const AGENTS: [&str; 2] = ["demo-scout", "demo-librarian"];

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

    pub(super) async fn start(
        &self,
        store: &Store,
        config: &Config,
        channels: &Channels,
        finder: &Finder,
    ) -> Result<()> {
        channels
            .set(
                store,
                made_up::PLATFORM,
                Some(Arc::new(Puppets { store: store.clone(), config: config.clone() })),
            )
            .await;
        store.write(populate).await?;
        finder.catch_up().await?;
        rounds::run(store, false).await.map(drop)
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
        limits::Spender::Community,
        at / DAY,
        Usage { prompt_tokens: turns * 6500, completion_tokens: turns * 400 },
    )
}
