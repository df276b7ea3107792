//! Documents that are not cards, in the same index.

use appliance::community::{Author, cards};
use appliance::config::{Config, Flags, Settings};
use appliance::search::{self, Document, Field, Kind, Scope, Searcher};

use super::community::{Community, typed};
use super::endpoint::{Endpoint, SMALL};
use crate::support::client;

const TITLE: Field = Field::text("title");
const BODY: Field = Field::text("body");
const NOTES: Kind = Kind { number: 200, fields: &[TITLE, BODY], facet_count: 0 };

async fn find_notes(community: &Community, typed: &str) -> Vec<i64> {
    let config = Config::new(Settings::default(), Flags::default());
    let searcher = Searcher::new(community.store.clone(), config, client(), Default::default(), Vec::new());
    let query = searcher.keyword_query(typed);
    let scope = Scope {
        kind: NOTES,
        field_weights: &[(TITLE, 2.0), (BODY, 1.0)],
        facet_weights: &[],
        shortlist_facets: &[],
        excluded: &[],
    };
    community.store.read(move |db| search::rank(db, query, &scope, 10)).await.unwrap().ids
}

#[tokio::test]
async fn each_kind_is_searched_and_removed_apart() {
    let community = Community::new(None).await;
    let [juggler] = community.join(["Juggler with a kiln"]).await;
    // The first note has the same id as the card.
    for (id, title, body) in [(juggler.0, "Kilns", "Book ahead"), (50, "Safety", "The kiln | is hot")] {
        let note = Document { kind: NOTES, id, fields: vec![(BODY, body.into()), (TITLE, title.into())] };
        community.write(move |tx| search::put(tx, &note)).await;
    }
    assert_eq!(find_notes(&community, "kiln").await, [juggler.0, 50]);
    assert_eq!(find_notes(&community, "saftey").await, [50]);
    assert_eq!(find_notes(&community, "juggler").await, [0; 0]);
    assert_eq!(community.find(None, "saftey").await, []);

    community.write(move |tx| search::remove(tx, NOTES, juggler.0)).await;
    assert_eq!(find_notes(&community, "kiln").await, [50]);
    assert_eq!(community.find(None, "kiln").await, [juggler]);
}

#[tokio::test]
async fn a_card_that_is_published_unchanged_is_not_embedded_again() {
    let endpoint = Endpoint::start().await;
    let community = Community::new(Some((&endpoint, SMALL))).await;
    let [member] = community.join(["Dentist"]).await;
    community.write(move |tx| cards::publish(tx, member, &typed("Dentist"), Author::Model)).await;
    community.finder.learn(member).await.unwrap();
    assert_eq!(endpoint.times_asked("Dentist"), 1);
}
