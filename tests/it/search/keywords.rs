use appliance::community::blocks;
use appliance::community::{Author, cards};
use appliance::matching::search::common_ground;

use super::community::{Community, typed};
use crate::support::*;

#[tokio::test]
async fn a_card_is_found_however_it_is_asked_for() {
    let world = World::start(&[]).await;
    let cases: &[(&str, &[&str])] = &[
        ("Climbs and bakes", &["Is there anyone here who likes climbing?", "climbers", "a baker"]),
        ("Photography, guitars", &["photographer", "guitarist", "photgraphy", "hpotography"]),
        ("Physiotherapist in Tromsø, from Gießen", &["physiotherpist", "fysio TROMSO", "giessen"]),
        ("Μαθαίνω ελληνικά, χορός", &["ΕΛΛΗΝΙΚΑ", "ΧΟΡΟΣ"]),
        ("Жонглёр, увлекаюсь шахматами", &["жонглер", "кто любит шахматы"]),
        ("مُدَرِّس", &["مدرس"]),
        ("Tiếng Việt", &["tieng viet", "Tie\u{302}\u{301}ng"]),
        ("मैं संगीत सिखाती हूँ", &["संगीत"]),
        ("我喜欢猫和围棋", &["猫", "有人下围棋吗"]),
        ("サッカーが好きです", &["ｻｯｶｰ", "誰かサッカー"]),
        ("ชอบตกปลา", &["ตกปลา"]),
        ("등산을 좋아합니다", &["등산"]),
        ("ASP.NET", &[".NET", "dotnet", "ＡＳＰ"]),
        ("Node.js", &["node.js", "NodeJS", "node"]),
        ("F# and D&D", &["f#", "D&D"]),
        ("Co-founder", &["cofounder"]),
        ("🧗🏽‍♀️ ☕️", &["🧗‍♀", "☕"]),
        ("I mend a butterfly net", &["nets"]),
    ];
    let mut handles = Vec::new();
    for (id, (card, _)) in (100..).zip(cases) {
        handles.push(world.join(User { id, name: "Sam" }, card).await);
    }
    world.settle().await;
    for (handle, (_, queries)) in handles.iter().zip(cases) {
        for query in *queries {
            let found = world.ask(ANA, &format!("/find {query}")).await;
            assert_eq!(found.styled("bold").len(), 1, "{query}: {found}");
            assert_has!(found, handle);
        }
    }
    for query in ["who is there?", "我喜欢", "bikes", "d#"] {
        assert_has!(world.ask(ANA, &format!("/find {query}")).await, "No card matches");
    }
}

#[tokio::test]
async fn offers_come_before_needs_unless_needs_are_asked_for() {
    let community = Community::new(None).await;
    let [has, needs] =
        community.join(["Designer of books and posters, and a keen cook", "Need a designer"]).await;
    for query in ["designer", "I need a designer", "looking for a designer", "a designer who wants work"] {
        assert_eq!(community.find(None, query).await, [has, needs], "{query}");
    }
    for query in ["who needs a designer?", "anyone here looking for a designer", "who's hiring designers"] {
        assert_eq!(community.find(None, query).await, [needs, has], "{query}");
    }
}

#[tokio::test]
async fn the_seeker_and_those_they_blocked_are_left_out() {
    let community = Community::new(None).await;
    let [ana, ben, cal] = community.join(["Potter"; 3]).await;
    community.write(move |tx| blocks::set(tx, ana, ben, true)).await;
    assert_eq!(community.find(Some(ana), "potter").await, [cal]);
    // Ben must not be able to tell.
    assert_eq!(community.find(Some(ben), "potter").await, [cal, ana]);
    assert_eq!(community.find(None, "potter").await.len(), 3);
}

#[tokio::test]
async fn any_text_can_be_a_card_or_a_query() {
    let pieces = [
        "\"",
        "'",
        "*",
        "(",
        ")",
        "\\",
        ":",
        "^",
        "-",
        ".",
        ". ",
        ",",
        "，",
        "、",
        "—",
        "。",
        " ",
        " ",
        " ",
        "\0",
        "++",
        "#",
        "c",
        "co",
        "net",
        "js",
        "AND",
        "NEAR",
        "OR",
        "é",
        "\u{301}",
        "İ",
        "ß",
        "ﷺ",
        "½",
        "℀",
        "猫",
        "的",
        "募集",
        "ｶﾞ",
        "ก่",
        "ำ",
        "й",
        "🎻",
        "🏽",
        "\u{200d}",
        "🇳🇴",
        "need ",
        "looking for ",
        " wanted",
        "not a ",
        "I am ",
        "who ",
        "potter",
        "7",
    ];
    let community = Community::new(None).await;
    let [member, other] = community.join(["", "Potter"]).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = || (0..rng.usize(..24)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    for _ in 0..300 {
        let (card, query) = (typed(&text()), text());
        common_ground(&card, &typed(&query));
        common_ground(&card, &card);
        community.write(move |tx| cards::publish(tx, member, &card, Author::Member)).await;
        community.find(Some(other), &query).await;
        community.finder.suggestions(member, 3).await.unwrap();
    }
    community.find(None, &"potter 猫é ".repeat(100_000)).await;
    let words: i64 = community
        .write(move |tx| {
            cards::hide(tx, member)?;
            tx.run("INSERT INTO search_index (search_index, rank) VALUES ('integrity-check', 1)", [])?;
            Ok(tx.value("SELECT sum(documents) FROM vocabulary", [])?.unwrap())
        })
        .await;
    assert_eq!(words, 2, "only Sam the potter is left");
}
