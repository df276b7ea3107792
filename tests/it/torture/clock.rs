//! The wall clock jumps under the running server, and while it is down.

use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Debian's libfaketime; .ci/run runs it"]
async fn work_goes_on_when_the_clock_jumps_either_way() {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    let mut world = World::prepare(&[
        ("LD_PRELOAD", &library),
        ("FAKETIME_TIMESTAMP_FILE", "clock"),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ])
    .await;
    let set_clock = |app: &App, offset: &str| {
        app.write("next-clock", offset);
        std::fs::rename(app.folder.path().join("next-clock"), app.folder.path().join("clock")).unwrap();
    };
    set_clock(&world.app, "+0");
    world.restart().await;
    let ben = world.join(BEN, "Drummer").await;

    for (offset, is_down_meanwhile) in
        [("-3h", false), ("+40d", false), ("+0", false), ("-2d", true), ("+400d", true)]
    {
        // Ana's relay backs off, and so is waiting for a time on the old clock.
        world.telegram.intercept(|_, params| {
            (params["chat_id"] == BEN.id).then_some(Answer::RefuseWith(
                429,
                "Too Many Requests",
                json!({ "retry_after": 2 }),
            ))
        });
        let refusals = world.telegram.calls("sendMessage").len();
        world.ask(ANA, &format!("/send {ben} before {offset}")).await;
        world.telegram.called("sendMessage", refusals + 2).await;
        until("the reply to be noted", || {
            (world.app.count("SELECT count(*) FROM jobs WHERE kind IN ('request', 'telegram.send')") == 1)
                .then_some(())
        })
        .await;
        if is_down_meanwhile {
            world.app.kill();
        }
        world.telegram.behave();
        set_clock(&world.app, offset);
        if is_down_meanwhile {
            world.restart().await;
        }
        world.telegram.take(BEN, &format!("before {offset}")).await;
        world.telegram.say(ANA, &format!("after {offset}")).await;
        world.telegram.take(ANA, &format!("Heard: after {offset}")).await;
    }
    assert_has!(world.app.log(), "the clock has gone back");
    assert_has!(
        world.model.last_chat().system(),
        appliance::clock::date(appliance::clock::now() + 400 * appliance::clock::DAY)
    );
    assert_eq!(world.app.count("SELECT count(*) FROM jobs WHERE state = 'failed'"), 0);
    assert!(world.app.run(&["verify"]).await.ok);
}
