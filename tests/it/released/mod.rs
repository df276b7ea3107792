//! Stored data opens whole in every later release. `tests/fixtures/format-2` is what the first release wrote.

mod embeddings;
mod front_door;
mod queue;
mod rows;

use std::process::Command;

use appliance::clock::{self, DAY, Millis};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::screener::Screener;
use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2");

/// The members on Telegram, in the order of their ids there.
const NAMES: [&str; 36] = [
    "Ana", "Ben", "Cal", "Dee", "Eli", "Fay", "Gus", "Hal", "Ida", "Jon", "Kit", "Lou", "Max", "Ned", "Oda",
    "Pia", "Quin", "Rex", "Sam", "Tia", "Uma", "Vic", "Xia", "Yan", "Zoe", "Abe", "Bea", "Cyd", "Dov", "Eva",
    "Flo", "Gil", "Hux", "Ira", "Joy", "Kai",
];

fn user(name: &'static str) -> User {
    User { id: 7_000_000_001 + NAMES.iter().position(|known| *known == name).unwrap() as i64, name }
}

/// What people and agents held when the fixtures were made.
fn outside() -> Value {
    serde_json::from_slice(&std::fs::read(format!("{FIXTURES}/outside.json")).unwrap()).unwrap()
}

fn unzipped(name: &str) -> Vec<u8> {
    let output = Command::new("gzip").arg("-dc").arg(format!("{FIXTURES}/{name}.gz")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Puts the released database in `app`'s data folder.
fn install(app: &App) {
    app.write("data/appliance.db", unzipped("appliance.db"));
}

fn column(database: &Connection, query: &str) -> Vec<String> {
    database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Moves every time in a database of format 2, except the posts', which are signed.
fn shift_times(database: &Connection, by: Millis) {
    let updates = "SELECT format('UPDATE %s SET %s = %s + ? WHERE %s > 0', t.name, c.name, c.name, c.name)
                   FROM sqlite_schema t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND t.name != 'posts' AND c.name GLOB '*_at'";
    for update in column(database, updates) {
        database.execute(&update, [by]).unwrap();
    }
    let deadlines = "UPDATE collectives SET question = json_set(question, '$.deadlineAt', deadline_at)";
    database.execute(deadlines, []).unwrap();
}

/// Today's server on the released database, as if the release had stopped `down_for` ago, whatever today's date.
async fn start(engine: Engine, down_for: Millis) -> (World, Screener) {
    let age = clock::now() - outside()["taken_at"].as_i64().unwrap();
    let screener = Screener::start().await;
    let mut world = engine
        .prepare(&[
            ("SAFETY_SCREENER_URL", &format!("{}/screen", screener.url)),
            ("APPLIANCE_SAFETY__REPLIES", "true"),
            ("APPLIANCE_EMBEDDINGS__URL", &embeddings::start().await),
            ("APPLIANCE_EMBEDDINGS__MODEL", embeddings::MODEL),
            ("APPLIANCE_VOICE__MODEL", "whisper-1"),
            ("APPLIANCE_ROUNDS__SCHEDULE", "wednesday 10:00"),
            // Posts cannot be made younger. This keeps all but the one from 2001.
            ("APPLIANCE_COMMUNITY__RETENTION_DAYS", &((age.abs() + down_for) / DAY + 365).to_string()),
        ])
        .await;
    install(&world.app);
    shift_times(&world.app.database(), age - down_for);

    // This Telegram has not seen the old messages, but must have the queued voice note under its old id.
    assert_eq!(world.telegram.record("VOICE-NOTE", 3)["file_id"], "file_1001");
    world.telegram.intercept(|method, _| {
        (method == "editMessageReplyMarkup").then_some(Answer::Refuse(400, "message to edit not found"))
    });
    world.restart().await;
    world.settle().await;
    (world, screener)
}

/// All that a member has been sent.
fn heard(world: &World, name: &'static str) -> String {
    let sent = world.telegram.all_sent().into_iter().filter(|sent| sent.chat == user(name).id);
    sent.map(|sent| sent.text + "\n").collect()
}

/// Says something, and returns all that comes back.
async fn ask(world: &World, name: &'static str, text: &str) -> String {
    world.telegram.unread(user(name));
    world.telegram.say(user(name), text).await;
    world.settle().await;
    world.telegram.unread(user(name)).join("\n")
}

/// Calls a tool with one of an agent's old tokens.
async fn call_as(world: &World, agent: &str, token: &str, tool: &str, arguments: Value) -> Value {
    let url = format!("{}/agents/{agent}/mcp", world.app.url);
    mcp::call(&url, outside()["agents"][agent][token].as_str(), tool, arguments).await.unwrap()
}

async fn inbox_of(world: &World, agent: &str) -> Value {
    call_as(world, agent, "token", "read_inbox", json!({})).await
}

/// Gets a page with one of the old cookies.
async fn browse(world: &World, cookie: &str, path: &str) -> reqwest::Response {
    let request = client().get(format!("{}{path}", world.app.url));
    let response = request.header("cookie", outside()[cookie].as_str().unwrap()).send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.url().path()), (200, path));
    response
}

/// The web member's chat, as far as the line that has `part`.
async fn web_chat_until(world: &World, part: &str) -> String {
    let (mut events, mut read) = (browse(world, "member_cookie", "/chat/events").await, Vec::new());
    let reading = async {
        while !String::from_utf8_lossy(&read).contains(part) {
            read.extend(events.chunk().await.unwrap().unwrap());
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(40), reading).await.expect(part);
    String::from_utf8_lossy(&read).into()
}
