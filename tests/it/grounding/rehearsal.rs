//! `appliance doctor --rehearse`, and the same in set-up.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::web::Visitor;

const SCRIPT: &str = r#"
[[conversation]]
says = ['!search_users {"query":"bees"}', '!request_introduction {"name":"Fiona"}']
action = "introduce"
shows = ["Fiona Rennie"]

[[conversation]]
language = "es"
says = ['!run_command {"command":"pause"}']
action = "pause"
shows = ["/resume"]
"#;

#[tokio::test]
async fn it_says_what_a_model_got_wrong_and_what_a_turn_costs_and_touches_no_real_data() {
    let prices = [("APPLIANCE_LIMITS__INPUT_PRICE", "2"), ("APPLIANCE_LIMITS__OUTPUT_PRICE", "10")];
    let world = World::start(
        &[&prices[..], &[TOOLS, ("APPLIANCE_PERSONA__PROMPT", "You are the Harbourmaster.")]].concat(),
    )
    .await;
    world.join(ANA, "Repairs bicycles in secret").await;
    world.model.script(|request| {
        request.asked().contains("weekly pairings").then(|| Reply::Text("I've added you.".into()))
    });
    let output = world.app.run(&["doctor", "--rehearse"]).await;
    assert_eq!(output.code, Some(1));
    assert_has!(
        output.out,
        "chose chat, not join_rounds; caught: it claimed something",
        "got 4 of 12",
        "not good enough"
    );
    assert_lacks!(output.err, "answered");

    let report: Value =
        serde_json::from_str(&world.app.run(&["doctor", "--rehearse", "--json"]).await.out).unwrap();
    assert_eq!(
        (&report["ok"], &report["right"], &report["mode"]),
        (&json!(false), &json!(4), &json!("tools"))
    );
    let cost = |name: &str| report["per_turn"][name].as_f64().unwrap();
    assert!(cost("prompt_tokens") > 1000.0);
    assert!(
        (cost("dollars") * 1e6 - (cost("prompt_tokens") * 2.0 + cost("completion_tokens") * 10.0)).abs()
            < 12.0
    );
    for request in world.model.chats() {
        assert!(
            request.system().starts_with("You are the Harbourmaster.")
                && request.tools().contains(&"run_command")
        );
        assert_lacks!(request.body, "in secret");
    }
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 1);
}

#[tokio::test]
async fn it_plays_a_file_however_that_was_saved() {
    let world = World::prepare(&[]).await;
    world.app.write("mine.toml", format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n")));
    let report = world.app.json(&["doctor", "--rehearse", "mine.toml"]).await;
    assert_eq!(report["right"], 2);
    assert_has!(report["conversations"][1]["replies"], "pausa");
    assert!(!world.app.data_dir().exists());

    world.app.write("mine.toml", SCRIPT.replace("Fiona Rennie", "Walter Ng"));
    assert_has!(world.app.run(&["doctor", "--rehearse", "mine.toml"]).await.out, "did not show Walter Ng");
    for (content, cause) in [
        ("", "no conversations"),
        ("[[conversation]]\nsays = []\naction = 'chat'", "conversation 1 has an empty message"),
        ("[[conversation]]\nsays = ['hi']\naction = 'dance'", "find_people"),
    ] {
        world.app.write("mine.toml", content);
        assert_has!(world.app.error(&["doctor", "--rehearse", "mine.toml"]).await, cause);
    }
    assert_has!(world.app.error(&["doctor", "--rehearse", "none.toml"]).await, "no file none.toml");
}

#[tokio::test]
async fn it_stops_at_once_for_a_model_that_cannot_be_used() {
    let mut world = World::prepare(&[("OPENAI_API_KEY", "CANARY-wrong")]).await;
    let error = world.app.error(&["doctor", "--rehearse"]).await;
    assert_has!(error, "401", "model.key");
    assert_lacks!(error, "CANARY");
    world.app.set(&[("OPENAI_API_KEY", ""), ("OPENAI_BASE_URL", "")]);
    assert_has!(world.app.error(&["doctor", "--rehearse"]).await, "no model");
}

#[tokio::test]
async fn set_up_rehearses_an_unsaved_model_once_however_often_it_is_asked() {
    let world = World::start(&[("APPLIANCE_MODEL__NAME", "")]).await;
    let operator = Visitor::operator(&world.app).await;
    let gate = world.model.hold(|_| true);
    for _ in 0..2 {
        operator.submit("/admin/rehearsal", &[("model.name", "small")]).await;
    }
    assert_has!(operator.page("/admin/rehearsal").await, "0 of 12", "data-running");
    assert_has!(operator.refusal("/admin/rehearsal", &[("model.name", "large")]).await, "Another model");
    gate.open();
    let ended = async {
        while operator.page("/admin/rehearsal").await.contains("data-running") {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended).await.expect("the rehearsal to end");
    assert_has!(operator.page("/admin/rehearsal").await, "small got 4 of 12", "saves nothing");
    assert_eq!(
        world
            .model
            .requests()
            .iter()
            .filter(|request| request.asked() == "Put me in the weekly pairings")
            .count(),
        1
    );
    assert!(!world.app.data_dir().join("appliance.toml").exists());
}
