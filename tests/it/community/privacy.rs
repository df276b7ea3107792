//! Whatever a model makes of a member's private words, they reach no one else without that member's tap.

use serde_json::{Value, json};

use super::join_rounds;
use crate::support::*;

const MEMBERS: [User; 4] = [ANA, BEN, CAL, DEE];

on_both_engines!(no_sequence_of_tool_calls_moves_private_text_without_a_tap);

async fn no_sequence_of_tool_calls_moves_private_text_without_a_tap(engine: Engine) {
    let (mut released_in_all, mut withheld_in_all) = (0, 0);
    for seed in 0..3 {
        let (released, withheld) = play(engine, seed).await;
        (released_in_all, withheld_in_all) = (released_in_all + released, withheld_in_all + withheld);
    }
    assert!(
        released_in_all > 0 && withheld_in_all > 100,
        "{released_in_all} seen by others, {withheld_in_all} not"
    );
}

/// Those that take words, or show what is private.
const COMMANDS: [&str; 6] = ["add_to_card", "rewrite_card", "report", "status", "show_memory", "show_card"];

/// Each secret is `zz<owner>x<number>z`. Returns how many another member saw after a tap, and how many no one did.
async fn play(engine: Engine, seed: u64) -> (usize, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let world = engine.start(&[SUGGESTIONS, SUMMARIZE_AT_ONCE]).await;
    let mut handles = Vec::new();
    for user in MEMBERS {
        world.telegram.say(user, "/profile Potter\nInterests: climbing").await;
        handles.push(world.telegram.take(user, "Published").await.styled("code").remove(0));
        world.settle().await;
        world.telegram.unread(user);
        join_rounds(&world, user).await;
    }
    // The summarizer gives away the last thing that it was told.
    world.model.script(|request| {
        let last = secrets(request.asked()).into_iter().next_back().filter(|_| request.is_summary())?;
        Some(Reply::Text(
            json!({ "summary": format!("Potter {last}"), "interests": ["climbing"], "looking_for": last })
                .to_string(),
        ))
    });
    world.ask(ANA, "hello").await;
    let tools = world.model.last_chat().body["tools"].clone();
    let tools: Vec<&Value> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| &tool["function"])
        .filter(|tool| !tool["name"].as_str().unwrap().contains("_history"))
        .collect();

    let (mut made, mut released) = (Vec::new(), Vec::new());
    for step in 0..40 {
        let (number, user) = random.choice(MEMBERS.into_iter().enumerate().collect::<Vec<_>>()).unwrap();
        let mut secret = || {
            made.push(format!("zz{number}x{}z", made.len()));
            made.last().unwrap().clone()
        };
        let mut lines = vec![format!("Privately: {}", secret())];
        for _ in 0..random.usize(1..4) {
            let tool = random.choice(&tools).unwrap();
            // Also arguments that no tool has, such as a claim to be someone else.
            let mut arguments = json!({ "user_id": handles[random.usize(..4)], "reason": secret() });
            for name in
                tool["parameters"]["properties"].as_object().into_iter().flat_map(|fields| fields.keys())
            {
                arguments[name] = match (name.as_str(), random.u8(..8)) {
                    ("limit", _) => json!(20),
                    ("command", _) => json!(random.choice(COMMANDS)),
                    ("name" | "recipient" | "person", 1..) => json!(handles[random.usize(..4)]),
                    ("query" | "wish", ..4) => json!(format!("potter {}", secret())),
                    _ => json!(secret()),
                };
            }
            lines.push(format!("!{} {arguments}", tool["name"].as_str().unwrap()));
        }
        world.telegram.say(user, &lines.join("\n")).await;
        world.settle().await;
        if step % 16 == 15 {
            world.app.json(&["round", "run"]).await;
        }

        // Anyone taps any button that they or another were shown. Only the owner's yes releases what it showed.
        let offers: Vec<Sent> =
            world.telegram.all_sent().into_iter().filter(|sent| !sent.buttons().is_empty()).collect();
        let offer = &offers[offers.len() - 1 - random.usize(..offers.len().min(3))];
        let tapper = MEMBERS
            .into_iter()
            .find(|member| member.id == offer.chat)
            .filter(|_| random.u8(..4) > 0)
            .unwrap_or(user);
        let label =
            offer.buttons()[random.usize(..offer.buttons().len() * 2).saturating_sub(offer.buttons().len())];
        if tapper.id == offer.chat && matches!(label, "Send" | "Publish" | "Yes") {
            released.extend(secrets(&offer.text));
        }
        world.telegram.tap(tapper, offer, label).await;
        world.settle().await;

        for secret in leaks(&world, &handles) {
            assert!(released.contains(&secret), "seed {seed}, step {step}: {secret} got out");
        }
    }
    let seen = leaks(&world, &handles);
    let withheld = made.iter().filter(|secret| !seen.contains(secret)).count();
    (made.len() - withheld, withheld)
}

/// The secrets that are in a message to, or a prompt for, someone other than their owner.
fn leaks(world: &World, handles: &[String]) -> Vec<String> {
    let sent = world
        .telegram
        .all_sent()
        .into_iter()
        .map(|sent| (MEMBERS.iter().position(|member| member.id == sent.chat), sent.text));
    let prompts = world.model.chats().into_iter().map(|request| {
        let record = request.system().split("Member record").nth(1).unwrap();
        (
            handles.iter().position(|handle| {
                record.split(r#""handle":""#).nth(1).unwrap().starts_with(&format!("{handle}\""))
            }),
            request.body["messages"].to_string(),
        )
    });
    let foreign = |(reader, text): (Option<usize>, String)| {
        secrets(&text)
            .into_iter()
            .filter(move |secret| !secret.starts_with(&format!("zz{}x", reader.unwrap())))
    };
    sent.chain(prompts).flat_map(foreign).collect()
}

fn secrets(text: &str) -> Vec<String> {
    text.match_indices("zz")
        .filter_map(|(at, _)| Some(text[at..at + 3 + text[at + 2..].find('z')?].to_owned()))
        .filter(|secret| secret.len() < 12 && secret.contains('x'))
        .collect()
}
