//! Memory under a slow model, a backlog, and a long steady load.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::crowd::Crowd;
use crate::server::{POLLING, Server};
use crate::table;
use crate::turns::{TALKERS, talk};

const IN_FLIGHT: i64 = 2000;
const BACKLOG: i64 = 100_000;
const SOAK_MINUTES: u64 = 20;

pub async fn slow_model(seed: u64) -> Result<()> {
    let mut server = Server::new().await?;
    server.restart(&[POLLING, ("APPLIANCE_MODEL__CONCURRENCY", &IN_FLIGHT.to_string())]).await?;
    server.outside.seen().model_delay = Duration::from_secs(5);
    talk(&server, &mut Crowd::new(seed)?, &Vec::from_iter(1..=IN_FLIGHT), 3, Duration::ZERO).await?;
    let most = server.outside.seen().most_model_calls;
    println!("{most} turns in flight on a model that takes 5 s: {:.0} MB at the peak", server.peak_mb()?);
    Ok(())
}

/// Each update is from someone else, so that none are answered together.
pub async fn backlog(seed: u64) -> Result<()> {
    let (mut server, mut crowd) = (Server::new().await?, Crowd::new(seed)?);
    for member in 1..=BACKLOG {
        server.outside.say(member, &crowd.text(8, 18, 1)).await?;
    }
    server.restart(&[POLLING, ("APPLIANCE_SUMMARIZER__QUIET_SECONDS", "3600")]).await?;
    let (began, mut memory) = (Instant::now(), Vec::new());
    for quarter in 1..=4 {
        while server.outside.seen().messages < (BACKLOG * quarter / 4) as usize {
            ensure!(began.elapsed() < Duration::from_secs(900), "the backlog was not drained");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        memory.push(format!("{:.0}", server.resident_mb()?));
    }
    let (taken, memory) = (table::time(began.elapsed()), memory.join(", "));
    println!("{BACKLOG} waiting updates answered in {taken}; memory after each quarter: {memory} MB");
    Ok(())
}

pub async fn soak(seed: u64) -> Result<()> {
    let (server, mut crowd) = (Server::appliance().await?, Crowd::new(seed)?);
    let (talkers, began, mut turns) = (Vec::from_iter(1..=TALKERS as i64), Instant::now(), 0);
    for minutes in (2..=SOAK_MINUTES).step_by(2) {
        while began.elapsed() < Duration::from_secs(minutes * 60) {
            turns += talk(&server, &mut crowd, &talkers, 4, Duration::from_millis(500)).await?.len();
        }
        let (memory, database) = (server.resident_mb()?, server.database_mb());
        println!(
            "After {minutes} minutes and {turns} turns: {memory:.1} MB of memory, {database:.1} MB of database"
        );
    }
    Ok(())
}
