//! Finding through the lists of other languages, related words and needs.

use appliance::community::terms;

use super::community::Community;
use super::endpoint::{Endpoint, SMALL};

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
    let world = crate::support::World::start(&[]).await;
    world.join(crate::support::User { id: 100, name: "Barber Klempner" }, "Potter").await;
    for query in ["plumber", "haircut"] {
        assert_has!(world.ask(crate::support::ANA, &format!("/find {query}")).await, "No card matches");
    }
}

#[tokio::test]
async fn an_offer_finds_those_who_seek_it_first() {
    let community = Community::new(None).await;
    let [has, needs] = community.join(["Owner of a van", "Need a van"]).await;
    assert_eq!(community.find(None, "I have a van").await, [needs, has]);
    assert_eq!(community.find(None, "I have moved and need a van").await, [has, needs]);
}

#[tokio::test]
async fn an_english_model_is_given_the_english() {
    let endpoint = Endpoint::start().await;
    let community = Community::new(Some((&endpoint, SMALL))).await;
    let [plumber, _, seeker] = community.join(["Soy fontanera", "Potter", "Juggler"]).await;
    assert_eq!(community.find(Some(seeker), "spigot").await, [plumber]);
}

#[test]
fn every_listed_word_can_be_looked_up() {
    let mut checked = 0;
    for name in appliance::assets::under("search/languages/") {
        let file = appliance::assets::file(&format!("search/languages/{name}"));
        let words = file.lines().skip(1).flat_map(|line| line.split_once(": ").unwrap().1.split(' '));
        let lost =
            Vec::from_iter(words.inspect(|_| checked += 1).filter(|word| terms::in_english(word).is_empty()));
        assert_eq!(lost, [""; 0], "{name}");
    }
    assert!(checked > 10_000);
}
