//! Speed and memory with 100,000 cards and 20,000 wishes, and pairing 10,000 of them.

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use appliance::community::{Author, cards};
use appliance::ids::IdentityId;
use appliance::matching::search;

use crate::community::{self, Community};
use crate::crowd::{self, Crowd};

/// The argument that makes a process of its own measure a filled store, so that its memory is only that of use.
pub const MEASURE: &str = "measure";

const CARDS: usize = 100_000;
const CARDS_FOR_EACH_WISH: usize = 5;
const PAIRED: i64 = 10_000;
const PAST_ROUNDS: usize = 20;

pub async fn report() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (store, mut crowd) = (Community::open(folder.path(), None).await?.store, Crowd::new(1)?);
    for from in (0..CARDS).step_by(1000) {
        let page: Vec<_> = (from..from + 1000)
            .map(|number| (number, crowd.text(2, 2, 3000), crowd.card(), crowd.text(1, 3, 20)))
            .collect();
        store
            .write(move |tx| {
                for (number, name, card, wish) in page {
                    let member = community::join(tx, number, &name, Some(&card))?;
                    if number % CARDS_FOR_EACH_WISH == 0 {
                        appliance::matching::wishes::insert(
                            tx,
                            member,
                            &format!("tell me when a {wish} joins"),
                        )?;
                    }
                }
                Ok(())
            })
            .await?;
    }
    drop(store);

    for (method, url) in [("keywords", None), ("hybrid", Some(crowd::serve_embeddings().await?))] {
        Community::open(folder.path(), url.as_deref()).await?.work_off().await?;
        let size = folder.path().join("appliance.db").metadata()?.len();
        println!("\n{method}: {CARDS} cards, {} MB on disk", size / 1_000_000);
        let mut child = tokio::process::Command::new(std::env::current_exe()?);
        ensure!(child.arg(MEASURE).arg(folder.path()).arg(url.unwrap_or_default()).status().await?.success());
    }
    Ok(())
}

pub async fn measure(folder: &Path, url: &str) -> Result<()> {
    let community = Community::open(folder, Some(url).filter(|url| !url.is_empty())).await?;
    let Community { store, finder, .. } = &community;
    let (mut crowd, mut rng) = (Crowd::new(2)?, fastrand::Rng::with_seed(3));
    let mut anyone = || IdentityId(rng.i64(1..=CARDS as i64));

    time("search", 2000, async || finder.search(Some(anyone()), &crowd.query(), 10).await).await?;
    time("suggestions", 200, async || finder.suggestions(anyone(), 3).await).await?;
    time("wishes_met_by", 200, async || finder.wishes_met_by(anyone()).await).await?;
    time("publish and learn", 200, async || {
        let (member, card) = (anyone(), crowd.card());
        store.write(move |tx| cards::publish(tx, member, &card, Author::Member)).await?;
        finder.learn(member).await
    })
    .await?;
    community.check()?;
    println!("peak memory        {} MB", peak_megabytes()?);

    let (mut members, mut barred) = (Vec::from_iter((1..=PAIRED).map(IdentityId)), HashSet::new());
    for _ in 0..PAST_ROUNDS {
        rng.shuffle(&mut members);
        barred.extend(members.chunks(2).map(|pair| (pair[0].min(pair[1]), pair[0].max(pair[1]))));
    }
    let start = Instant::now();
    let pairs = search::pair(store, members, barred).await?;
    println!(
        "pairing {PAIRED}      {:.1?} for {} pairs, peak memory {} MB",
        start.elapsed(),
        pairs.len(),
        peak_megabytes()?
    );
    Ok(())
}

async fn time<T>(what: &str, times: usize, mut work: impl AsyncFnMut() -> Result<T>) -> Result<()> {
    let mut taken = Vec::new();
    for _ in 0..times {
        let start = Instant::now();
        work().await?;
        taken.push(start.elapsed());
    }
    taken.sort();
    println!(
        "{what:<18} p50 {:.1?}  p99 {:.1?}  most {:.1?}",
        taken[times / 2],
        taken[times * 99 / 100],
        taken[times - 1]
    );
    Ok(())
}

fn peak_megabytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<u64>()? * 1024 / 1_000_000)
}
