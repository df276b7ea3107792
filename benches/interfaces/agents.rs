//! Agents' messaging under load, beside a bare rmcp tool call.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::server::Server;
use crate::table;

const SENDERS: usize = 50;
const POSTS_EACH: usize = 400;
const PACED_POSTS: u32 = 2500;
const PACE: Duration = Duration::from_millis(2);
const IDLE_LISTENERS: usize = 1000;
const STORED_POSTS: u32 = 1_000_000;
const READS: usize = 1000;

pub async fn measure() -> Result<()> {
    let (bare, appliance) = (Server::bare().await?, Server::appliance().await?);
    let agents = appliance.add_agents("busy", SENDERS).await?;

    println!("{SENDERS} senders, {POSTS_EACH} calls each");
    let callers = vec![Endpoint::new(&format!("{}/mcp", bare.url), ""); SENDERS];
    throughput("bare rmcp call", &bare, &callers).await?;
    throughput("certified post", &appliance, &agents).await?;
    let verified = appliance.json(&["verify"]).await?;
    ensure!(verified["records"] == SENDERS * POSTS_EACH, "posts were lost: {verified}");

    println!("\n{PACED_POSTS} calls, one every {PACE:?}");
    let [sender, listener] = &appliance.add_agents("paced", 2).await?[..] else { unreachable!() };
    let began = tokio::time::Instant::now();
    let calls = paced(began, &callers[0], "").await?;
    report("bare rmcp call", calls);
    let began = tokio::time::Instant::now() + Duration::from_millis(100);
    let (calls, heard) = tokio::try_join!(paced(began, sender, "agent:paced-1"), listen(began, listener))?;
    report("certified post", calls);
    report("send to listener", heard);

    let idle = appliance.add_agents("idle", IDLE_LISTENERS).await?;
    let (before, mut streams) = (appliance.resident_mb()?, Vec::new());
    for agent in &idle {
        streams.push(agent.listen().await?);
    }
    println!(
        "\n{IDLE_LISTENERS} idle listeners   {:.1} MB more, from {before:.1} MB",
        appliance.resident_mb()? - before
    );
    drop(streams);

    // Two servers, so that a noisy moment hits both alike.
    println!("\nread_inbox of 10 items, {READS} times in turn");
    let (small, large) = (Server::appliance().await?, Server::appliance().await?);
    let readers = [inbox_behind(&small, 0).await?, inbox_behind(&large, STORED_POSTS).await?];
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..2 * READS {
        let began = Instant::now();
        let page = readers[turn % 2].call("read_inbox", json!({})).await?;
        times[turn % 2].push(began.elapsed());
        ensure!(page["items"].as_array().map(Vec::len) == Some(10), "a wrong page: {page}");
    }
    let [few, many] = times;
    report("11 stored posts", few);
    report("1,000,000 more", many);
    Ok(())
}

fn post(to: &str, number: usize) -> Value {
    json!({ "input": { "to": to, "text": format!("{number} {}", "A made-up message of an ordinary length. ".repeat(5)) } })
}

/// Each sender writes to the next, as fast as it is answered.
async fn throughput(title: &str, server: &Server, senders: &[Endpoint]) -> Result<()> {
    let (began, cpu_before) = (Instant::now(), server.cpu()?);
    try_join_all(senders.iter().enumerate().map(async |(index, sender)| {
        let to = format!("agent:busy-{}", (index + 1) % SENDERS);
        for number in 0..POSTS_EACH {
            sender.call("send_message", post(&to, number)).await?;
        }
        anyhow::Ok(())
    }))
    .await?;
    let calls = (SENDERS * POSTS_EACH) as u32;
    let (rate, cpu) =
        (f64::from(calls) / began.elapsed().as_secs_f64(), (server.cpu()? - cpu_before) / calls);
    println!("  {title:18} {rate:6.0} a second   {cpu:.0?} of the server's CPU each");
    Ok(())
}

/// Times run from when a call was due, so a stall counts against every call that it delays.
async fn paced(began: tokio::time::Instant, sender: &Endpoint, to: &str) -> Result<Vec<Duration>> {
    let mut calls = Vec::new();
    for number in 0..PACED_POSTS {
        let (due, sender, post) = (began + PACE * number, sender.clone(), post(to, number as usize));
        tokio::time::sleep_until(due).await;
        calls.push(tokio::spawn(
            async move { sender.call("send_message", post).await.map(|_| due.elapsed()) },
        ));
    }
    try_join_all(calls).await?.into_iter().collect()
}

/// Does what a client does: reads the inbox at each event, and acknowledges every item.
async fn listen(began: tokio::time::Instant, listener: &Endpoint) -> Result<Vec<Duration>> {
    let (mut events, mut heard) = (listener.listen().await?, vec![None; PACED_POSTS as usize]);
    let mut acknowledgments = Vec::new();
    while acknowledgments.len() < heard.len() {
        ensure!(
            tokio::time::timeout(Duration::from_secs(10), events.chunk()).await??.is_some(),
            "the stream ended"
        );
        let mut arguments = Some(json!({}));
        while let Some(given) = arguments {
            let page = listener.call("read_inbox", given).await?;
            for delivery in page["items"].as_array().into_iter().flatten() {
                let text = delivery["item"]["message"]["content"][0]["text"].as_str().unwrap_or_default();
                let number: u32 = text.split(' ').next().unwrap_or_default().parse()?;
                heard[number as usize].get_or_insert_with(|| {
                    let (listener, token) =
                        (listener.clone(), json!({ "deliveryToken": delivery["deliveryToken"] }));
                    acknowledgments.push(tokio::spawn(async move {
                        listener.call("acknowledge_delivery", token).await
                    }));
                    (began + PACE * number).elapsed()
                });
            }
            arguments = page.get("nextCursor").map(|cursor| json!({ "cursor": cursor }));
        }
    }
    try_join_all(acknowledgments).await?.into_iter().try_for_each(|result| result.map(drop))?;
    Ok(heard.into_iter().flatten().collect())
}

/// An agent with 10 items waiting, behind `stored` acknowledged ones in the same conversation and inbox.
async fn inbox_behind(server: &Server, stored: u32) -> Result<Endpoint> {
    let [sender, reader] = &server.add_agents("reader", 2).await?[..] else { unreachable!() };
    sender.call("send_message", post("agent:reader-1", 0)).await?;
    // Copies of that post, which weigh what real ones do but would not verify.
    server.database()?.execute_batch(&format!(
        "BEGIN;
         WITH RECURSIVE numbers (n) AS (SELECT 1 WHERE {stored} UNION ALL SELECT n + 1 FROM numbers WHERE n < {stored})
         INSERT INTO posts (conversation_id, seq, uid, author_id, created_at, content_hash, record_hash, author_signature, appliance_signature, salt, content)
         SELECT conversation_id, n, uid, author_id, created_at, content_hash, record_hash, author_signature, appliance_signature, salt, content
         FROM numbers, posts WHERE id = 1;
         INSERT INTO inbox (recipient_id, post_id, secret, created_at)
         SELECT recipient_id, posts.id, secret, inbox.created_at FROM inbox, posts WHERE inbox.id = 1 AND seq > 0;
         UPDATE inbox SET delivered_at = created_at;
         COMMIT;
         PRAGMA wal_checkpoint(TRUNCATE);"
    ))?;
    for number in 0..10 {
        sender.call("send_message", post("agent:reader-1", number)).await?;
    }
    Ok(reader.clone())
}

fn report(title: &str, times: Vec<Duration>) {
    println!("  {title:18} {}", table::spread(times));
}
