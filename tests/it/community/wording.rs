use std::collections::{BTreeMap, BTreeSet};

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const FOLDER: (&str, &str) = ("APPLIANCE_WORDING_DIR", "words");

#[tokio::test]
async fn each_member_is_written_to_in_their_own_language() {
    let world = World::start(&[]).await;
    world.telegram.describe(ANA, json!({ "language_code": "es-MX" }));
    world.telegram.describe(BEN, json!({ "language_code": "fi" }));
    assert_has!(world.ask(ANA, "/start").await, "Hola");
    assert_has!(world.ask(ANA, "/profile Alfarera\nIntereses: escalada").await, "Intereses: escalada");
    assert_has!(world.ask(BEN, "/find alfarera").await, "Interests: escalada");
    world.ask(BEN, "/send Ana hello").await;
    assert_lacks!(world.telegram.next(ANA).await, "sent you");
    world.telegram.describe(ANA, json!({ "language_code": "ru" }));
    assert_has!(world.ask(ANA, "/start").await, "Привет");
    // Not every update names a language.
    world.telegram.describe(ANA, json!({}));
    assert_has!(world.ask(ANA, "/start").await, "Привет");
    until("a Spanish menu", || {
        world.telegram.calls("setMyCommands").into_iter().find(|call| call.params["language_code"] == "es")
    })
    .await;
}

#[tokio::test]
async fn the_operators_wording_wins_entry_by_entry_and_is_reloaded() {
    let mut world = World::prepare(&[FOLDER]).await;
    world.app.write(
        "words/EN.toml",
        "\u{feff}start = \"Ahoy **{{ name }}**\"\r\n\r\ncard_saved = \"{{ person.nothing.here }}\"\r\n",
    );
    world.app.write("words/pt_BR.toml", "start = 'Oi {{ name }}'");
    world.app.write("words/notes.txt", "not wording");
    world.restart().await;
    world.telegram.describe(BEN, json!({ "language_code": "pt-br" }));
    assert_eq!(world.ask(User { name: "*Ana*", ..ANA }, "/start").await.styled("bold"), ["*Ana*"]);
    assert_eq!(world.ask(BEN, "/start").await.text, "Oi Ben");
    assert_has!(world.ask(BEN, "/profile Drummer").await, "Published", "Drummer");

    world.app.write("words/pt_BR.toml", "start = 'Olá {{ name }}'");
    world.app.signal(Signal::HUP);
    world.app.logged("reloaded the settings").await;
    assert_eq!(world.ask(BEN, "/start").await.text, "Olá Ben");
}

#[tokio::test]
async fn a_slip_in_the_operators_wording_stops_start_up_with_its_place() {
    let world = World::prepare(&[FOLDER]).await;
    assert_has!(world.app.error(&["serve"]).await, "wording_dir");
    for (content, cause) in [
        ("strat = 'Hi'", "the nearest is start"),
        ("start = 'Hi {{ nme }}'", "no value called nme"),
        ("start = 'Hi {% if'", "syntax error"),
        ("start = ''", "it is empty"),
        ("start = Hi", "must hold lines such as"),
    ] {
        world.app.write("words/en.toml", content);
        assert_has!(world.app.error(&["serve"]).await, "en.toml", cause);
    }
    world.app.write("words/en.toml", "");
    assert_has!(world.app.error(&["serve", "--set", "community.language=xx"]).await, "en, es, ru");
}

/// Only the words between the tags may differ, so that what is tested in English holds in each.
#[test]
fn each_translation_has_every_entry_with_the_same_values_and_commands() {
    let read = |file: &str| {
        toml::from_str::<BTreeMap<String, String>>(&appliance::assets::file(&format!("wording/{file}")))
            .unwrap()
    };
    let (templates, command) =
        (minijinja::Environment::new(), regex::Regex::new(r"(?-u)[ `]/[a-z]+").unwrap());
    let shape = |source: &String| {
        let commands = BTreeSet::from_iter(
            command
                .find_iter(&format!(" {}", source.replace(['\n', '}'], " ")))
                .map(|found| found.as_str()[1..].to_owned()),
        );
        (
            BTreeSet::from_iter(templates.template_from_str(source).unwrap().undeclared_variables(true)),
            commands,
            source.matches("|safe").count(),
        )
    };
    let english = read("en.toml");
    for file in appliance::assets::under("wording/") {
        let translated = read(&file);
        assert_eq!(Vec::from_iter(translated.keys()), Vec::from_iter(english.keys()), "{file}");
        for (name, source) in &english {
            assert_eq!(shape(&translated[name]), shape(source), "{name} in {file}");
        }
    }
}
