//! Our own parsers, on good input that has been mangled at random. None may panic, and each keeps its promise.

use appliance::auth::tokens;
use appliance::channels::telegram::entities::{self, MAX_LENGTH};
use appliance::community::identities::Identity;
use appliance::community::{Profile, handles};
use appliance::config::{WebUrl, Weekly};
use appliance::delivery::format;
use appliance::messaging::address;
use appliance::safety::Verdict;
use appliance::safety::protocol::Protocol;
use appliance::{connector, text, wording};
use serde_json::json;

use super::{length, random};
use crate::support::telegram::check_message;
use crate::support::*;

const SPLICES: &[&str] = &[
    "\0",
    "\r\n",
    "\n\n",
    "\t",
    " ",
    "\u{feff}",
    "\u{202e}",
    "\u{301}",
    "İ",
    "ß",
    "ﬃ",
    "😀",
    "👩‍👩‍👧",
    "攀",
    "ก",
    "\\",
    "\"",
    "'",
    "`",
    "```",
    "*",
    "**",
    "_",
    "~~",
    "[",
    "](",
    ")",
    "<",
    ">",
    "&#",
    ";",
    "{{",
    "}}",
    "{%",
    "{",
    "}",
    ":",
    ",",
    "-",
    "--",
    "@",
    "/",
    "#",
    "+",
    "|",
    "^",
    "NEAR(",
    " OR ",
    "apl_",
    "0",
    "9999999999999999999999",
];

/// So many manglings of `seeds`.
fn mangled(seeds: &'static [&'static str], short: usize) -> impl Iterator<Item = String> {
    let mut random = random();
    (0..length(short, 100 * short)).map(move |_| {
        let mut chars: Vec<char> = random.choice(seeds).unwrap().chars().collect();
        for _ in 0..random.usize(1..6) {
            let from = random.usize(..=chars.len());
            let span = from..(from + random.usize(..8)).min(chars.len());
            let instead: Vec<char> = match random.u8(..8) {
                0 => Vec::new(),
                1 => chars[span.clone()].repeat(random.usize(2..200)),
                2 => random.choice(seeds).unwrap().chars().collect(),
                3 => vec![random.char(..)],
                _ => random
                    .choice(SPLICES)
                    .unwrap()
                    .chars()
                    .chain(chars[span.clone()].iter().copied())
                    .collect(),
            };
            chars.splice(span, instead);
        }
        chars.into_iter().collect()
    })
}

fn shown(markdown: &str) -> String {
    let text = |piece: format::Piece| {
        let mut params = json!({});
        entities::write(&piece, &mut params);
        check_message(&params).unwrap_or_else(|fault| panic!("{fault}: {markdown:?}"));
        params["text"].as_str().unwrap().to_owned()
    };
    format::pieces(markdown, MAX_LENGTH).into_iter().map(text).collect()
}

#[test]
fn formatting_always_gives_what_telegram_takes() {
    const SEEDS: &[&str] = &[
        "**bold _both_** `code` [a](https://example.org)",
        "> quote\n> - one\n>   1. two",
        "```rust\nfn x()\n```",
        "|a|b|\n|-|-|\n|1|2|",
        "# T\n- [ ] x <b>y</b> ![p](q)",
    ];
    for markdown in mangled(SEEDS, 2000) {
        shown(&markdown);
    }
}

#[test]
fn a_value_in_a_template_stays_text() {
    let visible = |text: &str| {
        String::from_iter(text.chars().filter(|c| !c.is_whitespace() && !matches!(c, '\0' | '\u{fffd}')))
    };
    for typed in mangled(
        &[
            "Potter {{ name }} {% raw %}",
            "**a** [b](https://c.example) `d`",
            "Interests: a, b\nLooking for: c",
        ],
        1500,
    ) {
        let card = wording::render(
            None,
            wording::Key::Card,
            json!({ "name": "Ana", "handle": "ana-27", "summary": typed }),
        )
        .unwrap();
        assert_eq!(visible(&shown(&card)), visible(&format!("Ana·ana-27{typed}")), "{typed:?}");

        let Profile { summary, interests, looking_for } =
            Profile::typed(&typed, &["Interests".into()], &["Looking for".into()]);
        let kept = [summary, interests.join(" "), looking_for].join(" ");
        let words = typed
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !["interests", "looking", "for"].contains(&word.to_lowercase().as_str()));
        assert!(words.into_iter().all(|word| kept.contains(word)), "{typed:?}");
    }
}

#[test]
fn an_address_that_is_taken_names_well_formed_others_once_each() {
    let sender = Identity {
        id: appliance::ids::IdentityId(1),
        uid: "agt_x".into(),
        handle: "scout".into(),
        is_agent: true,
    };
    for typed in mangled(&["agent:ana-27", "group:ana-27,ben-45,scout", "group:abc,abd"], 5000) {
        let Ok(names) = address::others(&typed, &sender) else { continue };
        assert!((1..32).contains(&names.len()) && names.is_sorted_by(|one, next| one < next), "{typed:?}");
        assert!(names.iter().all(|name| handles::is_well_formed(name) && *name != "scout"), "{typed:?}");
    }
}

#[test]
fn only_a_plain_safe_is_a_pass() {
    let guard = Protocol::of(&WebUrl::fixed("http://127.0.0.1:1/api/chat"));
    for said in mangled(&["safe", "unsafe\nS1,S10", "\n\nunsafe\nS11 "], 5000) {
        if guard.verdict(&json!({ "message": { "content": said } })) == Some(Verdict::Allowed) {
            let word = said.trim_matches(|sign: char| sign == ',' || sign.is_whitespace());
            assert_eq!(word.to_lowercase(), "safe");
        }
    }
}

#[test]
fn commands_schedules_tokens_and_models_json_are_read_without_a_panic() {
    const SEEDS: &[&str] = &[
        "/send@Bot ana-27 hi",
        "monday 10:00",
        "x apl_0123456789abcdef y",
        r#"Sure: {"verdicts":[{"id":"a","choice":"complies"}]}"#,
    ];
    for typed in mangled(SEEDS, 5000) {
        assert!(
            connector::inbound::parse_command(&typed)
                .is_none_or(|(name, ..)| name.is_ascii() && (1..=32).contains(&name.len()))
        );
        assert!(
            Weekly::try_from(typed.clone())
                .into_iter()
                .all(|read| Weekly::try_from(read.to_string()) == Ok(read)),
            "{typed:?}"
        );
        assert_lacks!(tokens::scrub(&typed), "apl_01234567");
        assert!(text::json_objects(&typed).all(|found| found.is_object()));
    }
}

#[tokio::test]
async fn any_card_can_be_published_and_any_query_asked() {
    const SEEDS: &[&str] = &[
        "who needs a C++ or .NET designer?",
        "not a potter, looking for Tromsø café",
        "谁喜欢摄影 ไทย 🎻 D&D",
        "\"rust\" AND x:y* NEAR(a b)",
    ];
    let world = World::start(&[]).await;
    let token = world.ask(ANA, "/token").await.styled("code").remove(0);
    for (number, typed) in mangled(SEEDS, 150).enumerate() {
        if number % 5 == 0 {
            let member = User { id: 100 + number as i64 % 200, name: "Eli" };
            assert_lacks!(
                world.ask(member, &format!("/profile x {}", text::clip(&typed, 990))).await,
                "went wrong"
            );
        }
        let found =
            mcp::call(&world.app.mcp_url, Some(&token), "search_users", json!({ "query": typed })).await;
        assert!(found.is_ok_and(|found| found["members"].is_array() || typed.trim().is_empty()), "{typed:?}");
    }
    world.settle().await;
    assert_lacks!(world.app.log(), "ERROR", "will try again");
}
