//! Reads an update into what it means to us. Telegram adds fields and kinds all the time, so
//! whatever is missing or strange costs that one update at most.

use serde::Deserialize;
use serde_json::{Value, json};

use super::bot::PLATFORM;
use crate::clock::{self, SECOND};
use crate::connector::groups::Addressed;
use crate::connector::inbound::{Inbound, Input, RepliedTo, Voice, Words, parse_command};
use crate::delivery::accounts::Account;
use crate::delivery::{ChannelId, Chat};
use crate::text;

/// The kinds of update that we ask for.
pub const KINDS: &[&str] = &["message", "callback_query", "my_chat_member"];

/// Clients cut a long paste near 4096 characters, so a text this long may have more coming.
const MAY_CONTINUE_CHARS: usize = 3800;
/// Messages that Telegram writes itself, which no one expects an answer to.
const NOTICES: &[&str] = &[
    "pinned_message",
    "message_auto_delete_timer_changed",
    "write_access_allowed",
    "connected_website",
    "chat_background_set",
    "forum_topic_created",
    "forum_topic_edited",
];

pub struct Update {
    pub id: i64,
    body: Value,
}

/// What reading an update depends on.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub id: &'a str,
    pub channel: &'a ChannelId,
    pub username: Option<&'a str>,
    pub hears_voice: bool,
}

pub enum Event {
    Private { inbound: Box<Inbound>, album: Option<String> },
    ChatChanged { chat: Chat, is_open: bool },
    AddressedInGroup(Box<Addressed>),
    LeftGroup { group: i64, account: Account },
}

impl Update {
    /// `None` unless it is JSON with an `update_id`.
    pub fn parse(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Head {
            update_id: i64,
        }
        if let Ok(body) = serde_json::from_slice::<Value>(json) {
            return Some(Self { id: body["update_id"].as_i64()?, body });
        }
        // Nested too deeply, say. It must still be confirmed, or it would come back for ever.
        let Head { update_id } = serde_json::from_slice(json).ok()?;
        tracing::warn!(update = update_id, "skipped an update whose content cannot be read");
        Some(Self { id: update_id, body: Value::Null })
    }

    /// `None` if there is nothing to do about it.
    pub fn event(&self, bot: Reader<'_>) -> Option<Event> {
        let event = if let Some(message) = self.body.get("message") {
            message_event(message, bot)
        } else if let Some(tap) = self.body.get("callback_query") {
            tap_event(tap, bot)
        } else {
            membership_event(&self.body["my_chat_member"])
        };
        if event.is_none() {
            tracing::debug!(update = self.id, "ignored an update");
        }
        event
    }
}

fn message_event(message: &Value, bot: Reader<'_>) -> Option<Event> {
    let chat = chat(message["chat"]["id"].as_i64()?, message);
    if message["chat"]["type"] != "private" {
        return group_event(message, Chat { is_group: true, ..chat }, bot);
    }
    if NOTICES.iter().any(|notice| message.get(notice).is_some()) {
        return None;
    }
    let sent_at = message["date"]
        .as_u64()
        .and_then(|date| u32::try_from(date).ok())
        .map_or_else(clock::now, |date| i64::from(date) * SECOND);
    let inbound = Box::new(Inbound {
        account: account(&message["from"])?,
        chat,
        channel: bot.channel.clone(),
        sent_at,
        input: input(message, bot),
    });
    Some(Event::Private { inbound, album: message["media_group_id"].as_str().map(Into::into) })
}

/// The answer goes to whoever tapped, wherever the button was.
fn tap_event(tap: &Value, bot: Reader<'_>) -> Option<Event> {
    let (user, message) = (tap["from"]["id"].as_i64()?, &tap["message"]);
    let is_in_their_chat = message["chat"]["id"] == user;
    let receipt = json!({ "query": tap["id"].as_str()?, "message": message["message_id"].as_i64().filter(|_| is_in_their_chat) });
    let input = Input::Tap { choice: text::clip(tap["data"].as_str().unwrap_or_default(), 64), receipt };
    let (chat, channel) =
        (chat(user, if is_in_their_chat { message } else { &Value::Null }), bot.channel.clone());
    Some(Event::Private {
        inbound: Box::new(Inbound {
            account: account(&tap["from"])?,
            chat,
            channel,
            sent_at: clock::now(),
            input,
        }),
        album: None,
    })
}

fn membership_event(change: &Value) -> Option<Event> {
    let address = change["chat"]["id"].as_i64().filter(|_| change["chat"]["type"] == "private")?.to_string();
    Some(Event::ChatChanged {
        chat: PLATFORM.chat(address),
        is_open: change["new_chat_member"]["status"].as_str()? != "kicked",
    })
}

fn chat(id: i64, message: &Value) -> Chat {
    // Reply chains carry a thread id too, and Telegram refuses it on a send.
    let topic = message["message_thread_id"].as_i64().filter(|_| message["is_topic_message"] == true);
    Chat { topic, ..PLATFORM.chat(id.to_string()) }
}

fn language(user: &Value) -> Option<String> {
    user["language_code"].as_str().map(|tag| text::one_line(tag, 16))
}

fn account(user: &Value) -> Option<Account> {
    let field = |name: &str| user[name].as_str().map(String::from);
    Some(Account {
        platform: PLATFORM,
        address: user["id"].as_i64().filter(|_| user["is_bot"] != true)?.to_string(),
        name: [field("first_name"), field("last_name")].into_iter().flatten().collect::<Vec<_>>().join(" "),
        username: field("username"),
        language: language(user),
    })
}

fn input(message: &Value, bot: Reader<'_>) -> Input {
    let text = words(message);
    let voice = message["voice"]["file_id"].as_str().filter(|_| bot.hears_voice);
    if text.trim().is_empty() && voice.is_none() {
        return Input::Unreadable;
    }
    let (is_forwarded, is_caption) =
        (message.get("forward_origin").is_some(), message.get("caption").is_some());
    if let Some(command) = Input::command(&text).filter(|_| !is_forwarded && !is_caption) {
        return command;
    }
    let may_continue = text.encode_utf16().nth(MAY_CONTINUE_CHARS).is_some();
    let words = Words {
        text,
        may_continue,
        is_forwarded,
        is_caption,
        transcript: None,
        reply_to: replied_to(message),
    };
    let Some(file) = voice else { return Input::Text(words) };
    let seconds = message["voice"]["duration"].as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX);
    Input::Voice(Voice { file: file.into(), seconds, words })
}

/// In a private chat, a message that is not the member's own is the bot's.
fn replied_to(message: &Value) -> Option<RepliedTo> {
    let (replied, part) = (&message["reply_to_message"], message["quote"]["text"].as_str().map(String::from));
    match replied["message_id"].as_i64() {
        Some(id) if replied["from"]["id"] != message["from"]["id"] => {
            Some(RepliedTo::Receipt(id.to_string(), part))
        }
        Some(_) => Some(RepliedTo::Own(part.unwrap_or_else(|| words(replied)))),
        // A quotation from another chat.
        None => part.map(RepliedTo::Own),
    }
}

fn words(message: &Value) -> String {
    for (field, entities) in [("text", "entities"), ("caption", "caption_entities")] {
        if let Some(text) = message[field].as_str() {
            return with_links(text, &message[entities]);
        }
    }
    let mut text = String::new();
    flatten(&message["rich_message"], &mut text);
    text.trim().into()
}

/// `text` with the address of each link written out after its label.
fn with_links(text: &str, entities: &Value) -> String {
    let link = |entity: &Value| {
        let end = entity["offset"].as_u64()?.checked_add(entity["length"].as_u64()?)?;
        Some((end, format!(" ({})", entity["url"].as_str()?)))
    };
    let mut links = entities.as_array().into_iter().flatten().filter_map(link).peekable();
    let (mut written, mut units) = (String::with_capacity(text.len()), 0);
    for c in text.chars() {
        written.push(c);
        units += c.len_utf16() as u64;
        while let Some((_, url)) = links.next_if(|(end, _)| *end <= units) {
            written.push_str(&url);
        }
    }
    written
}

/// The text of a rich message: inline parts run on, and blocks get a line each.
fn flatten(node: &Value, text: &mut String) {
    match node {
        Value::String(part) => text.push_str(part),
        Value::Array(parts) => parts.iter().for_each(|part| flatten(part, text)),
        Value::Object(_) => {
            ["summary", "text", "alternative_text", "expression", "caption"]
                .iter()
                .for_each(|field| flatten(&node[field], text));
            for block in ["blocks", "items"].iter().filter_map(|field| node[field].as_array()).flatten() {
                end_line(text);
                flatten(block, text);
            }
            for row in node["cells"].as_array().into_iter().flatten() {
                end_line(text);
                for (column, cell) in row.as_array().into_iter().flatten().enumerate() {
                    text.push_str(if column > 0 { " | " } else { "" });
                    flatten(cell, text);
                }
            }
        }
        _ => {}
    }
}

fn end_line(text: &mut String) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
}

/// `None` for what the bot merely sees in a group.
fn group_event(message: &Value, chat: Chat, bot: Reader<'_>) -> Option<Event> {
    if let Some(account) = account(&message["left_chat_member"]) {
        return Some(Event::LeftGroup { group: message["chat"]["id"].as_i64()?, account });
    }
    let is_us = |name: &str| bot.username.is_some_and(|ours| ours.eq_ignore_ascii_case(name));
    let words = words(message);
    let (command, text) = match parse_command(&words) {
        Some((name, target, arguments))
            if target.map_or_else(|| name == "id" || crate::connector::is_command(name), is_us) =>
        {
            (Some(name.to_lowercase()), arguments.to_owned())
        }
        Some(_) => return None,
        None => {
            let mut parts = words.split('@');
            let (mut text, mut is_mentioned) = (parts.next()?.to_owned(), false);
            for part in parts {
                let (name, rest) = part.split_at(
                    part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()),
                );
                is_mentioned |= is_us(name);
                text.extend(if is_us(name) { ["", rest] } else { ["@", part] });
            }
            let replied = &message["reply_to_message"];
            let answers_us = replied["from"]["id"].as_i64() == bot.id.parse().ok()
                && replied.get("forum_topic_created").is_none();
            (is_mentioned || (answers_us && !words.is_empty()))
                .then(|| (None, text.trim_matches([' ', ',', ':']).to_owned()))?
        }
    };
    // With a `sender_chat`, `from` is a stand-in that many share.
    let account = account(&message["from"]).filter(|_| message.get("sender_chat").is_none());
    Some(Event::AddressedInGroup(Box::new(Addressed {
        account,
        chat,
        language: language(&message["from"]),
        receipt: message["message_id"].as_i64()?.to_string(),
        command,
        text,
    })))
}
