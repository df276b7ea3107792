//! `appliance config`: layers, sources, errors, and the reference page.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

/// Each key's value and source.
async fn effective(app: &App, flags: &[&str]) -> BTreeMap<String, (Value, String)> {
    let listed = app.json(&[&["config"], flags].concat()).await;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    listed
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (text(&row["key"]), (row["value"].clone(), text(&row["source"]))))
        .collect()
}

fn from(value: impl Into<Value>, source: &str) -> (Value, String) {
    (value.into(), source.into())
}

#[tokio::test]
async fn each_layer_overrides_the_last_and_is_named_as_the_source() {
    let mut app = App::new();
    let name = async |app: &App, flags: &[&str]| effective(app, flags).await["model.name"].clone();
    assert_eq!(name(&app, &[]).await, from(Value::Null, "default"));
    app.write("data/appliance.toml", "model.name = 'in data'");
    assert_eq!(name(&app, &[]).await, from("in data", "data/appliance.toml"));
    app.write("appliance.toml", "[model]\nname = 'here'");
    assert_eq!(name(&app, &[]).await, from("here", "appliance.toml"));
    app.write("etc/other.toml", "model.name = 4");
    assert_eq!(name(&app, &["--config", "etc/other.toml"]).await, from("4", "etc/other.toml"));
    app.write(".env", "APPLIANCE_MODEL__NAME=dotenv");
    app.set(&[("APPLIANCE_MODEL__NAME", "")]);
    assert_eq!(name(&app, &[]).await, from("dotenv", "APPLIANCE_MODEL__NAME in .env"));
    app.set(&[("APPLIANCE_MODEL__NAME", "007")]);
    assert_eq!(name(&app, &[]).await, from("007", "APPLIANCE_MODEL__NAME"));
    assert_eq!(name(&app, &["--set", "model.name=a=b"]).await, from("a=b", "--set model.name"));
    assert_eq!(name(&app, &["--model", "flag"]).await, from("flag", "--model"));

    app.set(&[("APPLIANCE_DATA_DIR", "")]);
    app.write("etc/other.toml", "data_dir = 'beside'");
    assert_eq!(effective(&app, &["--config", "etc/other.toml"]).await["data_dir"].0, "etc/beside");
}

#[tokio::test]
async fn a_socialagent_env_file_works_however_it_was_saved() {
    let clean = "# Made up\nTELEGRAM_BOT_TOKEN=1:CANARY\nTELEGRAM_WEBHOOK_SECRET=\"CANARY\"\n\nexport OPENAI_API_KEY=sk-CANARY # key\n\
                 DATABASE_URL=postgres://me:CANARY@localhost/db?sslmode=disable\nLISTEN_ADDR=:8081\nSOCIALAGENT_SYSTEM_PROMPT='Be kind.'\n";
    let mut app = App::new();
    app.set(&[("LISTEN_ADDR", "")]);
    app.write(".env", clean);
    let settings = effective(&app, &[]).await;
    assert_eq!(settings["listen"], from("0.0.0.0:8081", "LISTEN_ADDR in .env"));
    assert_eq!(settings["telegram.token"], from("********", "TELEGRAM_BOT_TOKEN in .env"));
    assert_eq!(settings["telegram.mode"], from("webhook", "default"));
    assert_eq!(
        [&settings["model.url"].0, &settings["model.name"].0],
        ["https://api.openai.com/v1", "gpt-6-luna"]
    );
    let shown = app.run(&["config", "--model-url", "https://me:CANARY@example.org/v1?key=CANARY"]).await;
    assert_has!(shown.err, "DATABASE_URL is ignored", "appliance import");
    assert_has!(shown.out, "Be kind.", "example.org/v1");
    assert_lacks!(shown.out + &shown.err, "CANARY");

    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace("LISTEN_ADDR=", "listen_addr = "),
        clean.replace('\n', " \n"),
    ] {
        app.write(".env", &saved);
        assert_eq!(effective(&app, &[]).await, settings, "{saved:?}");
    }
}

#[tokio::test]
async fn a_mistake_names_the_setting_its_source_and_the_fix() {
    let cases: &[(&str, &str, &[&str])] = &[
        (
            "APPLIANCE_TELEGRAM_TOKEN",
            "1:CANARY",
            &["APPLIANCE_TELEGRAM_TOKEN", "nearest is telegram.token (APPLIANCE_TELEGRAM__TOKEN)"],
        ),
        ("APPLIANCE_CONSENT", "auto", &["nearest is community.consent"]),
        (
            "APPLIANCE_COMMUNITY__CONSENT",
            "maybe",
            &["community.consent (from APPLIANCE_COMMUNITY__CONSENT)", "`ask` or `auto`"],
        ),
        ("APPLIANCE_TELEGRAM__PACE", "slow", &["telegram.pace", "true or false"]),
        ("APPLIANCE_LIMITS__TOKENS_PER_DAY", "5,000", &["limits.tokens_per_day", "plain digits"]),
        ("APPLIANCE_MODEL__MAX_STEPS", "0", &["model.max_steps", "from 1"]),
        ("LISTEN_ADDR", "8081", &["listen (from LISTEN_ADDR)", "host:port"]),
        ("OPENAI_BASE_URL", "localhost:11434/CANARY", &["model.url (from OPENAI_BASE_URL)", "http://"]),
        ("OPENAI_BASE_URL", "http://localhost/v1/chat/completions", &["without /chat/completions"]),
        ("TELEGRAM_BOT_TOKEN", "CANARY", &["telegram.token (from TELEGRAM_BOT_TOKEN)", "@BotFather"]),
        ("TELEGRAM_WEBHOOK_SECRET", "CANARY!", &["A-Z"]),
        ("OPENAI_API_KEY", "Bearer CANARY", &["model.key", "space"]),
        ("APPLIANCE_TELEGRAM__MODE", "webhook", &["needs public_url"]),
    ];
    for (name, value, expected) in cases {
        let mut app = App::new();
        app.set(&[(name, value)]);
        let error = app.error(&["config"]).await;
        expected.iter().for_each(|part| assert_has!(error, part));
        assert_lacks!(error, "CANARY");
    }

    let files: &[(&str, &[u8], &str)] = &[
        (
            "appliance.toml",
            b"[model]\nnmae = 'x'",
            "model.nmae (from appliance.toml); the nearest is model.name",
        ),
        ("appliance.toml", b"[model]\n\nkey = CANARY", "appliance.toml line 3"),
        ("appliance.toml", b"\xff\xfem\0", "UTF-8"),
        (".env", b"A=1\nOPENAI_API_KEY=CANARY and more\n", ".env line 2"),
    ];
    for (name, content, expected) in files {
        let app = App::new();
        app.write(name, content);
        let error = app.error(&["config"]).await;
        assert_has!(error, expected);
        assert_lacks!(error, "CANARY");
    }
    assert_has!(
        App::new().error(&["config", "--config", "missing.toml"]).await,
        "missing.toml",
        "does not exist"
    );
}

#[tokio::test]
async fn the_reference_lists_exactly_the_settings_with_their_variables_and_defaults() {
    let page = include_str!("../../docs/configuration.md");
    let mut rows: BTreeMap<&str, Vec<&str>> = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"))
        .filter(|(key, _)| key.starts_with(|c: char| c.is_ascii_lowercase()))
        .map(|(key, cells)| (key, cells.split('|').map(str::trim).collect()))
        .collect();

    let mut app = App::new();
    app.set(&[("LISTEN_ADDR", ""), ("APPLIANCE_MCP__LISTEN", ""), ("APPLIANCE_SVC__STATE_DIR", "svc")]);
    for setting in app.json(&["config"]).await.as_array().unwrap() {
        let key = setting["key"].as_str().unwrap();
        let cells = rows.remove(key).unwrap_or_else(|| panic!("{key} is not in docs/configuration.md"));
        let aliases: Vec<String> = setting["variables"].as_array().unwrap()[1..]
            .iter()
            .map(|name| format!("`{}`", name.as_str().unwrap()))
            .collect();
        assert_eq!(cells[0], aliases.join(", "), "{key}");
        let default = match &setting["value"] {
            _ if setting["source"] != json!("default") => continue,
            Value::Null => "none".into(),
            value => format!("`{}`", value.to_string().trim_matches('"')),
        };
        assert_eq!(cells[1], default, "{key}");
    }
    assert_eq!(rows.keys().collect::<Vec<_>>(), Vec::<&&str>::new(), "documented, but not settings");
}

#[tokio::test]
async fn nothing_typed_is_silently_changed_or_dropped() {
    let mut app = App::new();
    app.set(&[("APPLIANCE_DATA_DIR", "")]);
    app.write(".env", "TOWN=Évora\nSOCIALAGENT_SYSTEM_PROMPT=\"Dues in ${TOWN} are $20, or \\$5\"\nAPPLIANCE_DATA_DIR=~/bot");
    let settings = effective(&app, &[]).await;
    assert_eq!(settings["persona.prompt"].0, "Dues in Évora are $20, or $5");
    assert_eq!(settings["data_dir"].0, app.folder.path().join("bot").to_str().unwrap());

    let listed =
        app.run(&["--set", "limits.tokens_per_day=1234", "config", "--set", "log.level=debug"]).await.out;
    assert_has!(listed, "--set limits.tokens_per_day", "--set log.level");

    let app = App::new();
    app.write(".env/pyvenv.cfg", "");
    let told = app
        .run(&[
            "config",
            "--public-url",
            "http://bot.example.org",
            "--set",
            "mcp.url=http://gateway.example.org:8082/mcp",
        ])
        .await;
    assert!(told.ok);
    assert_has!(told.err, "public_url is not HTTPS", "set mcp.listen");
}
