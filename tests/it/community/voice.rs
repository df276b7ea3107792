use serde_json::json;

use crate::support::*;

const VOICE: (&str, &str) = ("APPLIANCE_VOICE__MODEL", "whisper-1");

async fn speak(world: &World, user: User, words: &str, seconds: u32) {
    world
        .telegram
        .deliver(&world.telegram.message(user, json!({ "voice": world.telegram.record(words, seconds) })))
        .await;
}

#[tokio::test]
async fn a_voice_note_is_heard_with_its_caption_and_keeps_its_place() {
    let world = World::start(&[VOICE]).await;
    let note = json!({ "voice": world.telegram.record("SLOW I throw pots", 10), "caption": "about me" });
    world.telegram.deliver(&world.telegram.message(ANA, note)).await;
    world.telegram.say(ANA, "and I climb").await;
    world.telegram.take(ANA, "and I climb").await;
    let seen = world.model.last_chat().body.to_string();
    assert!(["about me", "I throw pots", "and I climb"].map(|part| seen.find(part).unwrap()).is_sorted());
    assert_eq!(world.app.count("SELECT prompt_tokens % 1000 FROM usage WHERE member_id > 0"), 500);
    assert_eq!(world.health().await.1["parts"]["voice"], "ok");
}

#[tokio::test]
async fn one_that_cannot_be_heard_gets_a_reason_and_holds_up_nothing() {
    let world = World::start(&[VOICE]).await;
    speak(&world, ANA, "on and on", 301).await;
    assert_has!(world.telegram.next(ANA).await, "5 minutes");
    speak(&world, ANA, "", 1).await;
    assert_has!(world.telegram.next(ANA).await, "couldn't make out");
    speak(&world, ANA, "NOISE", 3).await;
    assert_has!(world.ask(ANA, "/help").await, "/find");
    world.telegram.say(ANA, "did you get that?").await;
    world.telegram.take(ANA, "couldn't make out").await;
    world.telegram.take(ANA, "Heard: did you get that?").await;
    assert_eq!(world.model.recordings(), 4);
}

#[tokio::test]
async fn a_transcript_is_neither_a_command_nor_a_relay() {
    let world = World::start(&[VOICE]).await;
    speak(&world, ANA, "/profile Misheard", 2).await;
    assert_has!(world.telegram.next(ANA).await, "Heard");
    world.ask(BEN, "/send Ana hello").await;
    let relay = world.telegram.next(ANA).await;
    world.settle().await;
    let reply = json!({ "voice": world.telegram.record("misheard", 2), "reply_to_message": { "message_id": relay.id, "text": relay.text } });
    world.telegram.deliver(&world.telegram.message(ANA, reply)).await;
    assert_has!(world.telegram.next(ANA).await, "only text");
    world.assert_quiet(BEN).await;
    assert_eq!((world.model.recordings(), world.app.count("SELECT count(*) FROM cards")), (1, 0));
}

#[tokio::test]
async fn without_a_speech_model_or_an_allowance_nothing_is_sent_to_one() {
    let mut world = World::start(&[]).await;
    speak(&world, ANA, "hello", 2).await;
    assert_has!(world.telegram.next(ANA).await, "only read text");
    world.settle().await;
    world.app.set(&[VOICE, ("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "1000")]);
    world.restart().await;
    world.ask(ANA, "hello").await;
    speak(&world, ANA, "hello", 2).await;
    assert_has!(world.telegram.next(ANA).await, "type it");
    assert_eq!(world.model.recordings(), 0);
    assert_has!(
        world.app.error(&["config", "--set", "embeddings.url=http://127.0.0.1:1/v1"]).await,
        "needs embeddings.model"
    );
}
