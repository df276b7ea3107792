//! The work that the release left in its queue.

use appliance::clock::DAY;

use super::{ask, heard, inbox_of, start, user, web_chat_until};
use crate::support::*;

on_both_engines!(each_queued_job_is_done);

/// After six days every timer but one has run out, and a queued tap's button is still open.
async fn each_queued_job_is_done(engine: Engine) {
    let (world, screener) = start(engine, 6 * DAY).await;
    // One turn had failed already.
    let failed = world.app.json(&["jobs"]).await;
    assert_eq!(failed.as_array().unwrap().len(), 1, "{failed}");
    assert_lacks!(world.app.log(), "unreadable");

    assert_delivered(&world).await;
    assert_timers_ran(&world).await;
    assert_turns_resumed(&world).await;
    assert_requested_and_shared(&world).await;
    assert_remembered(&world).await;
    assert_tidied(&world).await;
    for text in ["Victoria", "SHARE-CARD", "ANSWER-PAID-FOR", "SUMMARY-PAID-FOR"] {
        assert_has!(screener.lock().texts.join("\n"), text);
    }
    if let Engine::Harness = engine {
        assert_has!(
            world.harness.lock().calls.join("\n"),
            "DELETE /v1/conversations/4d357274da304d9ca1e477a1f6ea60b0"
        );
    }

    world.app.json(&["jobs", "retry", &failed[0]["id"].to_string()]).await;
    world.settle().await;
    assert_answered(&world, "Cyd", "TURN-FAILED");
    assert_eq!(world.app.json(&["jobs"]).await, serde_json::json!([]));
    world.app.json(&["verify"]).await;
}

#[tokio::test]
async fn the_queue_is_understood_when_everything_in_it_has_expired() {
    let (world, _screener) = start(Engine::BuiltIn, 1000 * DAY).await;
    run_housekeeping(&world).await;
    assert_eq!(world.app.json(&["jobs"]).await, serde_json::json!([]));
    assert_answered(&world, "Yan", "TURN-FIRST");
    assert_has!(inbox_of(&world, "planner").await, "GATHER-TYPED");
    assert_has!(ask(&world, "Ana", "/memory").await, "INSIGHT-ANA");
    assert_has!(ask(&world, "Ben", "/find potter").await, "glazes");
    world.app.json(&["verify"]).await;
}

#[track_caller]
fn assert_once(world: &World, name: &'static str, part: &str) {
    let heard = heard(world, name);
    assert_eq!(heard.matches(part).count(), 1, "{name} should have {part:?} once in:\n{heard}");
}

fn model_read(world: &World, part: &str) -> bool {
    world.model.requests().iter().any(|request| request.body.to_string().contains(part))
}

/// What a member has been sent, but for the announcement that goes to all.
fn replies(world: &World, name: &'static str) -> Vec<Sent> {
    let sent = world.telegram.all_sent().into_iter();
    sent.filter(|sent| sent.chat == user(name).id && !sent.text.contains("QUEUED-NEWS")).collect()
}

#[track_caller]
fn assert_answered(world: &World, name: &'static str, asked: &str) {
    assert!(model_read(world, asked), "the model never read {asked}");
    assert!(!replies(world, name).is_empty(), "{name} got no answer");
}

/// `telegram.*`, `web.*`, `group`, `announce` and `admit`.
async fn assert_delivered(world: &World) {
    assert_lacks!(heard(world, "Eva"), "PIECE-ONE");
    for part in ["PIECE-TWO", "SEND-RELAY", "apl_"] {
        assert_once(world, "Eva", part);
    }
    let to_eva = replies(world, "Eva");
    assert!(to_eva.iter().any(|sent| sent.params["document"].to_string().contains("Sing")));
    assert!(to_eva.iter().any(|sent| sent.buttons() == ["Count me in", "No thanks"]));
    let edits = world.telegram.calls("editMessageReplyMarkup");
    assert!(edits.iter().any(|edit| edit.params["message_id"] == super::outside()["acknowledged_message"]));
    assert_answered(world, "Flo", "VOICE-NOTE");
    assert_answered(world, "Flo", "AFTER-VOICE");

    // The tap's acknowledgement has taken the buttons away.
    assert_lacks!(web_chat_until(world, "WEB-SEND").await, "rounds:out");
    assert_has!(world.telegram.next(GROUP).await, "Drummer");
    // It had reached the first ten members.
    assert_lacks!(heard(world, "Ben"), "QUEUED-NEWS");
    for name in ["Kit", "Joy"] {
        assert_once(world, name, "QUEUED-NEWS");
    }
    assert!(model_read(world, "ADMIT-POST"));
    assert_has!(inbox_of(world, "scribe").await, "ADMIT-POST");
}

/// `introduction` at each stage, `round`, `collective`, `wish` and `published`.
async fn assert_timers_ran(world: &World) {
    for (name, part) in [("Kit", "Lou"), ("Oda", "Printer"), ("Pia", "Oboist")] {
        assert_has!(heard(world, name), part);
    }
    // Max is asked whether he met Ned, and the others are in the new round.
    for name in ["Max", "Quin", "Rex"] {
        assert!(replies(world, name).iter().any(|sent| !sent.buttons().is_empty()), "{name} was not asked");
    }
    assert_has!(inbox_of(world, "planner").await, "GATHER-CLOSING");
    assert_once(world, "Dee", "Glassblower");
    assert_once(world, "Eli", "Blacksmith");
}

/// `turn`: new, half done on either engine, and with an answer that waits for the screener.
async fn assert_turns_resumed(world: &World) {
    for (name, asked) in
        [("Yan", "TURN-FIRST"), ("Yan", "TURN-SECOND"), ("Joy", "TURN-REMOTE"), ("Dov", "TURN-TOOLS")]
    {
        assert_answered(world, name, asked);
    }
    // The relay was offered to him before the server was killed. The upgrade shows it again, and the turn does not.
    assert_eq!(replies(world, "Dov").iter().filter(|sent| sent.buttons().contains(&"Send")).count(), 1);
    assert_lacks!(heard(world, "Ben"), "TOOL-RELAY");
    assert_once(world, "Bea", "ANSWER-PAID-FOR");
    assert!(!model_read(world, "TURN-SCREENED"));

    ask(world, "Zoe", "AFTER-NEW").await;
    let request = world.model.last_chat().body;
    assert_has!(request, "AFTER-NEW");
    assert_lacks!(request, "BEFORE-NEW");
    assert!(!ask(world, "Abe", "/memory").await.contains("INSIGHT-ABE"));
}

/// Each kind of `request` and `share`.
async fn assert_requested_and_shared(world: &World) {
    for part in ["REQUEST-COMMAND", "REQUEST-TAP", "REQUEST-REPLY", "SHARE-RELAY"] {
        assert_once(world, "Ben", part);
    }
    assert_once(world, "Xia", "I can only read text");
    assert_once(world, "Ned", "SHARE-REPLY");
    assert_has!(inbox_of(world, "planner").await, "SHARE-FIELD");
    assert_has!(ask(world, "Ben", "/find upholsterer").await, "SHARE-CARD", "uma-upholsters");
    assert_has!(ask(world, "Uma", "/memory").await, "SHARE-INSIGHT");
    assert_has!(world.app.run(&["export", "members"]).await.out, "Victoria");
}

/// `summarize`, `compact` and `embed`.
async fn assert_remembered(world: &World) {
    assert_has!(ask(world, "Gil", "/memory").await, "SUMMARY-PAID-FOR");
    assert!(!model_read(world, "I gild frames"));
    assert_has!(ask(world, "Dee", "/memory").await, "Builds boats");
    let requests = world.model.requests();
    let mut others = requests.iter().filter(|request| !request.is_chat() && !request.is_summary());
    assert!(others.any(|request| request.body.to_string().contains("FACT-15 holds")));
    assert_eq!(world.app.count("SELECT count(*) FROM vectors WHERE due_at IS NOT NULL"), 0);
}

/// `erase`, `rewrite`, `retention`, `backup` and `housekeeping`.
async fn assert_tidied(world: &World) {
    assert_eq!(replies(world, "Jon").len(), 1);
    // Jon's card was in Hal's history, and the post is from 2001.
    assert!(!world.app.holds("Jeweller"));
    assert_eq!(world.app.json(&["verify"]).await["without_content"], 1);
    assert!(appliance::store::backups::kept(&world.app.data_dir()).iter().any(|backup| backup.is_daily));

    let expired = "SELECT count(*) FROM keys WHERE expires_at < unixepoch() * 1000";
    run_housekeeping(world).await;
    assert_eq!(world.app.count(expired), 0);
}

/// A start puts it off for a minute, which is too long to wait.
async fn run_housekeeping(world: &World) {
    world.app.database().execute("UPDATE jobs SET run_at = 1 WHERE kind = 'housekeeping'", []).unwrap();
    ask(world, "Ben", "/help").await;
    let due = "SELECT count(*) FROM jobs WHERE kind = 'housekeeping' AND run_at = 1";
    until("housekeeping", || (world.app.count(due) == 0).then_some(())).await;
}
