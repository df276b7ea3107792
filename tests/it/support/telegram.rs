//! A Bot API that refuses what the real one refuses.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{BOT_TOKEN, GROUP, SECRET, client, serve, until};

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub id: i64,
    pub name: &'static str,
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub id: i64,
    pub chat: i64,
    pub text: String,
    pub params: Value,
    pub is_read: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub params: Value,
    pub at: Instant,
}

/// What to do instead of answering a call normally.
pub enum Answer {
    Refuse(u16, &'static str),
    RefuseWith(u16, &'static str, Value),
    Html(u16),
    Hang,
    /// Carry the call out, then drop the connection unanswered.
    Vanish,
}

type Interceptor = Box<dyn FnMut(&str, &Value) -> Option<Answer> + Send>;

#[derive(Default)]
struct Inner {
    calls: Vec<Call>,
    sent: Vec<Sent>,
    refused: Vec<String>,
    queue: Vec<Value>,
    webhook: Option<String>,
    has_courier: bool,
    interceptor: Option<Interceptor>,
    last_id: i64,
    /// What else Telegram says of a user, such as their username.
    details: HashMap<i64, Value>,
    in_group: HashSet<i64>,
    /// Those who have written to this bot.
    started: HashSet<i64>,
    files: HashMap<String, Vec<u8>>,
}

#[derive(Clone)]
pub struct Telegram {
    pub url: String,
    pub token: &'static str,
    inner: Arc<Mutex<Inner>>,
    client: reqwest::Client,
}

impl Telegram {
    pub async fn start() -> Self {
        Self::start_as(BOT_TOKEN).await
    }

    /// Another bot's, which can write only to those who have written to it. Its message ids start again.
    pub async fn start_as(token: &'static str) -> Self {
        let mut telegram = Self { url: String::new(), token, inner: Arc::default(), client: client() };
        telegram.url = serve(
            Router::new()
                .route("/{bot}/{method}", axum::routing::post(handle))
                .route("/file/{bot}/voice/{name}", axum::routing::get(download))
                .layer(axum::extract::DefaultBodyLimit::max(50 << 20))
                .with_state(telegram.clone()),
        )
        .await;
        telegram
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    fn next_id(&self) -> i64 {
        let mut inner = self.lock();
        inner.last_id += 1;
        inner.last_id + 1000
    }

    pub fn set_webhook(&self, url: Option<String>) {
        self.lock().webhook = url;
    }

    pub fn intercept(&self, interceptor: impl FnMut(&str, &Value) -> Option<Answer> + Send + 'static) {
        self.lock().interceptor = Some(Box::new(interceptor));
    }

    pub fn behave(&self) {
        self.lock().interceptor = None;
    }

    pub fn describe(&self, user: User, details: Value) {
        self.lock().details.insert(user.id, details);
    }

    fn sender(&self, user: User) -> Value {
        self.lock().started.insert(user.id);
        let mut sender = user.json();
        let details = self.lock().details.get(&user.id).and_then(Value::as_object).cloned();
        sender.as_object_mut().unwrap().extend(details.unwrap_or_default());
        sender
    }

    pub fn set_in_group(&self, user: User, is_in: bool) {
        let group = &mut self.lock().in_group;
        _ = if is_in { group.insert(user.id) } else { group.remove(&user.id) };
    }

    /// A message in `group`, with these fields. Returns its id.
    pub async fn post_in(&self, group: User, user: User, fields: Value) -> Value {
        let mut update = self.message(user, fields);
        update["message"]["chat"] = json!({ "id": group.id, "type": "supergroup", "title": group.name });
        self.deliver(&update).await;
        update["message"]["message_id"].clone()
    }

    /// The `voice` of a message whose recording the fake model will hear as `words`.
    pub fn record(&self, words: &str, seconds: u32) -> Value {
        let id = format!("file_{}", self.next_id());
        self.lock().files.insert(id.clone(), format!("OggS{words}").into());
        json!({ "file_id": id, "file_unique_id": id, "duration": seconds, "mime_type": "audio/ogg" })
    }

    pub fn update(&self, kind: &str, content: Value) -> Value {
        json!({ "update_id": self.next_id(), kind: content })
    }

    /// A private message with these fields.
    pub fn message(&self, user: User, fields: Value) -> Value {
        let date = appliance::clock::now() / 1000;
        let mut message = json!({ "message_id": self.next_id(), "date": date, "from": self.sender(user), "chat": user.chat() });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.update("message", message)
    }

    pub async fn say(&self, user: User, text: &str) {
        self.deliver(&self.message(user, json!({ "text": text }))).await;
    }

    pub fn tap_update(&self, user: User, message: &Sent, label: &str) -> Value {
        let data = &buttons(&message.params).find(|button| button["text"] == label).expect("that button")["callback_data"];
        let on =
            json!({ "message_id": message.id, "date": 0, "chat": { "id": message.chat, "type": "private" } });
        self.update(
            "callback_query",
            json!({ "id": self.next_id().to_string(), "from": self.sender(user), "data": data, "message": on }),
        )
    }

    pub async fn tap(&self, user: User, message: &Sent, label: &str) {
        self.deliver(&self.tap_update(user, message, label)).await;
    }

    /// By webhook if one is set, else by the next poll.
    pub async fn deliver(&self, update: &Value) {
        if self.lock().webhook.is_none() || self.lock().has_courier {
            return self.lock().queue.push(update.clone());
        }
        assert_eq!(self.post(SECRET, update.to_string()).await, 200);
    }

    /// From now on, updates wait in line for the webhook, and each is posted until it gets a 200.
    pub fn keep_posting(&self) {
        self.lock().has_courier = true;
        let telegram = self.clone();
        tokio::spawn(async move {
            loop {
                let next = telegram.lock().queue.first().map(Value::to_string);
                if let Some(update) = next
                    && telegram.post(SECRET, update).await == 200
                {
                    telegram.lock().queue.remove(0);
                } else {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            }
        });
    }

    pub async fn post(&self, secret: &str, body: impl Into<reqwest::Body>) -> u16 {
        let url = self.lock().webhook.clone().unwrap();
        let request = self.client.post(url).header("X-Telegram-Bot-Api-Secret-Token", secret).body(body);
        request.send().await.map_or(0, |response| response.status().as_u16())
    }

    /// The oldest unread message to `user`.
    pub async fn next(&self, user: User) -> Sent {
        self.take(user, "").await
    }

    /// The oldest unread message to `user` that has `part`.
    pub async fn take(&self, user: User, part: &str) -> Sent {
        until(&format!("{part:?} to be sent to {}", user.name), || {
            let mut inner = self.lock();
            let found = inner
                .sent
                .iter_mut()
                .find(|sent| sent.chat == user.id && !sent.is_read && sent.text.contains(part))?;
            found.is_read = true;
            Some(found.clone())
        })
        .await
    }

    /// The texts to `user` that no test has read yet. They count as read afterwards.
    pub fn unread(&self, user: User) -> Vec<String> {
        let mut inner = self.lock();
        let to_user = inner.sent.iter_mut().filter(|sent| sent.chat == user.id);
        to_user
            .filter_map(|sent| (!std::mem::replace(&mut sent.is_read, true)).then(|| sent.text.clone()))
            .collect()
    }

    pub fn all_sent(&self) -> Vec<Sent> {
        self.lock().sent.clone()
    }

    /// Calls to `method`, or all calls if it is empty.
    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.lock().calls.iter().filter(|call| method.is_empty() || call.method == method).cloned().collect()
    }

    /// Waits for the `nth` call to `method`, counting from 1.
    pub async fn called(&self, method: &str, nth: usize) -> Call {
        until(&format!("call {nth} of {method}"), || self.calls(method).get(nth - 1).cloned()).await
    }

    pub fn unconfirmed(&self) -> usize {
        self.lock().queue.len()
    }

    pub fn refused(&self) -> Vec<String> {
        self.lock().refused.clone()
    }

    async fn poll(&self, params: &Value) -> Response {
        if self.lock().webhook.is_some() {
            return refusal(
                409,
                "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook",
                json!({}),
            );
        }
        let offset = params["offset"].as_i64().unwrap_or(0);
        {
            // Like the real one, it ignores an offset that is far past the end of its queue.
            let queue = &mut self.lock().queue;
            if queue.last().is_some_and(|last| offset <= last["update_id"].as_i64().unwrap() + 10) {
                queue.retain(|update| update["update_id"].as_i64().unwrap() >= offset);
            }
        }
        let deadline = Instant::now() + Duration::from_secs(params["timeout"].as_u64().unwrap_or(0));
        while self.lock().queue.is_empty() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Json(json!({ "ok": true, "result": self.lock().queue.iter().take(100).collect::<Vec<_>>() }))
            .into_response()
    }

    fn carry_out(&self, method: &str, params: Value) -> Result<Value, String> {
        let chat = || params["chat_id"].as_i64().ok_or("chat_id is empty");
        match method {
            "getMe" => {
                return Ok(
                    json!({ "id": self.token[..4].parse::<i64>().unwrap(), "is_bot": true, "first_name": "Connector", "username": if self.token == BOT_TOKEN { "Connector_Bot" } else { "Other_Bot" } }),
                );
            }
            "sendMessage" => {
                check_message(&params)?;
                let (id, text) = (self.next_id(), params["text"].as_str().unwrap().into());
                let sent = Sent { id, chat: chat()?, text, params, is_read: false };
                self.lock().sent.push(sent);
                return Ok(json!({ "message_id": id }));
            }
            "sendDocument" => {
                let (id, text) = (self.next_id(), params["caption"].as_str().unwrap_or_default().to_owned());
                require(params["document"]["name"].is_string(), "there is no document in the request")?;
                require(text.chars().count() <= 1024, "message caption is too long")?;
                let chat =
                    params["chat_id"].as_str().and_then(|id| id.parse().ok()).ok_or("chat_id is empty")?;
                self.lock().sent.push(Sent { id, chat, text, params, is_read: false });
                return Ok(json!({ "message_id": id }));
            }
            "getFile" => {
                let id = params["file_id"]
                    .as_str()
                    .filter(|id| self.lock().files.contains_key(*id))
                    .ok_or("invalid file_id")?;
                return Ok(json!({ "file_id": id, "file_path": format!("voice/{id}.oga") }));
            }
            "getChatMember" => {
                require(chat()? == GROUP.id, "chat not found")?;
                let is_in = self
                    .lock()
                    .in_group
                    .contains(&params["user_id"].as_i64().ok_or("invalid user_id specified")?);
                return Ok(
                    json!({ "status": if is_in { "member" } else { "left" }, "user": { "id": params["user_id"] } }),
                );
            }
            "sendMessageDraft" => {
                check_message(&params)?;
                require(
                    chat()? > 0 && params["draft_id"].as_i64().is_some_and(|id| id != 0),
                    "TEXTDRAFT_PEER_INVALID",
                )?;
            }
            "sendChatAction" => {
                require(chat().is_ok() && params["action"] == "typing", "wrong parameter action")?
            }
            "editMessageReplyMarkup" => {
                let chat = chat()?;
                require(
                    self.lock().sent.iter().any(|sent| sent.chat == chat && params["message_id"] == sent.id),
                    "message to edit not found",
                )?;
            }
            "answerCallbackQuery" => {
                require(
                    params["callback_query_id"].is_string()
                        && params["text"].as_str().unwrap_or("").chars().count() <= 200,
                    "QUERY_ID_INVALID",
                )?;
            }
            "setMyCommands" => {
                require(
                    matches!(params["language_code"].as_str().unwrap_or("").len(), 0 | 2),
                    "invalid language code specified",
                )?;
                for command in params["commands"].as_array().ok_or("commands must be an array")? {
                    let (name, about) = (
                        command["command"].as_str().unwrap_or(""),
                        command["description"].as_str().unwrap_or(""),
                    );
                    require(
                        (1..=32).contains(&name.len())
                            && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'),
                        "BOT_COMMAND_INVALID",
                    )?;
                    require((1..=256).contains(&about.chars().count()), "BOT_COMMAND_DESCRIPTION_INVALID")?;
                }
            }
            "setWebhook" => require(
                params["url"].as_str().is_some_and(|url| url.starts_with("https://")),
                "bad webhook: an HTTPS URL must be provided",
            )?,
            "getWebhookInfo" => {
                let inner = self.lock();
                let url = inner.webhook.as_deref().unwrap_or_default();
                return Ok(json!({ "url": url, "pending_update_count": inner.queue.len() }));
            }
            "deleteWebhook" => self.set_webhook(None),
            _ => return Err("method not found".into()),
        }
        Ok(json!(true))
    }
}

async fn handle(
    State(telegram): State<Telegram>,
    Path((bot, method)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let params = super::form(&headers, &body).unwrap_or_else(|| serde_json::from_slice(&body).unwrap());
    if bot != format!("bot{}", telegram.token) {
        return refusal(401, "Unauthorized", json!({}));
    }
    telegram.lock().calls.push(Call { method: method.clone(), params: params.clone(), at: Instant::now() });
    if telegram.token != BOT_TOKEN
        && params["chat_id"].as_i64().is_some_and(|chat| !telegram.lock().started.contains(&chat))
    {
        return refusal(403, "Forbidden: bot can't initiate conversation with a user", json!({}));
    }
    let answer = telegram.lock().interceptor.as_mut().and_then(|interceptor| interceptor(&method, &params));
    match answer {
        Some(Answer::Refuse(code, description)) => refusal(code, description, json!({})),
        Some(Answer::RefuseWith(code, description, parameters)) => refusal(code, description, parameters),
        Some(Answer::Html(code)) => {
            (StatusCode::from_u16(code).unwrap(), axum::response::Html("<h1>Gateway</h1>")).into_response()
        }
        Some(Answer::Hang) => std::future::pending().await,
        Some(Answer::Vanish) => {
            telegram.carry_out(&method, params).unwrap();
            Body::from_stream(futures_util::stream::iter([Err::<String, _>("gone")])).into_response()
        }
        None if method == "getUpdates" => telegram.poll(&params).await,
        None => match telegram.carry_out(&method, params) {
            Ok(result) => Json(json!({ "ok": true, "result": result })).into_response(),
            Err(description) => {
                telegram.lock().refused.push(format!("{method}: {description}"));
                refusal(400, &format!("Bad Request: {description}"), json!({}))
            }
        },
    }
}

async fn download(State(telegram): State<Telegram>, Path((bot, name)): Path<(String, String)>) -> Response {
    let file = telegram
        .lock()
        .files
        .get(name.trim_end_matches(".oga"))
        .cloned()
        .filter(|_| bot == format!("bot{BOT_TOKEN}"));
    file.map_or_else(|| refusal(404, "Not Found", json!({})), IntoResponse::into_response)
}

fn refusal(code: u16, description: &str, parameters: Value) -> Response {
    let body =
        json!({ "ok": false, "error_code": code, "description": description, "parameters": parameters });
    (StatusCode::from_u16(code).unwrap(), Json(body)).into_response()
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn buttons(params: &Value) -> impl Iterator<Item = &Value> {
    params["reply_markup"]["inline_keyboard"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_array)
        .flatten()
}

/// Telegram's rules for a message's text, entities and buttons.
pub fn check_message(params: &Value) -> Result<(), String> {
    let text = params["text"].as_str().unwrap_or_default();
    let units: Vec<u16> = text.encode_utf16().collect();
    require(!text.trim().is_empty(), "message text is empty")?;
    require(units.len() <= 4096, "message is too long")?;
    require(params.get("parse_mode").is_none(), "this fake reads entities only")?;
    for button in buttons(params) {
        require(
            button["callback_data"].as_str().is_some_and(|data| (1..=64).contains(&data.len())),
            "BUTTON_DATA_INVALID",
        )?;
    }

    let entities = params["entities"].as_array().map_or(&[][..], Vec::as_slice);
    require(entities.len() <= 100, "too many entities")?;
    for (index, entity) in entities.iter().enumerate() {
        let (at, kind) = (range(entity), entity["type"].as_str().unwrap());
        require(
            units.get(at.clone()).is_some_and(|part| !part.is_empty() && String::from_utf16(part).is_ok()),
            "entity out of bounds",
        )?;
        require(
            kind != "text_link" || entity["url"].as_str().is_some_and(|url| url::Url::parse(url).is_ok()),
            "wrong HTTP URL",
        )?;
        for earlier in entities[..index].iter().filter(|earlier| range(earlier).end > at.start) {
            require(range(earlier).start <= at.start && range(earlier).end >= at.end, "entities overlap")?;
            let outer = earlier["type"].as_str().unwrap();
            let is_code = |kind| matches!(kind, "code" | "pre");
            require(
                outer != kind && !is_code(outer) && (!is_code(kind) || outer == "blockquote"),
                "entities cannot nest like that",
            )?;
        }
    }
    Ok(())
}

fn range(entity: &Value) -> std::ops::Range<usize> {
    let field = |name: &str| entity[name].as_u64().unwrap() as usize;
    field("offset")..field("offset") + field("length")
}

/// The parts of a message that have one kind of formatting.
pub fn styled(params: &Value, kind: &str) -> Vec<String> {
    let units: Vec<u16> = params["text"].as_str().unwrap().encode_utf16().collect();
    let entities =
        params["entities"].as_array().into_iter().flatten().filter(|entity| entity["type"] == kind);
    entities.map(|entity| String::from_utf16(&units[range(entity)]).unwrap()).collect()
}

impl Sent {
    pub fn styled(&self, kind: &str) -> Vec<String> {
        styled(&self.params, kind)
    }

    pub fn document(&self) -> Value {
        serde_json::from_str(self.params["document"]["content"].as_str().unwrap()).unwrap()
    }

    pub fn buttons(&self) -> Vec<&str> {
        buttons(&self.params).map(|button| button["text"].as_str().unwrap()).collect()
    }
}

impl std::fmt::Display for Sent {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.text)
    }
}

impl User {
    pub fn json(self) -> Value {
        json!({ "id": self.id, "is_bot": false, "first_name": self.name })
    }

    pub fn chat(self) -> Value {
        json!({ "id": self.id, "type": "private", "first_name": self.name })
    }
}
