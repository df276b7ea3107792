//! SIGKILL and a full disk, while chat, relays, introductions and agents' posts all flow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use serde_json::json;

use super::{length, random};
use crate::support::*;

/// Everything that was handed in. Each piece of text has a tag of its own, such as `#c12`.
#[derive(Default)]
struct Ledger {
    chats: BTreeMap<i64, Vec<String>>,
    /// Each relay or post, and the member that it is for, if it is for one.
    posts: BTreeMap<String, Option<i64>>,
    introductions: BTreeSet<[usize; 2]>,
    tapped: BTreeSet<i64>,
    /// For each kill, the last message of each chat that had a send under way: the only ones that may be sent again.
    cut_off: BTreeSet<i64>,
}

fn tags(text: &str) -> Vec<String> {
    text.split(|c: char| c != '#' && !c.is_ascii_alphanumeric())
        .filter(|word| word.starts_with('#'))
        .map(Into::into)
        .collect()
}

#[tokio::test]
async fn nothing_is_lost_or_done_twice_by_polling() {
    kill_again_and_again("").await;
}

#[tokio::test]
async fn nothing_is_lost_or_done_twice_by_webhook() {
    kill_again_and_again(SECRET).await;
}

async fn kill_again_and_again(webhook_secret: &str) {
    let (mut random, mut ledger) = (random(), Ledger::default());
    let mut world = World::start(&[
        AUTO_CONSENT,
        SUMMARIZE_AT_ONCE,
        ("TELEGRAM_WEBHOOK_SECRET", webhook_secret),
        ("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "0"),
        ("APPLIANCE_LIMITS__TOKENS_PER_DAY", "0"),
    ])
    .await;
    if !webhook_secret.is_empty() {
        world.telegram.keep_posting();
    }
    world.model.script(|request| {
        let is_answer =
            request.is_chat() && (!request.asked().contains('!') || !request.results().is_empty());
        is_answer.then(|| {
            Reply::Text(format!(
                "Heard: {}",
                Vec::from_iter(tags(request.asked()).into_iter().filter(|tag| tag.starts_with("#c")))
                    .join(" ")
            ))
        })
    });
    let (users, mut handles) =
        (Vec::from_iter((0..length(8, 24)).map(|number| User { id: 100 + number, name: "Eli" })), Vec::new());
    for user in &users {
        handles.push(world.join(*user, "Potter").await);
    }
    let (scout, _) = (world.app.agent("scout").await, world.app.agent("archivist").await);

    let (mut posting, mut count) = (tokio::task::JoinSet::new(), 0);
    for _ in 0..length(15, 200) {
        let is_disk_full = random.u8(..6) == 0;
        for step in 0..random.usize(4..20) {
            count += 1;
            let from = random.usize(..users.len());
            let to = (from + random.usize(1..users.len())) % users.len();
            let (user, chat, post, handle) =
                (users[from], format!("#c{count}"), format!("#p{count}"), &handles[to]);
            // Few enough introductions to stay within each member's requests for the day.
            let act = match random.u8(..10) {
                5 if !(from < to && to - from <= 8 && ledger.introductions.insert([from, to])) => 6,
                act => act,
            };
            match act {
                0 | 1 => world.telegram.say(user, &format!("/send {handle} {post}")).await,
                2 => {
                    world
                        .telegram
                        .say(
                            user,
                            &format!(
                                "{chat}\n!send_message_to_user {}",
                                json!({ "recipient": handle, "message": post })
                            ),
                        )
                        .await
                }
                3 => _ = posting.spawn(insist(scout.clone(), handle.clone(), post.clone())),
                4 => _ = posting.spawn(insist(scout.clone(), "archivist".into(), post.clone())),
                5 => world.telegram.say(user, &format!("/intro {handle}")).await,
                _ => world.telegram.say(user, &chat).await,
            }
            if act <= 4 {
                ledger.posts.insert(post, (act != 4).then_some(users[to].id));
            }
            if act == 2 || act >= 6 {
                ledger.chats.entry(user.id).or_default().push(chat);
            }
            if step == 2 && is_disk_full {
                world.app.set_disk_full(true);
            }
            tokio::time::sleep(Duration::from_millis(random.u64(..8))).await;
        }
        accept_offers(&world, &users, &mut ledger).await;
        tokio::time::sleep(Duration::from_millis(random.u64(..40))).await;
        if is_disk_full && random.bool() {
            world.app.set_disk_full(false);
            tokio::time::sleep(Duration::from_millis(1100)).await;
        }
        world.app.kill();
        // A send that had left may reach the fake a moment after its sender's death.
        tokio::time::sleep(Duration::from_millis(30)).await;
        let last: BTreeMap<i64, i64> =
            world.telegram.all_sent().iter().map(|sent| (sent.chat, sent.id)).collect();
        // Read-only, so that the log is left for the server to recover.
        let (path, flags) = (world.app.data_dir().join("appliance.db"), OpenFlags::SQLITE_OPEN_READ_ONLY);
        let database = Connection::open_with_flags(path, flags).unwrap();
        let mut sending =
            database.prepare("SELECT 1 FROM jobs WHERE kind = 'telegram.send' AND key = ?").unwrap();
        let unfinished = last.iter().filter(|(chat, _)| sending.exists([chat.to_string()]).unwrap());
        ledger.cut_off.extend(unfinished.map(|(_, message)| message));
        drop(sending);
        drop(database);
        world.restart().await;
    }
    posting.join_all().await;
    for _ in 0..2 {
        until("the backlog to be taken", || (world.telegram.unconfirmed() == 0).then_some(())).await;
        world.settle().await;
        accept_offers(&world, &users, &mut ledger).await;
    }
    audit(&world, &users, &ledger).await;
}

/// Posts until it is told that the post is stored, as an agent with an idempotency key should.
async fn insist(agent: Agent, to: String, tag: String) {
    let (client, bearer) = (client(), format!("Bearer {}", agent.token));
    let call = json!({ "name": "send_message", "arguments": { "input": { "to": format!("agent:{to}"), "text": tag, "idempotencyKey": &tag[1..] } } });
    while mcp::post(&client, &agent.url(), &[("authorization", &bearer)], "tools/call", call.clone()).await.1
        ["result"]
        .is_null()
    {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn accept_offers(world: &World, users: &[User], ledger: &mut Ledger) {
    for offer in world.telegram.all_sent().iter().filter(|sent| sent.text.contains("would like to meet you"))
    {
        if ledger.tapped.insert(offer.id) {
            world.telegram.tap(users[offer.chat as usize - 100], offer, "Yes").await;
        }
    }
}

async fn audit(world: &World, users: &[User], ledger: &Ledger) {
    let mut arrived: BTreeMap<i64, Vec<Sent>> = BTreeMap::new();
    for sent in world.telegram.all_sent() {
        let chat = arrived.entry(sent.chat).or_default();
        match chat.last_mut() {
            Some(last) if last.text == sent.text && ledger.cut_off.contains(&last.id) => *last = sent,
            _ => chat.push(sent),
        }
    }
    for (number, user) in users.iter().enumerate() {
        let all = Vec::from_iter(arrived[&user.id].iter().flat_map(|sent| tags(&sent.text)));
        let (answers, mut received): (Vec<String>, Vec<String>) =
            all.into_iter().partition(|tag| tag.starts_with("#c"));
        assert_eq!(
            answers,
            ledger.chats.get(&user.id).cloned().unwrap_or_default(),
            "answers to member {number}"
        );
        received.sort();
        let owed = ledger.posts.iter().filter(|(_, to)| **to == Some(user.id)).map(|(tag, _)| tag.clone());
        assert_eq!(received, Vec::from_iter(owed), "messages to member {number}");
        let openers = arrived[&user.id].iter().filter(|sent| sent.text.contains("both said yes")).count();
        assert_eq!(
            openers,
            ledger.introductions.iter().filter(|pair| pair.contains(&number)).count(),
            "openers to member {number}"
        );
    }
    let database = world.app.database();
    let mut stored = database.prepare("SELECT content ->> '$[0].text' FROM posts ORDER BY 1").unwrap();
    let stored: Vec<String> = stored.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    assert_eq!(stored, Vec::from_iter(ledger.posts.keys().cloned()));
    assert_eq!(world.app.count("SELECT count(*) FROM inbox") as usize, stored.len());
    assert_eq!(world.app.count("SELECT count(*) FROM introductions") as usize, ledger.introductions.len());
    assert_eq!(world.app.count("SELECT count(*) FROM jobs WHERE state = 'failed'"), 0);
    assert_eq!(
        world.app.count("SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'"),
        0
    );
    assert!(world.app.run(&["verify"]).await.ok);
    let answered: usize = ledger.chats.values().map(Vec::len).sum();
    assert!(answered > 20 && stored.len() > 20 && !ledger.introductions.is_empty());
    let repeats = world.telegram.all_sent().len() - arrived.values().map(Vec::len).sum::<usize>();
    println!(
        "{answered} messages, {} posts, {} introductions, at most {repeats} repeats",
        stored.len(),
        ledger.introductions.len()
    );
}
