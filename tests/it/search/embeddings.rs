use appliance::community::{Author, cards};
use rustix::process::Signal;

use super::community::{Community, typed};
use super::endpoint::{Endpoint, KEY, LARGE, SMALL};
use crate::support::*;

const DEE: User = User { id: 9, name: "Dee" };
const VECTORS: &str = "SELECT count(vector) FROM vectors";

fn set_model(world: &World, endpoint: &Endpoint, model: &str) {
    let settings = format!("[embeddings]\nurl = '{}'\nkey = '{KEY}'\nmodel = '{model}'", endpoint.url);
    world.app.write("appliance.toml", settings);
}

/// A dentist, a plumber and a barber, all embedded.
async fn village(model: &str) -> (World, Endpoint) {
    let (mut world, endpoint) = (World::prepare(&[]).await, Endpoint::start().await);
    set_model(&world, &endpoint, model);
    world.restart().await;
    assert_eq!(world.health().await.1["parts"]["embeddings"], "untried");
    for (user, card) in [(ANA, "Dentist"), (BEN, "Plumber. Keeps bees."), (CAL, "Barber")] {
        world.join(user, card).await;
    }
    world.settle().await;
    (world, endpoint)
}

async fn find(world: &World, query: &str) -> Vec<String> {
    world.ask(User { id: 10, name: "Eve" }, &format!("/find {query}")).await.styled("bold")
}

async fn until_count(world: &World, query: &str, count: i64) {
    until(query, || (world.app.count(query) == count).then_some(())).await;
}

#[tokio::test]
async fn meaning_finds_what_words_cannot_and_nonsense_finds_nothing() {
    for model in [SMALL, LARGE] {
        let (world, endpoint) = village(model).await;
        world.ask(ANA, "a private remark").await;
        assert_eq!(find(&world, "gnashers").await, ["Ana"]);
        assert_eq!(find(&world, "who can fix a spigot?").await, ["Ben"]);
        for nonsense in ["florp wibble", "asdfghjkl", "the of and", "???"] {
            assert!(find(&world, nonsense).await.is_empty(), "{model} found {nonsense}");
        }
        assert_eq!(world.health().await.1["parts"]["embeddings"], "ok");
        assert_eq!(["private", "Ana", "asdf"].map(|word| endpoint.times_asked(word)), [0; 3]);
    }
}

#[tokio::test]
async fn another_model_embeds_again_and_none_deletes_the_vectors() {
    let (mut world, endpoint) = village(SMALL).await;
    world.restart().await;
    world.settle().await;
    assert_eq!(endpoint.times_asked("Dentist"), 1);

    // Of the same size, so that only the name tells them apart.
    endpoint.lock().dimensions = Some(384);
    let gate = endpoint.hold("Dentist");
    set_model(&world, &endpoint, LARGE);
    world.app.signal(Signal::HUP);
    until_count(&world, VECTORS, 0).await;
    assert!(find(&world, "gnashers").await.is_empty());
    gate.open();
    world.settle().await;
    assert_eq!(find(&world, "gnashers").await, ["Ana"]);

    // Another model behind the same name.
    endpoint.lock().dimensions = Some(1001);
    assert_eq!(find(&world, "dentist").await, ["Ana"]);
    until_count(&world, "SELECT count(*) FROM vectors WHERE length(vector) = 1001", 3).await;
    assert_eq!(find(&world, "gnashers").await, ["Ana"]);

    set_model(&world, &endpoint, "off");
    world.app.signal(Signal::HUP);
    world.until_part_is("embeddings", "off").await;
    until_count(&world, VECTORS, 0).await;
    assert_eq!(world.app.count("SELECT count(*) FROM sketches"), 0);
    assert!(find(&world, "tonsorial").await.is_empty());
    assert_eq!(endpoint.times_asked("tonsorial"), 0);
}

#[tokio::test]
async fn the_dropping_of_old_vectors_goes_on_after_a_crash() {
    let (mut world, endpoint) = village(SMALL).await;
    world.app.kill();
    assert!(world.app.count(VECTORS) > 0);
    world.app.database().execute("UPDATE embedding_model SET name = '', dimensions = NULL", []).unwrap();
    set_model(&world, &endpoint, "off");
    world.restart().await;
    until_count(&world, VECTORS, 0).await;
    until_count(&world, "SELECT count(*) FROM embedding_model", 0).await;
}

#[tokio::test]
async fn an_outage_leaves_keywords_and_indexing_catches_up() {
    let (mut world, endpoint) = village(SMALL).await;
    endpoint.lock().status = Some(503);
    for _ in 0..3 {
        assert_eq!(find(&world, "dentists").await, ["Ana"]);
    }
    assert_eq!(endpoint.times_asked("dentists"), 1);
    world.until_part_is("embeddings", "down").await;
    world.join(DEE, "Bookkeeper").await;
    endpoint.asked("Bookkeeper").await;
    world.app.kill();

    endpoint.lock().status = None;
    world.restart().await;
    world.settle().await;
    assert_eq!(find(&world, "beancounter").await, ["Dee"]);
    assert_lacks!(world.app.log(), "Bookkeeper", "dentists");
}

#[tokio::test]
async fn a_slow_endpoint_holds_up_one_search_only() {
    let (world, endpoint) = village(SMALL).await;
    endpoint.hold("dentists");
    for _ in 0..3 {
        assert_eq!(find(&world, "dentists").await, ["Ana"]);
    }
    assert_eq!(endpoint.times_asked("dentists"), 1);
    // The job's success ends the rest.
    world.join(DEE, "Bookkeeper").await;
    world.settle().await;
    assert_eq!(find(&world, "beancounter").await, ["Dee"]);
}

#[tokio::test]
async fn one_card_that_the_provider_cannot_take_stops_no_other() {
    for status in [400, 500] {
        let (mut world, endpoint) = (World::start(&[]).await, Endpoint::start().await);
        for (user, card) in [(ANA, "Poisoner"), (BEN, "Plumber"), (CAL, "Barber")] {
            world.join(user, card).await;
        }
        endpoint.lock().chokes_on = Some(("Poisoner", status));
        set_model(&world, &endpoint, SMALL);
        world.restart().await;
        until_count(&world, VECTORS, 2).await;
        assert_eq!(find(&world, "spigot").await, ["Ben"]);
        assert_eq!(find(&world, "poisoners").await, ["Ana"]);
        assert_lacks!(world.app.log(), "Poisoner");
    }
}

#[tokio::test]
async fn a_card_that_changes_in_flight_gets_no_stale_vector() {
    let endpoint = Endpoint::start().await;
    let community = Community::new(Some((&endpoint, SMALL))).await;
    let [seeker, changed, hidden, ..] = community.join(["", "", "", "Baker", "Welder"]).await;
    let gate = endpoint.hold("Dentist");
    for member in [changed, hidden] {
        community.write(move |tx| cards::publish(tx, member, &typed("Dentist"), Author::Member)).await;
    }
    let meanwhile = async {
        until("both requests", || (endpoint.times_asked("Dentist") == 2).then_some(())).await;
        community.write(move |tx| cards::publish(tx, changed, &typed("Barber"), Author::Member)).await;
        community.write(move |tx| cards::hide(tx, hidden)).await;
        gate.open();
    };
    let (first, second, ()) =
        tokio::join!(community.finder.learn(changed), community.finder.learn(hidden), meanwhile);
    first.and(second).unwrap();
    assert!(community.find(Some(seeker), "gnashers").await.is_empty());
    assert_eq!(community.find(Some(seeker), "tonsorial").await, [changed]);
}

#[tokio::test]
async fn a_broken_answer_is_an_outage() {
    for body in
        ["<html>", r#"{"data":[]}"#, r#"{"data":[{"embedding":[]}]}"#, r#"{"data":[{"embedding":[1e99]}]}"#]
    {
        let endpoint = Endpoint::start().await;
        endpoint.lock().body = Some(body);
        let community = Community::new(Some((&endpoint, SMALL))).await;
        let [seeker, potter] = community.join(["", "Potter"]).await;
        assert_eq!(community.find(Some(seeker), "pottery").await, [potter]);
        assert_eq!(endpoint.lock().asked.len(), 1);
    }
}

#[tokio::test]
async fn meaning_prefers_offers_and_costs_nothing_for_a_stranger() {
    let endpoint = Endpoint::start().await;
    let community = Community::new(Some((&endpoint, LARGE))).await;
    let [seeker, has, needs, ..] =
        community.join(["", "Bookkeeper", "Baker. Need a bookkeeper", "Welder", "Barber"]).await;
    assert!(community.find(None, "beancounter").await.is_empty());
    assert_eq!(endpoint.times_asked("beancounter"), 0);
    assert_eq!(community.find(Some(seeker), "beancounter").await, [has, needs]);
    assert_eq!(community.find(Some(seeker), "who needs a beancounter?").await[0], needs);
}
