//! Members who each write, wait for the answer and write again. Every fourth message makes the model search.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::community::Community;
use crate::crowd::Crowd;
use crate::outside::{ANSWER, Prompts, SEARCH};
use crate::server::{POLLING, Server};
use crate::table::{self, Column};

pub const TALKERS: usize = 50;

pub async fn measure(community: &mut Community, column: &mut Column) -> Result<()> {
    let harnessd = community.server.outside.url.clone();
    let ways =
        [("webhook", vec![]), ("polling", vec![POLLING]), ("harnessd", vec![("HARNESS_URL", &*harnessd)])];
    for (way, variables) in ways {
        let talkers = community.some(TALKERS);
        let Community { server, crowd, .. } = community;
        server.restart(&variables).await?;
        server.settle().await?;
        let (began, cpu_before) = (Instant::now(), server.cpu()?);
        let times = talk(server, crowd, &talkers, 20, Duration::ZERO).await?;
        let rate = times.len() as f64 / began.elapsed().as_secs_f64();
        server.settle().await?;
        let cpu = table::time((server.cpu()? - cpu_before) / times.len() as u32);
        column.add(format!("Turns by {way}: rate, CPU for each"), format!("{rate:.0}/s, {cpu}"));
        column.add(
            format!("Turns by {way}: p99, peak memory"),
            format!("{}, {:.0} MB", table::p99(times), server.peak_mb()?),
        );
    }
    Ok(())
}

/// What the provider bills for, summaries included, at four bytes to a token.
pub async fn tokens(seed: u64) -> Result<()> {
    for turns in [20, 100, 300] {
        let server = Server::appliance().await?;
        server.outside.seen().prompts = Some(Prompts::default());
        let talkers = Vec::from_iter(1..=TALKERS as i64);
        let turns_in_all =
            talk(&server, &mut Crowd::new(seed)?, &talkers, turns, Duration::ZERO).await?.len();
        server.settle().await?;
        let prompts = server.outside.seen().prompts.take().unwrap_or_default();
        let [all, uncached] = [prompts.all, prompts.uncached].map(|bytes| bytes / 4 / turns_in_all);
        println!("{turns} turns for each member: {all} prompt tokens a turn, {uncached} of them uncached");
    }
    Ok(())
}

/// Returns how long each turn took.
pub async fn talk(
    server: &Server,
    crowd: &mut Crowd,
    talkers: &[i64],
    turns: usize,
    pause: Duration,
) -> Result<Vec<Duration>> {
    let conversations = talkers.iter().map(|talker| {
        let mut line = |turn| match turn % 4 {
            3 => format!("{SEARCH}{}", crowd.query()),
            _ => crowd.text(8, 18, 1),
        };
        let (lines, mut chat) = (Vec::from_iter((0..turns).map(&mut line)), server.outside.chat(*talker));
        async move {
            let mut times = Vec::new();
            for line in lines {
                let began = Instant::now();
                chat.ask(&line, &[ANSWER.trim()]).await?;
                times.push(began.elapsed());
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
            }
            anyhow::Ok(times)
        }
    });
    Ok(try_join_all(conversations).await?.concat())
}
