use std::collections::HashSet;

use appliance::community::cards;
use appliance::connector::data::erasure;
use appliance::connector::registry;
use appliance::matching::wishes;

use super::community::Community;
use super::endpoint::{Endpoint, SMALL};
use crate::support::*;

/// Closes the store, and returns the bytes of its rewritten file.
async fn rewritten(Community { store, finder, folder }: Community) -> Vec<u8> {
    erasure::rewrite(&store).await.unwrap();
    drop((store, finder));
    let path = folder.path().join("appliance.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    database
        .execute_batch("INSERT INTO search_index (search_index, rank) VALUES ('integrity-check', 1)")
        .unwrap();
    let found = database.query_row(
        "SELECT count(*) FROM search_index WHERE search_index MATCH 'potter'",
        [],
        |row| row.get(0),
    );
    assert_eq!(found, Ok(1));
    drop(database);
    std::fs::read(path).unwrap()
}

#[tokio::test]
async fn nothing_of_a_deleted_card_wish_or_member_stays_in_the_file() {
    let endpoint = Endpoint::start().await;
    let community = Community::new(Some((&endpoint, SMALL))).await;
    let [hidden, stays, gone] =
        community.join(["Xylophones. Need a zeppelin", "Potter", "Quokkas, 攀岩"]).await;
    community.wish(gone, "a juggler").await;
    let withdrawn = community.wish(stays, "a ventriloquist").await;
    let traces = "SELECT substr(slots, 1 + 48 * document_id, 48), substr(vector, 1, 48)
                  FROM vectors JOIN sketches USING (kind, facet) WHERE vector IS NOT NULL AND (kind, document_id) != (0, ?)";
    let traces: Vec<(Vec<u8>, Vec<u8>)> =
        community.write(move |tx| tx.all(traces, [stays], |row| row.try_into())).await;
    assert_eq!(traces.len(), 5);
    community
        .write(move |tx| {
            cards::hide(tx, hidden)?;
            // The card itself is kept for its owner while it is hidden.
            tx.run("UPDATE memories SET hidden_card = NULL", [])?;
            erasure::erase(tx, &registry(&[]), gone, None)?;
            wishes::remove(tx, stays, withdrawn)
        })
        .await;

    let kept = "SELECT slots FROM sketches";
    let pages: Vec<Vec<u8>> = community.write(move |tx| tx.all(kept, [], |row| row.get(0))).await;
    let filled = pages.concat().chunks(48).map(|slot| slot != [0; 48]).collect::<Vec<_>>();
    assert_eq!(filled, Vec::from_iter((0..256).map(|slot| slot == stays.0)));

    let file = rewritten(community).await;
    let words = ["ylophon", "eppelin", "uokka", "攀", "岩", "uggl", "entriloq"].map(Vec::from);
    for trace in traces.into_iter().flat_map(<[_; 2]>::from).chain(words) {
        assert!(
            !file.windows(trace.len()).any(|bytes| bytes == trace),
            "{}",
            String::from_utf8_lossy(&trace)
        );
    }
}

/// An index of many pages keeps the start of each page's first word apart from the word itself.
#[tokio::test]
async fn no_deleted_word_stays_as_the_key_of_a_page() {
    let community = Community::new(None).await;
    let word = |card: usize, at: usize| format!("zq{at:02}{card:02}");
    let card = |card| Vec::from_iter((0..90).map(|at| word(card, at))).join(" ");
    let members = community.join_all((0..100).map(card).chain(["Potter".into()]).collect()).await;
    community
        .write(move |tx| {
            tx.run("INSERT INTO search_index (search_index) VALUES ('optimize')", [])?;
            let mut gone = members[..100].iter().enumerate().filter(|(card, _)| card % 7 != 0);
            gone.try_for_each(|(_, member)| registry(&[]).erase(tx, *member))
        })
        .await;

    let file = rewritten(community).await;
    let starts: HashSet<&[u8]> = file.windows(6).filter(|bytes| bytes.starts_with(b"zq")).collect();
    for (card, at) in (0..100).flat_map(|card| (0..90).map(move |at| (card, at))) {
        assert_eq!(starts.contains(word(card, at).as_bytes()), card % 7 == 0, "{}", word(card, at));
    }
}

#[tokio::test]
async fn a_backup_holds_no_word_that_was_taken_off_a_card() {
    let world = World::start(&[]).await;
    world.join(ANA, "Baker with xylophobia").await;
    world.ask(ANA, "/profile Baker").await;
    // Her transcript has what she typed.
    world.choose(ANA, &world.ask(ANA, "/memory clear").await, "Yes, erase it").await;
    world.settle().await;
    let path = world.app.data_dir().join("copy.tar");
    assert!(world.app.run(&["backup", path.to_str().unwrap()]).await.ok);
    let copy = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    assert!(copy.contains("baker") && !copy.contains("ylophob"));
}
