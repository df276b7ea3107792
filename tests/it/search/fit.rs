use appliance::community::{Profile, blocks};
use appliance::matching::search::{common_ground, pair};

use super::community::{Community, typed};
use super::endpoint::{Endpoint, LARGE, SMALL};

#[tokio::test]
async fn suggestions_put_needs_before_shared_interests() {
    let community = Community::new(None).await;
    let [me, alike, sought, mutual, _rival, stranger, blocker, cardless] = community
        .join([
            "Baker who loves chess. Looking for a designer",
            "Welder, chess on Sundays",
            "Designer and surfer",
            "Designer and rower. I need a baker",
            "Pilot looking for a designer",
            "Loves new things, and works as a nurse",
            "Designer",
            "",
        ])
        .await;
    community.write(move |tx| blocks::set(tx, blocker, me, true)).await;
    let suggest = async |member, limit| community.finder.suggestions(member, limit).await.unwrap();
    assert_eq!(suggest(me, 10).await, [mutual, sought, alike]);
    assert_eq!(suggest(me, 1).await, [mutual]);
    assert!(suggest(stranger, 10).await.is_empty());
    assert!(suggest(cardless, 10).await.is_empty());
}

#[tokio::test]
async fn stored_vectors_suggest_and_pair_without_the_endpoint() {
    for model in [SMALL, LARGE] {
        let endpoint = Endpoint::start().await;
        let community = Community::new(Some((&endpoint, model))).await;
        let members = community
            .join([
                "Baker. Need a beancounter",
                "Welder. Need a tonsorial",
                "Bookkeeper",
                "Barber",
                "Pilot",
                "Nurse",
            ])
            .await;
        let [baker, welder, bookkeeper, barber, pilot, nurse] = members;
        endpoint.lock().asked.clear();
        assert_eq!(community.finder.suggestions(baker, 5).await.unwrap(), [bookkeeper]);
        assert_eq!(community.finder.suggestions(barber, 5).await.unwrap(), [welder]);
        assert!(community.finder.suggestions(pilot, 5).await.unwrap().is_empty());
        let pairs = pair(&community.store, members.into(), Default::default()).await.unwrap();
        assert_eq!(pairs, [(baker, bookkeeper), (welder, barber), (pilot, nurse)]);
        assert!(endpoint.lock().asked.is_empty());
    }
}

#[tokio::test]
async fn a_wish_is_met_only_by_someone_who_clearly_is_that() {
    let endpoint = Endpoint::start().await;
    for embeddings in [None, Some((&endpoint, SMALL)), Some((&endpoint, LARGE))] {
        let community = Community::new(embeddings).await;
        let [wisher, ..] = community.join(["Designer", "Pilot", "Nurse"]).await;
        let designer = community.wish(wisher, "a designer").await;
        let rust = community.wish(wisher, "tell me when a rust developer joins").await;
        let client = community.wish(wisher, "someone who needs a logo").await;
        let beancounter = community.wish(wisher, "a beancounter").await;
        community.wish(wisher, "someone new").await;
        community.wish(wisher, "a career coach").await;
        let cases: [(&str, &[i64]); 14] = [
            ("I design gardens", &[designer]),
            ("Programmer, mostly in Rust", &[rust]),
            ("Need a logo, I'm a Rust dev and designer", &[designer, rust, client]),
            ("Bookkeeper", &Vec::from_iter(embeddings.map(|_| beancounter))),
            ("Baker looking for a designer", &[]),
            ("Baker, designer wanted!", &[]),
            ("Baker. Need a bookkeeper", &[]),
            ("Not a designer, just a baker", &[]),
            ("Python developer", &[]),
            ("Developer", &[]),
            ("I remove rust from old cars", &[]),
            ("Developer who wants to learn Rust", &[]),
            ("I draw a logo a day", &[]),
            ("Someone new, a football coach", &[]),
        ];
        for (card, expected) in cases {
            let [member] = community.join([card]).await;
            assert_eq!(community.finder.wishes_met_by(member).await.unwrap(), expected, "{card}");
        }
        assert!(community.finder.wishes_met_by(wisher).await.unwrap().is_empty());
        community.write(move |tx| tx.run("UPDATE wishes SET matched_id = ?", [wisher])).await;
        let [late] = community.join(["Designer and bookkeeper"]).await;
        assert!(community.finder.wishes_met_by(late).await.unwrap().is_empty());
    }
}

#[test]
fn common_ground_is_in_the_cards_own_words() {
    let ana =
        Profile::bounded("Ana writes C++ and loves new things.", ["Rock climbing", "jazz"], "A UX designer");
    let ben = typed("UX designer, new here. Loves jazz and rock climbing. Looking for help with C++");
    let ground = common_ground(&ana, &ben);
    assert_eq!(ground.shared, ["Rock climbing", "jazz"]);
    assert_eq!((ground.sought, ground.offered), (vec!["UX designer".into()], vec!["C++".into()]));

    let cases: [(&str, &str, &[&str]); 8] = [
        ("Works on machine learning", "I work in machine learning too", &["machine learning"]),
        ("Node.js, cafés", "Into node.js and Cafes", &["node.js", "Cafes"]),
        ("我喜欢攀岩和摄影", "我喜欢摄影", &["摄影"]),
        ("chess, jazz, tea, yoga", "chess, jazz, tea, yoga", &["chess", "jazz", "tea"]),
        ("Loves her work, 10 years, new in town", "New here, loves working, 10 years in town", &[]),
        ("Rock music", "Rock climbing", &[]),
        ("Runs a bakery", "Running on Sundays", &[]),
        ("I don't like football", "Football", &[]),
    ];
    for (mine, theirs, shared) in cases {
        assert_eq!(common_ground(&typed(mine), &typed(theirs)).shared, shared, "{mine}");
    }
}
