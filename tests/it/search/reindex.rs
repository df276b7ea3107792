//! The index version, and the rebuild that follows a change of the word lists.

use appliance::community::members;
use appliance::community::{Author, cards};
use appliance::store::Store;

use super::community::{account, typed};
use super::endpoint::{Endpoint, KEY, SMALL};
use crate::support::*;

const REBUILDS: &str = "SELECT count(*) FROM jobs WHERE kind = 'reindex'";
/// Holds the rebuild after each step, so that a test can look at it halfway.
const PAUSE: &str = "CREATE TRIGGER pause AFTER UPDATE OF payload ON jobs WHEN new.kind = 'reindex' BEGIN
                         UPDATE jobs SET run_at = run_at + 3600000 WHERE id = new.id;
                     END";
const RESUME: &str = "UPDATE jobs SET run_at = 1 WHERE kind = 'reindex'";
const OTHER_VERSION: &str = "UPDATE instance SET value = '0-other' WHERE name = 'search.index_version'";

/// Ana, then 120 welders, then Ben and Cal, as a release with other word lists would have left them: it did not
/// know that a `fontanera` is a plumber, and it gave `potter` and Ana's wish other stems.
async fn stale_world() -> (World, Endpoint) {
    let (mut world, endpoint) = (World::prepare(&[]).await, Endpoint::start().await);
    let settings = format!("[embeddings]\nurl = '{}'\nkey = '{KEY}'\nmodel = '{SMALL}'", endpoint.url);
    world.app.write("appliance.toml", settings);
    world.restart().await;
    assert_eq!(world.app.count(REBUILDS), 0, "an empty index needs no rebuild");
    world.join(ANA, "Soy").await;
    world.ask(ANA, "/wish a juggler").await;
    world.settle().await;
    world.app.kill();

    let store = Store::open(&world.app.data_dir()).unwrap();
    let welders = store.write(|tx| {
        (0..120).try_for_each(|_| {
            let member = members::arrive(tx, &account(), false)?.member;
            cards::publish_as_of(tx, member, &typed("Welder"), Author::Member, 1)
        })
    });
    welders.await.unwrap();
    drop(store);
    world.restart().await;
    world.join(BEN, "Soy").await;
    world.join(CAL, "Potter").await;
    world.settle().await;

    let stale = "UPDATE cards SET summary = 'Soy fontanera' WHERE summary = 'Soy';
                 UPDATE vocabulary SET stem = 'other' WHERE word = 'potter';
                 UPDATE wishes SET topic = 'other'";
    restart_after(&mut world, &[stale, PAUSE]).await;
    assert_eq!(world.app.count(REBUILDS), 0, "the version is the same");
    (world, endpoint)
}

async fn restart_after(world: &mut World, changes: &[&str]) {
    // A kill between a send and its receipt would repeat the last answer.
    world.settle().await;
    world.app.kill();
    world.app.database().execute_batch(&changes.join(";")).unwrap();
    world.restart().await;
    world.settle().await;
}

/// The names of the first `count` results in alphabetical order, or none if no card has a word of the query.
async fn find(world: &World, query: &str, count: usize) -> Vec<String> {
    let answer = world.ask(User { id: 10, name: "Eve" }, &format!("/find {query}")).await;
    let mut names = if answer.text.contains("closest") { Vec::new() } else { answer.styled("bold") };
    names.truncate(count);
    names.sort();
    names
}

/// How many cards the paused rebuild has been through.
fn cards_done(world: &World) -> i64 {
    let last = "SELECT payload ->> 'after' FROM jobs WHERE kind = 'reindex'";
    world.app.count(&format!("SELECT count(*) FROM cards WHERE member_id <= ({last})"))
}

fn stale_cards(world: &World) -> i64 {
    world.app.count("SELECT count(*) FROM search_words WHERE words LIKE '%|soy|%'")
}

#[tokio::test]
async fn other_word_lists_rebuild_the_words_in_steps_that_outlive_a_restart() {
    let (mut world, endpoint) = stale_world().await;
    let vectors = "SELECT sum(id) FROM vectors WHERE due_at IS NULL";
    let embedded = (world.app.count(vectors), endpoint.times_asked("Welder"));
    assert_eq!(find(&world, "plumber", 1).await, [""; 0]);
    assert_eq!(find(&world, "potters", 1).await, [""; 0]);

    restart_after(&mut world, &[OTHER_VERSION]).await;
    assert_eq!((cards_done(&world), stale_cards(&world)), (50, 1));
    assert_eq!(find(&world, "plumber", 1).await, ["Ana"]);
    assert!(find(&world, "welders", 10).await.contains(&"Sam".into()));

    restart_after(&mut world, &[RESUME]).await;
    assert_eq!(cards_done(&world), 100, "it goes on from where it was");

    restart_after(&mut world, &["DROP TRIGGER pause", RESUME]).await;
    assert_eq!((world.app.count(REBUILDS), stale_cards(&world)), (0, 0));
    assert_eq!(find(&world, "plumber", 2).await, ["Ana", "Ben"]);
    assert_eq!(find(&world, "potters", 1).await, ["Cal"]);
    assert_eq!((world.app.count(vectors), endpoint.times_asked("Welder")), embedded);
    assert_eq!(endpoint.times_asked("fontanera"), 0);

    world.join(DEE, "Juggling").await;
    world.telegram.take(ANA, "Dee").await;

    restart_after(&mut world, &[PAUSE]).await;
    assert_eq!(world.app.count(REBUILDS), 0, "it is done once");
}

#[tokio::test]
async fn a_rebuild_starts_over_for_another_version_and_brings_back_no_one() {
    let (mut world, _endpoint) = stale_world().await;
    restart_after(&mut world, &[OTHER_VERSION]).await;
    restart_after(&mut world, &[RESUME]).await;
    restart_after(&mut world, &[OTHER_VERSION]).await;
    assert_eq!((world.app.count(REBUILDS), cards_done(&world)), (1, 50));

    world.ask(BEN, "/hide").await;
    // One that has given up starts again too.
    restart_after(
        &mut world,
        &["DROP TRIGGER pause", "UPDATE jobs SET state = 'failed' WHERE kind = 'reindex'"],
    )
    .await;
    assert_eq!(find(&world, "plumber", 1).await, ["Ana"]);
    assert_eq!(find(&world, "potters", 1).await, ["Cal"]);
    assert_eq!(world.app.count("SELECT count(*) FROM search_words WHERE words LIKE 'ben|%'"), 0);
    assert_eq!(world.app.count("SELECT documents FROM search_totals"), 122);
    let check = "INSERT INTO search_index (search_index, rank) VALUES ('integrity-check', 1)";
    world.app.kill();
    world.app.database().execute_batch(check).unwrap();
}
