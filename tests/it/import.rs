//! `appliance import socialagent`, from a real PostgreSQL with made-up people in it.

use serde_json::{Value, json};

use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE users (id uuid PRIMARY KEY, telegram_id bigint UNIQUE, conversation_id uuid, display_name text,
                        created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now());
    CREATE TABLE user_profiles (user_id uuid PRIMARY KEY, summary text, interests text[], looking_for text, last_summary_at timestamptz,
                                created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now());
    CREATE TABLE activity_log (id uuid DEFAULT gen_random_uuid(), user_id uuid, display_name text, activity_type text, content text,
                               created_at timestamptz DEFAULT now());
    CREATE TABLE user_insights (id uuid DEFAULT gen_random_uuid(), user_id uuid, insight text, source text, created_at timestamptz DEFAULT now());
    CREATE TABLE messages (id uuid DEFAULT gen_random_uuid(), sender_id uuid, recipient_id uuid, content text, delivered_at timestamptz,
                           created_at timestamptz DEFAULT now());
    CREATE FUNCTION u(int) RETURNS uuid RETURN lpad($1::text, 32, '0')::uuid;

    INSERT INTO users VALUES (u(1), 7000000001, u(101), 'Ana'), (u(2), 7000000002, u(102), 'Ben'), (u(3), 7000000003, u(103), '');
    INSERT INTO user_profiles VALUES (u(1), 'Potter in Évora', '{clay,\"rock, climbing\",NULL}', 'a kiln'), (u(2), '', '{}', NULL),
                                     (u(3), repeat('long ', 300), NULL, '');
    INSERT INTO activity_log (user_id, activity_type, content) VALUES (u(2), 'message', 'Chatted about PEAR-3');
    INSERT INTO user_insights (user_id, insight) VALUES (u(1), 'Codeword PLUM-7');
    INSERT INTO messages (sender_id, recipient_id, content, delivered_at, created_at) VALUES
        (u(1), u(2), 'Old news', '2026-03-02 10:00Z', '2026-03-01 10:00Z'), (u(1), u(2), 'Still *waiting*', NULL, '2026-04-01 10:00Z');
";
const ANAS_TENANT: &str = "00000000-0000-0000-0000-000000000001";
const ANAS_CONVERSATION: &str = "00000000-0000-0000-0000-000000000101";

struct Postgres {
    url: String,
    client: tokio_postgres::Client,
}

impl Postgres {
    /// A new database on the server that `TEST_POSTGRES_URL` names.
    async fn with(schema: &str) -> Self {
        let server = std::env::var("TEST_POSTGRES_URL")
            .expect("TEST_POSTGRES_URL names a PostgreSQL server, without a database");
        let connect = async |url: String| {
            let (client, link) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(link);
            Self { url, client }
        };
        let name = format!("test_{}", appliance::text::random_token());
        connect(format!("{server}/postgres")).await.run(&format!("CREATE DATABASE {name}")).await;
        let database = connect(format!("{server}/{name}")).await;
        database.run(schema).await;
        database
    }

    async fn run(&self, sql: &str) {
        self.client.batch_execute(sql).await.unwrap();
    }

    async fn import(&self, app: &App, flags: &[&str]) -> Value {
        app.json(&[&["import", "socialagent", "--from", &self.url], flags].concat()).await
    }
}

fn added(report: &Value) -> [u64; 5] {
    ["members", "cards", "insights", "activity", "messages"]
        .map(|kind| report[kind]["added"].as_u64().unwrap())
}

fn give_ana_a_transcript(world: &World) {
    let messages = json!([
        { "role": "user", "content": "I throw pots" },
        { "role": "assistant", "tool_calls": [{ "id": "k1", "name": "mcp_social_get_updates", "arguments": "{}" }] },
        { "role": "tool", "tool_call_id": "k1", "content": "TOOL-NOISE" },
        { "role": "assistant", "content": "Lovely pots!" },
    ]);
    world
        .harness
        .lock()
        .conversations
        .insert(ANAS_CONVERSATION.into(), (ANAS_TENANT.into(), messages.as_array().unwrap().clone()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn members_carry_on_with_public_cards_private_insights_and_their_pending_messages() {
    let source = Postgres::with(SCHEMA).await;
    let mut world = World::prepare(&[("DATABASE_URL", &format!("{}?sslmode=disable", source.url))]).await;
    let printed = world.app.run(&["import", "socialagent"]).await;
    assert!(printed.ok, "{}", printed.err);
    let words = printed.out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has!(
        words,
        "members 3 3",
        "cards 3 2",
        "messages 2 2 (1 of them pending)",
        "shortened to fit a card: 1",
        "--harness-url"
    );

    world.restart().await;
    world.settle().await;
    assert!(world.telegram.all_sent().is_empty(), "an import tells no one anything");
    // What was pending comes as soon as he writes.
    world.telegram.say(BEN, "hello").await;
    assert_eq!(
        world.telegram.take(BEN, "sent you a message").await.styled("blockquote"),
        ["Still *waiting*"]
    );
    world.telegram.take(BEN, "Heard: hello").await;
    assert_lacks!(world.model.last_chat().system(), "This member is new");
    world.settle().await;
    let inbox = world.tool(BEN, "get_my_messages", json!({})).await;
    assert_eq!(
        (&inbox["earlier"][1]["text"], &inbox["earlier"][0]["sent"]),
        (&json!("Still *waiting*"), &json!("2026-03-01 10:00 UTC"))
    );
    assert_has!(world.ask(BEN, "/find evora").await, "Potter in Évora", "clay, rock, climbing", "a kiln");
    assert_lacks!(world.tool(CAL, "get_user_profile", json!({ "name": "Ana" })).await, "PLUM-7");
    assert_lacks!(world.tool(CAL, "get_updates", json!({})).await, "PEAR-3");
    world.ask(ANA, "hello").await;
    assert_has!(world.model.last_chat().system(), "PLUM-7", "Potter in Évora");
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn a_dry_run_keeps_nothing_and_a_repeat_adds_only_what_is_new() {
    let (source, app) = (Postgres::with(SCHEMA).await, App::new());
    assert_eq!(added(&source.import(&app, &["--dry-run"]).await), [3, 2, 1, 1, 2]);
    assert_eq!(app.count("SELECT count(*) FROM identities"), 0);
    assert_eq!(added(&source.import(&app, &[]).await), [3, 2, 1, 1, 2]);
    assert_eq!(added(&source.import(&app, &[]).await), [0; 5]);

    let since = "INSERT INTO users VALUES (u(4), 4, u(104), 'Dee'); UPDATE messages SET delivered_at = now();
                 INSERT INTO messages (sender_id, recipient_id, content) VALUES (u(4), u(1), 'Late');
                 UPDATE user_profiles SET summary = 'Glassblower', updated_at = now() + '1s' WHERE user_id = u(1)";
    source.run(since).await;
    assert_eq!(added(&source.import(&app, &[]).await), [1, 1, 0, 0, 1]);
    assert_eq!(app.count("SELECT count(*) FROM inbox WHERE delivered_at IS NULL"), 1);
    assert_eq!(
        app.count("SELECT count(*) FROM search_index WHERE search_index MATCH 'glassblower NOT potter'"),
        1
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn it_never_overrules_what_a_member_did_here_and_refuses_to_run_beside_the_server() {
    let source = Postgres::with(SCHEMA).await;
    let mut world = World::start(&[]).await;
    let handle = world.join(ANA, "My own words").await;
    world.ask(CAL, "/hide").await;
    world.settle().await;
    assert_has!(
        world.app.error(&["import", "socialagent", "--from", &source.url]).await,
        "nothing was imported",
        "stop it first"
    );
    world.app.kill();
    assert_eq!(added(&source.import(&world.app, &[]).await), [1, 0, 1, 1, 2]);
    world.restart().await;
    assert_has!(world.ask(ANA, "/profile").await, "My own words", handle);
    assert_eq!(world.app.count("SELECT count(*) FROM cards"), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn any_failure_leaves_nothing_behind_and_names_its_cause() {
    let (source, app) = (Postgres::with(SCHEMA).await, App::new());
    let fail = async |flags: &[&str]| {
        let error = app.error(&[&["import", "socialagent", "--from", &source.url], flags].concat()).await;
        assert_eq!(
            app.count("SELECT (SELECT count(*) FROM identities) + (SELECT count(*) FROM imported)"),
            0
        );
        error
    };
    let (_socket, nowhere) = closed_port();
    assert_has!(fail(&["--harness-url", &nowhere]).await, "nothing was imported", "--no-transcripts");
    assert_has!(
        fail(&["--harness-url", &Harness::start(&nowhere).await.url]).await,
        "knows none of these conversations"
    );
    source.run("INSERT INTO messages (sender_id, recipient_id, content) VALUES (u(9), u(1), 'Orphan')").await;
    assert_has!(fail(&[]).await, "000000000009, who is not in the table users");
    source.run("ALTER TABLE messages DROP COLUMN delivered_at").await;
    assert_has!(fail(&[]).await, "read the table messages", "delivered_at");
    source.run("DROP TABLE user_insights").await;
    assert_has!(fail(&[]).await, "five tables", "user_insights");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn on_harnessd_a_member_keeps_their_conversation_and_a_key_starts_a_new_one() {
    let source = Postgres::with(SCHEMA).await;
    let mut world = World::prepare(&[]).await;
    give_ana_a_transcript(&world);
    let url = world.harness.url.clone();
    world.app.set(&[("HARNESS_URL", &url)]);
    assert_eq!(source.import(&world.app, &["--no-transcripts"]).await["exchanges"], Value::Null);
    world.restart().await;
    world.ask(ANA, "Remember me?").await;
    assert_has!(world.model.last_chat().body, "Lovely pots!");
    world.settle().await;

    world.app.kill();
    assert_eq!(source.import(&world.app, &[]).await["exchanges"], json!({ "read": 2, "added": 1 }));
    world.harness.lock().quirks.key = Some("key");
    world.app.set(&[("APPLIANCE_HARNESS__KEY", "key")]);
    world.restart().await;
    assert_eq!(world.ask(ANA, "And now?").await.text, "Heard: And now?");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn transcripts_come_over_for_the_built_in_engine_without_the_daemons_own_entries() {
    let source = Postgres::with(SCHEMA).await;
    let mut world = World::prepare(&[]).await;
    give_ana_a_transcript(&world);
    {
        let mut harness = world.harness.lock();
        let messages = &mut harness.conversations.get_mut(ANAS_CONVERSATION).unwrap().1;
        messages.insert(0, json!({ "role": "system", "name": "compact_summary", "content": "Once a baker" }));
        messages.insert(4, json!({ "role": "user", "content": "META-NOISE", "is_meta": true }));
        messages.splice(
            5..5,
            [json!({ "role": "assistant" }), json!({ "role": "user", "content": "NUDGE-NOISE" })],
        );
        messages.push(json!({ "role": "system", "name": "compact_summary", "content": "[context compacted: 1 tool interactions stripped]" }));
    }
    for added in [1, 0] {
        assert_eq!(
            source.import(&world.app, &["--harness-url", &world.harness.url]).await["exchanges"],
            json!({ "read": 1, "added": added })
        );
    }
    world.restart().await;
    world.ask(ANA, "Remember me?").await;
    let request = world.model.last_chat();
    assert_eq!(
        request.messages()[1..].iter().map(|message| &message["content"]).collect::<Vec<_>>(),
        ["I throw pots", "Lovely pots!", "Remember me?"]
    );
    assert_has!(request.system(), "Once a baker");
}

#[tokio::test]
#[ignore = "needs PostgreSQL with TLS; .ci/run starts one"]
async fn over_tls_the_certificate_is_checked() {
    let (source, mut app) = (Postgres::with(SCHEMA).await, App::new());
    let arguments = ["import", "socialagent", "--from", &format!("{}?sslmode=verify-full", source.url)];
    assert_has!(app.error(&arguments).await, "SSL_CERT_FILE");
    app.set(&[(
        "SSL_CERT_FILE",
        &std::env::var("TEST_POSTGRES_CERTIFICATE")
            .expect("TEST_POSTGRES_CERTIFICATE names the server's certificate"),
    )]);
    assert_eq!(app.json(&arguments).await["members"]["added"], 3);
}

#[tokio::test]
async fn a_bad_address_is_explained_without_its_password() {
    let app = App::new();
    let (_socket, nowhere) = closed_port();
    assert_has!(app.error(&["import", "socialagent"]).await, "--from", "DATABASE_URL");
    for (from, expected) in [
        ("mysql://me:CANARY@localhost/db".into(), "expected a database address"),
        (nowhere.replace("http://", "postgres://me:CANARY@"), "connect to PostgreSQL"),
    ] {
        let error = app.error(&["import", "socialagent", "--from", &from]).await;
        assert_has!(error, expected);
        assert_lacks!(error, "CANARY");
    }
    assert!(!app.data_dir().exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run starts one"]
async fn a_transcript_that_was_shortened_between_imports_keeps_its_order() {
    let (source, world) = (Postgres::with(SCHEMA).await, World::prepare(&[]).await);
    for said in [&["a", "b"][..], &["b", "c"], &["d"]] {
        let messages = said.iter().flat_map(|text| {
            [json!({ "role": "user", "content": text }), json!({ "role": "assistant", "content": "ok" })]
        });
        world
            .harness
            .lock()
            .conversations
            .insert(ANAS_CONVERSATION.into(), (ANAS_TENANT.into(), messages.collect()));
        assert_eq!(
            source.import(&world.app, &["--harness-url", &world.harness.url]).await["members_without_transcript"],
            2
        );
    }
    assert_eq!(world.app.count("SELECT group_concat(asked, '' ORDER BY seq) = 'abcd' FROM exchanges"), 1);
}
