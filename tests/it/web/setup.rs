use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use rustix::process::Signal;

use super::{NO_SETTINGS, Visitor, link_in};
use crate::support::*;

fn file(world: &World) -> String {
    std::fs::read_to_string(world.app.data_dir().join("appliance.toml")).unwrap_or_default()
}

#[tokio::test]
async fn set_up_tests_each_part_saves_it_and_applies_it_without_a_restart() {
    let world = World::start(&NO_SETTINGS).await;
    let operator = Visitor::operator(&world.app).await;
    assert_eq!(
        operator.request(Method::GET, "/admin").send().await.unwrap().headers()["location"],
        "/admin/setup/model"
    );
    let (_socket, closed) = closed_port();
    let model = |url, key| [("model.url", url), ("model.key", key), ("model.name", "fake")];
    assert_has!(operator.refusal("/admin/setup/model", &model("localhost", MODEL_KEY)).await, "http://");
    assert_has!(operator.refusal("/admin/setup/model", &model(&closed, MODEL_KEY)).await, closed);
    assert_lacks!(
        operator.refusal("/admin/setup/model", &model(&world.model.url, "CANARY-wrong")).await,
        "CANARY"
    );
    assert_has!(
        operator.refusal("/admin/setup/telegram", &[("telegram.token", "nonsense")]).await,
        "BotFather"
    );
    assert_eq!(file(&world), "");

    operator.submit("/admin/setup/model", &model(&world.model.url, " sk-CANARY-key\n")).await;
    operator.submit("/admin/setup/telegram", &[("telegram.token", BOT_TOKEN)]).await;
    let budget =
        [("community.join", "invite"), ("limits.dollars_per_day", "0.001"), ("limits.input_price", "$1.50")];
    let link = link_in(&operator.submit("/admin/setup/community", &budget).await, "Connector_Bot?start=");
    assert_eq!(
        world.app.data_dir().join("appliance.toml").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    for path in ["/admin/setup/model", "/admin/setup/telegram", "/admin/setup/done", "/admin/settings"] {
        assert_lacks!(operator.page(path).await, "CANARY");
    }

    assert_has!(world.ask(BEN, "hello").await, "by invitation");
    assert_has!(world.ask(ANA, &format!("/start {}", &link[link.len() - 32..])).await, "organiser");
    world.telegram.next(ANA).await;
    assert_has!(world.ask(ANA, "hello").await, "Heard");
    world.telegram.say(ANA, "and again").await;
    world.telegram.take(ANA, "community has used up").await;

    // A key that is left blank stays for its own server, and goes to no other.
    operator.submit("/admin/setup/model", &model(&world.model.url, "")).await;
    let other = Model::start().await;
    assert_has!(operator.refusal("/admin/setup/model", &model(&other.url, "")).await, "401");
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn anthropics_models_are_listed_with_a_good_key_only() {
    let world = World::start(&NO_SETTINGS).await;
    world.model.pose_as_anthropic();
    world.model.offer(&["haiku"]);
    let operator = Visitor::operator(&world.app).await;
    let form = |key| [("model.url", world.model.url.as_str()), ("model.key", key)];
    assert_has!(operator.submit("/admin/setup/models", &form(MODEL_KEY)).await, "haiku");
    assert_has!(operator.refusal("/admin/setup/models", &form("CANARY-wrong")).await, "check model.key");
}

#[tokio::test]
async fn prices_are_filled_in_only_for_the_model_that_they_belong_to() {
    let (_socket, closed) = closed_port();
    let url = closed.replace("http:", "https:");
    for (name, is_priced) in [("gpt-6-luna", true), ("another", false), ("", false)] {
        let world = World::start(&[("OPENAI_BASE_URL", &url), ("APPLIANCE_MODEL__NAME", name)]).await;
        let page = Visitor::operator(&world.app).await.page("/admin/setup/community").await;
        assert_eq!(page.contains(r#"value="0.5""#), is_priced, "{name}");
    }
}

#[tokio::test]
async fn in_a_container_ollamas_address_is_the_hosts() {
    let world = World::start(&[&NO_SETTINGS[..], &[("container", "podman")]].concat()).await;
    let page = Visitor::operator(&world.app).await.page("/admin/setup/model").await;
    assert_has!(page, "host.containers.internal:11434", "OLLAMA_HOST", "OLLAMA_CONTEXT_LENGTH");
    assert_lacks!(page, "127.0.0.1:11434");
}

#[tokio::test]
async fn saving_keeps_comments_and_leaves_alone_what_is_fixed_or_dangerous() {
    let mut world = World::prepare(&[]).await;
    world.app.write("data/appliance.toml", "\u{feff}# Ours.\r\nrounds.schedule = 'mon 9:00' # early\r\n\r\n[community]\r\n# Keep it short.\r\nname = \"Old\" # for now\r\npurpose = 'Boats'\r\n");
    world.restart().await;
    let operator = Visitor::operator(&world.app).await;
    let persona = "You are \"\"\"Pip\"\"\".\r\nBe brief.";
    let fields = [
        ("community.name", "1984"),
        ("community.purpose", ""),
        ("community.join", "open"),
        ("rounds.every_weeks", "2"),
        ("persona.prompt", persona),
    ];
    operator.submit("/admin/settings", &fields).await;
    let saved = file(&world);
    assert_has!(
        saved,
        "# Ours.",
        "'mon 9:00' # early",
        "# Keep it short.\nname = \"1984\" # for now",
        "every_weeks = 2"
    );
    assert_lacks!(saved, "Boats", "join");
    world.ask(ANA, "hello").await;
    assert_has!(world.model.last_chat().system(), "You are \"\"\"Pip\"\"\".\nBe brief.", "called 1984");

    assert_has!(operator.page("/admin/setup/model").await, "Set by <code>OPENAI_API_KEY");
    assert_has!(
        operator.refusal("/admin/settings", &[("community.suggestions", "true")]).await,
        "APPLIANCE_COMMUNITY__SUGGESTIONS"
    );
    assert_has!(
        operator.refusal("/admin/settings", &[("community.name", "New"), ("community.language", "xx")]).await,
        "no wording"
    );
    for key in ["backup.copy_command", "svc.scan", "data_dir", "telegram.api_url"] {
        for path in ["/admin/settings", "/admin/setup/model", "/admin/setup/community"] {
            assert_has!(operator.refusal(path, &[(key, "true")]).await, "cannot be changed here");
        }
    }
    assert_eq!(file(&world), saved);
}

#[tokio::test]
async fn the_demo_touches_neither_the_real_data_nor_the_real_bot_and_leaves_nothing() {
    let mut world = World::prepare(&[("TMPDIR", "scratch")]).await;
    world.app.write("scratch/keep", "");
    world.app.write("appliance.toml", "community.name = 'Real'");
    world.app.start_with(&["--demo"]).await;
    let link = link_in(&world.app.printed("/admin/login/").await, "/admin/login/");
    let stranger = Visitor::stranger(&world.app);
    let operator =
        stranger.given(&stranger.request(Method::GET, super::path_of(&link)).send().await.unwrap());
    assert_has!(operator.page("/admin/members").await, "Demo Makers", "(made up)");
    world.app.signal(Signal::TERM);
    assert!(world.app.exit().await.success());
    assert!(world.telegram.calls("").is_empty() && !world.app.data_dir().exists());
    assert_eq!(world.app.folder.path().join("scratch").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn the_operator_is_one_member_whichever_channel_they_open_first() {
    for is_web_first in [true, false] {
        let world = World::start(&[]).await;
        world.app.logged("members can write to").await;
        let operator = Visitor::operator(&world.app).await;
        let chat = async || operator.submit("/admin/chat", &[("name", "Olga")]).await;
        if is_web_first {
            chat().await;
        }
        assert_has!(operator.page("/admin").await, "notify no one");
        let link = link_in(&operator.submit("/admin/setup/done", &[]).await, "?start=");
        world.ask(ANA, &format!("/start {}", &link[link.len() - 32..])).await;
        chat().await;
        assert_lacks!(operator.page("/admin").await, "notify no one");
        assert_eq!(world.app.count("SELECT count(*) * 10 + sum(is_organiser) FROM members"), 11);
    }
}
