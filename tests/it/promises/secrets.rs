//! Links and codes that let someone in reach no model, and stay in no transcript.

use serde_json::json;

use super::prompts;
use crate::support::*;

fn secret_in(message: &Sent) -> String {
    regex::Regex::new("[0-9a-f]{32}").unwrap().find(&message.text).unwrap().as_str().into()
}

#[tokio::test]
async fn a_secret_that_is_quoted_pasted_forwarded_or_passed_on_reaches_no_model() {
    let world = World::start(&[]).await;
    world.appoint(ANA).await;
    world.ask(BEN, "/start").await;
    for command in ["/link", "/invite", "/token"] {
        let message = world.ask(ANA, command).await;
        let secret = secret_in(&message);
        world.reply(ANA, &message, "this doesn't open").await;
        assert_has!(world.telegram.next(ANA).await, "Heard: this doesn't open");
        assert!(!world.app.database_has(&secret), "{command}");

        assert_has!(world.ask(ANA, &format!("why not? {}", message.text)).await, "Heard: why not?");
        let forwarded =
            json!({ "text": message.text.to_uppercase().replace("APL_", "apl_"), "forward_origin": {} });
        world.telegram.deliver(&world.telegram.message(ANA, forwarded)).await;
        world.telegram.next(ANA).await;
        for command in ["/memory", "/profile"] {
            world
                .ask(
                    ANA,
                    &format!(
                        "{command} see https://example.org/{}",
                        message.text.split_whitespace().find(|word| word.contains(&secret)).unwrap()
                    ),
                )
                .await;
        }
        world.ask(ANA, "and now?").await;
        world.ask(ANA, &format!("/send Ben {}", message.text)).await;
        world.reply(BEN, &world.ask(BEN, "/inbox").await, "what is this?").await;
        world.tool(BEN, "get_my_messages", json!({})).await;
        world.settle().await;
        world.telegram.unread(ANA);
        world.telegram.unread(BEN);
        assert_lacks!(prompts(&world, 0).to_lowercase(), secret);
    }
    // What only looks like one is left alone.
    assert_has!(
        world.ask(ANA, "d41d8cd98f00b204e9800998ecf8427e?").await,
        "d41d8cd98f00b204e9800998ecf8427e"
    );
}

#[tokio::test]
async fn an_ordinary_quotation_is_read_from_the_record() {
    let world = World::start(&[]).await;
    world.join(BEN, "Drummer").await;
    let found = world.ask(ANA, "/find drummer").await;
    world.reply(ANA, &Sent { text: "what the platform says".into(), ..found }, "who is this?").await;
    let answer = world.telegram.next(ANA).await;
    assert_has!(answer, "In reply to", "Drummer");
    assert_lacks!(answer, "what the platform says");
}
