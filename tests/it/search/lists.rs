//! Finding through the lists of other languages, related words and needs.

use appliance::search::terms;
use serde_json::json;

use super::community::Community;
use super::endpoint::{Endpoint, SMALL};
use crate::support::*;

#[tokio::test]
async fn one_language_finds_another() {
    let community = Community::new(None).await;
    let cards =
        ["Plumber", "Soy fontanera", "Ich bin Klempner", "Работаю сантехником", "我是水管工", "Potter"];
    let members = community.join(cards).await;
    for (query, own) in
        [("plumbers", None), ("FONTANERAS", Some(1)), ("сантехника", Some(3)), ("有水管工吗", Some(4))]
    {
        let mut found = community.find(None, query).await;
        assert!(own.is_none_or(|own| found[0] == members[own]), "{query}");
        found.sort();
        assert_eq!(found, members[..5], "{query}");
    }
    assert!(terms::in_english("Boxes of bread for the chat about a gift").is_empty());
}

#[tokio::test]
async fn a_problem_finds_who_can_help_but_the_word_itself_comes_first() {
    let community = Community::new(None).await;
    let [dentist, orthodontist, _] = community.join(["Dentist", "Orthodontist", "Potter"]).await;
    assert!(community.find(None, "I have toothache").await.contains(&dentist));
    assert_eq!(community.find(None, "dentist").await, [dentist, orthodontist]);
    assert_eq!(community.find(None, "orthodontist").await, [orthodontist, dentist]);
}

#[tokio::test]
async fn a_name_is_neither_translated_nor_a_trade_s_neighbour() {
    let world = World::start(&[]).await;
    world.join(User { id: 100, name: "Barber Klempner" }, "Potter").await;
    for query in ["plumber", "haircut"] {
        assert_has!(world.ask(ANA, &format!("/find {query}")).await, "No card matches");
    }
}

#[tokio::test]
async fn an_offer_finds_those_who_seek_it_first() {
    let community = Community::new(None).await;
    let [has, needs] = community.join(["Owner of a van", "Need a van"]).await;
    assert_eq!(community.find(None, "I have a van").await, [needs, has]);
    for query in
        ["I have moved and need a van", "I can't find a van", "I'm after a van", "I do not know any vans"]
    {
        assert_eq!(community.find(None, query).await, [has, needs], "{query}");
    }
}

#[tokio::test]
async fn an_english_model_is_given_the_english() {
    let endpoint = Endpoint::start().await;
    let community = Community::new(Some((&endpoint, SMALL))).await;
    let [plumber, _, seeker] = community.join(["Soy fontanera", "Potter", "Juggler"]).await;
    assert_eq!(community.find(Some(seeker), "spigot").await, [plumber]);
}

#[tokio::test]
async fn words_that_only_look_alike_find_no_one() {
    let community = Community::new(None).await;
    community
        .join(["Sewing", "Auditions", "Faccio l'autista", "Animal lover", "Moved from Corredor with Vela"])
        .await;
    for query in ["plumber", "accountant", "autism", "anime", "running", "sailing"] {
        assert_eq!(community.find(None, query).await, [], "{query}");
    }
}

#[tokio::test]
async fn a_card_that_only_comes_close_is_shown_as_such() {
    let world = World::start(&[]).await;
    world.join(BEN, "Orthodontist").await;
    assert_has!(world.ask(ANA, "/find dentist").await, "these come closest");
    assert_lacks!(world.ask(ANA, "/find orthodontists").await, "closest");
    assert_has!(world.tool(ANA, "search_users", json!({ "query": "dentist" })).await, "only come closest");
}

#[tokio::test]
async fn an_english_wish_is_met_in_another_language() {
    let community = Community::new(None).await;
    let [ana, plumber] = community.join(["Potter", "Soy fontanera"]).await;
    let wish = community.wish(ana, "a plumber").await;
    assert_eq!(community.finder.wishes_met_by(plumber).await.unwrap(), [wish]);
}

#[test]
fn every_listed_word_has_one_meaning() {
    let mut wrong = Vec::new();
    for name in appliance::assets::under("search/languages/") {
        let file = appliance::assets::file(&format!("search/languages/{name}"));
        assert!(file.lines().count() > 500);
        for (english, words) in file.lines().skip(1).map(|line| line.split_once(": ").unwrap()) {
            let lost = words.split(' ').filter(|word| terms::in_english(word) != [english]);
            wrong.extend(lost.map(|word| format!("{name} {word} {:?}", terms::in_english(word))));
        }
    }
    assert_eq!(wrong, [""; 0]);
}
