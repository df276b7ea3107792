use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn organisers_hear_once_of_a_limit() {
    let mut world = World::start(&[("APPLIANCE_LIMITS__TOKENS_PER_DAY", "1000")]).await;
    world.appoint(ANA).await;
    for user in [BEN, BEN, CAL] {
        world.ask(user, "hello").await;
    }
    assert_has!(world.telegram.next(ANA).await, "limits.tokens_per_day");
    world.pass(0).await;
    world.ask(DEE, "hello").await;
    world.assert_quiet(ANA).await;
}

#[tokio::test]
async fn organisers_hear_once_of_an_outage() {
    let world = World::start(&[]).await;
    world.appoint(ANA).await;
    world.model.script(|_| Some(Reply::Error(401, json!({}))));
    world.ask(BEN, "hello").await;
    assert_has!(world.telegram.next(ANA).await, "model stopped working", "appliance doctor");
    super::Visitor::operator(&world.app)
        .await
        .submit("/admin/settings", &[("community.name", "Renamed")])
        .await;
    assert_eq!(world.health().await.1["parts"]["model"], "down");
    world.ask(BEN, "hello").await;
    world.assert_quiet(ANA).await;
}
