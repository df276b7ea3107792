//! Markdown to Telegram messages: examples, and seeded properties.

use appliance::channels::telegram::entities::{self, MAX_LENGTH};
use appliance::delivery::format;
use appliance::text::escape_markdown;
use serde_json::{Value, json};

use crate::support::telegram::{check_message, styled};

fn params(piece: &format::Piece) -> Value {
    let mut params = json!({});
    entities::write(piece, &mut params);
    params
}

fn messages(markdown: &str) -> Vec<Value> {
    format::pieces(markdown, MAX_LENGTH).iter().map(params).collect()
}

fn texts(markdown: &str) -> Vec<String> {
    messages(markdown).iter().map(|message| message["text"].as_str().unwrap().into()).collect()
}

#[test]
fn markdown_becomes_text_and_entities() {
    let cases: &[(&str, &str, &str, &[&str])] = &[
        ("😀 **bold** and *more*", "😀 bold and more", "bold", &["bold"]),
        ("# Title\nbody ~~gone~~", "Title\n\nbody gone", "strikethrough", &["gone"]),
        ("**use `x` now**", "use x now", "bold", &["use ", " now"]),
        ("- a\n  - b\n- [x] c\n\n3. d\n4. e", "• a\n   • b\n• ☑ c\n\n3. d\n4. e", "bold", &[]),
        ("```rust\nlet a = b < c;\n```\nafter", "let a = b < c;\n\nafter", "pre", &["let a = b < c;"]),
        ("> a\n> > b\n\n> c", "a\n\nb\n\nc", "blockquote", &["a\n\nb", "c"]),
        (
            "[`site`](https://example.org) <https://example.org>",
            "site https://example.org",
            "text_link",
            &["site"],
        ),
        (
            "[me](tg://user?id=1) ![](https://example.org/a.png)",
            "me (tg://user?id=1) https://example.org/a.png",
            "text_link",
            &[],
        ),
        ("snake_case_name, 2 * 3, a<br>b, <T>", "snake_case_name, 2 * 3, a\nb, <T>", "italic", &[]),
        ("[1]: https://example.org", "[1]: https://example.org", "text_link", &[]),
    ];
    for (markdown, text, kind, parts) in cases {
        assert_eq!(texts(markdown), [*text]);
        assert_eq!(styled(&messages(markdown)[0], kind), *parts, "{markdown}");
    }
}

#[test]
fn long_text_is_cut_at_the_most_natural_place() {
    let (first, second) = ("One. ".repeat(600), "Two. ".repeat(600));
    assert_eq!(texts(&format!("{first}\n\n{second}")), [first.trim(), second.trim()]);
    assert!(texts(&"A short sentence here. ".repeat(400)).iter().all(|text| text.ends_with("here.")));
    let family = "👩‍👩‍👧";
    assert!(texts(&format!("x{}", family.repeat(1000)))[1].starts_with(family));
    assert_eq!(
        messages(&"**a** ".repeat(250)).iter().map(|message| styled(message, "bold").len()).sum::<usize>(),
        250
    );
}

const SCRAPS: &[&str] = &[
    "*",
    "**",
    "_",
    "~~",
    "`",
    "```",
    "\n```\n",
    "\n",
    "\n\n",
    "\r\n",
    " ",
    "    ",
    "\t",
    "\n> ",
    "\n# ",
    "\n- ",
    "\n1. ",
    "\n---\n",
    "|",
    "\n|-|-|\n",
    "[",
    "]",
    "![",
    "](https://example.org/a)",
    "](tg://x)",
    "<",
    ">",
    "<b>",
    "&",
    "&amp;",
    "\\",
    "😀",
    "👩‍👩‍👧",
    "é",
    "漢字",
    "\u{a0}",
    ". ",
    "!",
];

fn random_markdown(random: &mut fastrand::Rng, with_words: bool) -> (String, usize) {
    let (mut markdown, mut words) = (String::new(), 0);
    let scraps = if random.u8(..10) == 0 { 4000 } else { 60 };
    for _ in 0..random.usize(1..scraps) {
        if with_words && random.bool() {
            markdown.push_str(&format!("w{words}z"));
            words += 1;
        } else {
            markdown.push_str(SCRAPS[random.usize(..SCRAPS.len())]);
        }
    }
    (markdown, words)
}

#[test]
fn any_markdown_gives_messages_that_telegram_accepts() {
    for seed in 0..1500 {
        let (markdown, _) = random_markdown(&mut fastrand::Rng::with_seed(seed), seed % 2 == 0);
        let pieces = format::pieces(&markdown, MAX_LENGTH);
        assert_eq!(pieces.is_empty(), markdown.trim().is_empty(), "seed {seed}");
        for piece in pieces.iter().cloned().chain(pieces.iter().flat_map(|piece| piece.plain(MAX_LENGTH))) {
            assert_eq!(check_message(&params(&piece)), Ok(()), "seed {seed}");
        }
    }
}

#[test]
fn no_word_is_lost_or_moved() {
    for seed in 0..1500 {
        let (markdown, words) = random_markdown(&mut fastrand::Rng::with_seed(seed), true);
        let shown = texts(&markdown).concat();
        let mut rest = shown.as_str();
        for word in (0..words).map(|number| format!("w{number}z")) {
            // What follows an opening fence names a language, and is not shown.
            let line = markdown[..markdown.find(&word).unwrap()].rsplit('\n').next().unwrap();
            match rest.split_once(&word) {
                Some((_, after)) => rest = after,
                None => assert!(
                    line.contains("```") || line.contains("~~~"),
                    "seed {seed}: {word} is missing from {markdown:?}"
                ),
            }
        }
    }
}

#[test]
fn escaped_text_comes_through_exactly() {
    for seed in 0..1000 {
        let (text, _) = random_markdown(&mut fastrand::Rng::with_seed(seed), true);
        let text: String = text.chars().take(1000).collect();
        let shown = messages(&format!("before\n\n> {}\n\nafter", escape_markdown(text.trim())));
        let expected: &[&str] = if text.trim().is_empty() { &[] } else { &[text.trim()] };
        assert_eq!(styled(&shown[0], "blockquote"), expected, "seed {seed}");
        assert_eq!(shown[0]["entities"].as_array().map_or(0, Vec::len), expected.len(), "seed {seed}");
    }
}
