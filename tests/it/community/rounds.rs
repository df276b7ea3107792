use std::collections::{BTreeMap, BTreeSet};

use appliance::config::{Weekly, Zone};
use serde_json::Value;

use super::{join_rounds, someone};
use crate::support::*;

async fn gather(world: &World, cards: &[&str]) -> Vec<String> {
    let mut handles = Vec::new();
    for (number, card) in cards.iter().enumerate() {
        handles.push(world.join(someone(number), card).await);
        join_rounds(world, someone(number)).await;
    }
    handles
}

fn pairs(round: &Value, handles: &[String]) -> BTreeSet<[usize; 2]> {
    let numbers = |pair: &Value| {
        let mut numbers =
            [0, 1].map(|side| handles.iter().position(|handle| pair["handles"][side] == *handle).unwrap());
        numbers.sort_unstable();
        numbers
    };
    round["pairs"].as_array().unwrap().iter().map(numbers).collect()
}

#[tokio::test]
async fn a_preview_sends_nothing_and_the_round_is_what_it_showed() {
    let world = World::start(&[]).await;
    let cards = [
        "Potter\nLooking for: a drummer",
        "Baker\nInterests: chess",
        "Drummer",
        "Welder\nInterests: chess",
        "Paused drummer",
        "Hidden",
    ];
    let handles = gather(&world, &cards).await;
    world.ask(someone(4), "/pause").await;
    world.ask(someone(5), "/hide").await;
    world.join(ANA, "A drummer who never asked for rounds").await;

    let preview = world.app.json(&["round"]).await;
    assert_eq!(pairs(&preview, &handles), BTreeSet::from([[0, 2], [1, 3]]));
    assert_has!(world.app.run(&["round", "preview"]).await.out, handles[0], "chess", "Nothing was sent");
    world.assert_quiet(someone(0)).await;
    assert_eq!(world.app.json(&["round", "run"]).await, preview);
    assert_has!(world.telegram.next(someone(0)).await, "new round", handles[2]);
    for user in [someone(4), someone(5), ANA] {
        world.assert_quiet(user).await;
    }
}

#[tokio::test]
async fn no_pair_repeats_the_odd_one_is_matched_and_whoever_is_left_is_told_once() {
    let world = World::start(&[]).await;
    let handles = gather(&world, &["Potter", "Baker", "Drummer", "Welder", "Beekeeper"]).await;
    world.ask(someone(0), &format!("/block {}", handles[1])).await;
    let mut seen = BTreeSet::new();
    for round in 0.. {
        let made = pairs(&world.app.json(&["round", "run"]).await, &handles);
        if round == 0 {
            assert_eq!((made.len(), BTreeSet::from_iter(made.iter().flatten()).len()), (3, 5));
        }
        if made.is_empty() {
            break;
        }
        assert!(made.into_iter().all(|pair| seen.insert(pair)));
    }
    assert!(seen.len() == 9 && !seen.contains(&[0, 1]));

    world.join(ANA, "Newcomer").await;
    join_rounds(&world, ANA).await;
    world.settle().await;
    (0..5).for_each(|number| drop(world.telegram.unread(someone(number))));
    for _ in 0..3 {
        world.app.json(&["round", "run"]).await;
    }
    world.settle().await;
    for number in 0..5 {
        let texts = world.telegram.unread(someone(number));
        assert!(
            texts.windows(2).all(|both| !both.iter().all(|text| text.contains("no one new"))),
            "{texts:?}"
        );
        assert_eq!(texts.iter().filter(|text| text.contains("Newcomer")).count(), 1);
    }
}

#[tokio::test]
async fn three_rounds_of_silence_pause_a_member_who_is_told() {
    let mut world = World::start(&[]).await;
    gather(&world, &["A1", "B2", "C3", "D4", "E5", "F6"]).await;
    for round in 0..3 {
        assert_eq!(world.app.count("SELECT count(*) FROM participation WHERE is_paused"), 0, "round {round}");
        world.app.json(&["round", "run"]).await;
        for number in 1..6 {
            world
                .telegram
                .tap(someone(number), &world.telegram.take(someone(number), "new round").await, "No thanks")
                .await;
        }
        world.pass(7 * 24).await;
        world.settle().await;
    }
    world.telegram.take(someone(0), "paused your introductions").await;
    assert_eq!(world.app.count("SELECT count(*) FROM participation WHERE is_paused"), 1);
    assert_lacks!(world.app.json(&["round"]).await, "eli-");
    world.telegram.say(someone(0), "/resume").await;
    world.telegram.take(someone(0), "Welcome back").await;
    assert_has!(world.app.json(&["round"]).await, "eli-");
}

#[tokio::test]
async fn a_restart_in_mid_round_neither_repeats_nor_drops_a_pair() {
    let mut world = World::start(&[]).await;
    gather(&world, &["Here"; 60]).await;
    world.settle().await;
    // Telegram takes a few, and then nothing, so the round stands half done.
    let mut taken = 0;
    world.telegram.intercept(move |method, _| {
        taken += usize::from(method == "sendMessage");
        (taken > 14).then_some(Answer::Hang)
    });
    let earlier = world.telegram.calls("sendMessage").len();
    world.app.json(&["round", "run"]).await;
    // A kill between a send and its receipt may repeat it, so wait for those receipts too.
    let taken = "SELECT count(*) FROM transcript WHERE priority > 0 AND state = 'delivered'";
    until("the sends to be stuck", || (world.app.count(taken) == 14).then_some(())).await;
    // One that is still on its way would arrive after Telegram has begun to behave, and count. 16 go at a time.
    world.telegram.called("sendMessage", earlier + 14 + 16).await;
    world.app.kill();
    world.telegram.behave();
    world.restart().await;
    world.settle().await;
    let mut offers = BTreeMap::new();
    for sent in world.telegram.all_sent().iter().filter(|sent| sent.text.contains("new round")) {
        *offers.entry(sent.chat).or_insert(0) += 1;
    }
    assert_eq!(Vec::from_iter(offers.into_values()), [1; 60]);
}

#[tokio::test]
async fn a_missed_round_is_held_once_and_the_schedule_follows_the_settings() {
    let mut world = World::start(&[]).await;
    gather(&world, &["A1", "B2", "C3", "D4"]).await;
    assert_eq!(world.app.json(&["round"]).await["next_at"], Value::Null);
    world.settle().await;
    world.app.set(&[
        ("APPLIANCE_ROUNDS__SCHEDULE", "Fri 18:30"),
        ("APPLIANCE_ROUNDS__EVERY_WEEKS", "2"),
        ("APPLIANCE_COMMUNITY__TIME_ZONE", "asia/tokyo"),
    ]);
    world.restart().await;
    assert_has!(world.ask(someone(0), "/rounds").await, "18:30 JST");
    world.pass(40 * 24).await;
    world.telegram.take(someone(0), "new round").await;
    world.assert_quiet(someone(0)).await;
    let days = (world.app.json(&["round"]).await["next_at"].as_i64().unwrap() - appliance::clock::now())
        / 86_400_000;
    assert!((7..=14).contains(&days), "{days}");
    assert_eq!(world.app.count("SELECT count(*) FROM rounds"), 1);

    world.settle().await;
    world.app.set(&[("APPLIANCE_ROUNDS__SCHEDULE", "")]);
    world.restart().await;
    assert_eq!(world.app.json(&["round"]).await["next_at"], Value::Null);
    for (key, value, fix) in
        [("rounds.schedule", "weekly", "monday 10:00"), ("community.time_zone", "Mars", "Europe/Lisbon")]
    {
        assert_has!(world.app.error(&["config", "--set", &format!("{key}={value}")]).await, key, fix);
    }
}

#[test]
fn a_schedule_keeps_to_local_time_across_a_change_of_the_clocks() {
    let zone = Zone::try_from("Europe/Berlin".to_owned()).unwrap();
    let at = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    for (schedule, after, next) in [
        ("monday 10:00", "2027-03-22T09:00:00Z", "2027-03-29T08:00:00Z"),
        ("Mondays 10:00", "2027-03-22T08:59:59Z", "2027-03-22T09:00:00Z"),
        ("sun 2:30", "2027-03-27T00:00:00Z", "2027-03-28T01:30:00Z"),
        ("sunday 02:30", "2027-10-31T00:30:00Z", "2027-11-07T01:30:00Z"),
    ] {
        assert_eq!(
            Weekly::try_from(schedule.to_owned()).unwrap().next(&zone, at(after)).unwrap(),
            at(next),
            "{schedule}"
        );
    }
}
