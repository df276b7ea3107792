//! The bot as a channel: the calls that delivery makes, and what each refusal means.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::api::{Error, Purpose};
use super::bot::{self, Bot, SENDING};
use super::entities;
use crate::delivery::format::Piece;
use crate::delivery::{
    Audio, Button, Capabilities, Channel, ChannelId, Chat, File, Outgoing, Rate, SendError,
};
use crate::health::State;
use crate::text;

const CAPTION_CHARS: usize = 1024;
/// A little under what Telegram allows.
const RATE: Rate = Rate { private_chat: (60, 3), group: (18, 2), overall: (25 * 60, 5) };

#[async_trait]
impl Channel for Bot {
    fn id(&self) -> ChannelId {
        bot::channel_id(&self.api)
    }

    fn capabilities(&self) -> Capabilities {
        let settings = &self.config.get().telegram;
        Capabilities {
            notifies: true,
            buttons: true,
            typing: true,
            drafts: settings.drafts,
            files: true,
            checks_group: true,
            max_length: entities::MAX_LENGTH,
            rate: settings.pace.then_some(RATE),
        }
    }

    async fn send(&self, to: &Chat, message: Outgoing<'_>) -> Result<Option<String>, SendError> {
        #[derive(Deserialize)]
        struct Sent {
            message_id: i64,
        }
        let sent = match message.file {
            Some(file) => self.send_file(to, message.piece, file).await,
            None => self.api.call("sendMessage", &message_params(to, &message), Purpose::Other).await,
        };
        let sent = sent.map_err(SendError::from);
        let is_down =
            matches!(sent, Err(SendError::Down(_) | SendError::NoAnswer(_) | SendError::ServerError(_)));
        self.health.set(SENDING, if is_down { State::Down } else { State::Ok });
        Ok(serde_json::from_str::<Sent>(sent?.get()).ok().map(|sent| sent.message_id.to_string()))
    }

    async fn probe(&self) -> Result<(), SendError> {
        self.ask("getMe", &json!({}), Purpose::Other).await
    }

    async fn answer_tap(&self, _: &Chat, receipt: &Value, notice: Option<&str>) -> Result<(), SendError> {
        let answer = json!({ "callback_query_id": receipt["query"], "text": notice.unwrap_or_default() });
        self.ask("answerCallbackQuery", &answer, Purpose::Other).await
    }

    async fn remove_buttons(&self, chat: &Chat, receipt: &Value) -> Result<(), SendError> {
        let Some(message) = receipt["message"].as_i64() else { return Ok(()) };
        let edit = json!({ "chat_id": chat_id(chat), "message_id": message, "reply_markup": { "inline_keyboard": [] } });
        self.ask("editMessageReplyMarkup", &edit, Purpose::Other).await
    }

    async fn show_progress(&self, chat: &Chat, turn: i64, draft: Option<&Piece>) -> Result<(), SendError> {
        let mut params = chat_params(chat);
        let Some(draft) = draft else {
            params["action"] = "typing".into();
            return self.ask("sendChatAction", &params, Purpose::Preview).await;
        };
        entities::write(draft, &mut params);
        params["draft_id"] = (turn % i64::from(i32::MAX) + 1).into();
        self.ask("sendMessageDraft", &params, Purpose::Preview).await
    }

    async fn is_in_group(&self, address: &str) -> Result<bool> {
        let params =
            json!({ "chat_id": self.config.get().community.group, "user_id": address.parse::<i64>().ok() });
        let found: Value = match self.api.call("getChatMember", &params, Purpose::Other).await {
            Err(error) if error.says(&["user not found", "member not found", "participant_id_invalid"]) => {
                return Ok(false);
            }
            found => serde_json::from_str(found?.get()).unwrap_or_default(),
        };
        match found["status"].as_str() {
            Some("restricted") => Ok(found["is_member"] == true),
            Some(status) => Ok(!matches!(status, "left" | "kicked")),
            None => bail!("getChatMember gave no status"),
        }
    }

    async fn fetch_voice(&self, file: &str, max_bytes: usize) -> Result<Audio> {
        let file: Value = serde_json::from_str(
            self.api.call("getFile", &json!({ "file_id": file }), Purpose::Other).await?.get(),
        )?;
        let path = file["file_path"].as_str().context("Telegram gave no path for it")?;
        // Telegram's own `.oga` is an ending that some providers refuse.
        let name = ["voice.mp3", "voice.m4a"]
            .into_iter()
            .find(|name| path.ends_with(&name[5..]))
            .unwrap_or("voice.ogg");
        Ok(Audio { name, bytes: self.api.download(path, max_bytes).await? })
    }
}

impl Bot {
    async fn ask(&self, method: &str, params: &Value, purpose: Purpose) -> Result<(), SendError> {
        Ok(self.api.call(method, params, purpose).await.map(drop)?)
    }

    async fn send_file(&self, to: &Chat, caption: &Piece, file: File) -> Result<Box<RawValue>, Error> {
        let mut form = Form::new()
            .text("chat_id", to.address.clone())
            .text("caption", text::clip(&caption.text, CAPTION_CHARS));
        if let Some(topic) = to.topic {
            form = form.text("message_thread_id", topic.to_string());
        }
        self.api
            .upload("sendDocument", form.part("document", Part::bytes(file.bytes).file_name(file.name)))
            .await
    }
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        let reason = error.to_string();
        match &error {
            Error::Wait(wait) => Self::Wait(*wait),
            Error::Unknown(_) => Self::NoAnswer(reason),
            Error::Failed(_) => Self::ServerError(reason),
            Error::Unreachable(_) | Error::Refused { code: 401 | 404, .. } => {
                Self::Down(reason + error.hint())
            }
            Error::Refused { moved_to: Some(chat), .. } => Self::Moved { address: chat.to_string() },
            Error::Refused { code: 403, .. } => Self::ChatClosed(reason),
            _ if error.says(&["chat not found"]) => Self::ChatClosed(reason),
            _ if error.says(&["thread not found", "topic_closed", "topic_deleted"]) => Self::TopicGone,
            Error::Refused { code: 400, .. } => Self::Malformed(reason),
            Error::Refused { .. } => Self::Refused(reason),
        }
    }
}

fn message_params(to: &Chat, Outgoing { piece, buttons, answers, .. }: &Outgoing<'_>) -> Value {
    let mut params = chat_params(to);
    entities::write(piece, &mut params);
    // Making a preview would visit a link that the model wrote, with no one's click.
    params["link_preview_options"] = json!({ "is_disabled": true });
    if let Some(id) = answers.and_then(|receipt| receipt.parse::<i64>().ok()) {
        params["reply_parameters"] = json!({ "message_id": id, "allow_sending_without_reply": true });
    }
    // A phone cuts off labels that share a row with too much.
    if let Some(widest) = buttons.iter().map(|button| button.label.chars().count()).max() {
        let key = |Button { label, token }: &Button| json!({ "text": label, "callback_data": token });
        let rows =
            buttons.chunks((32 / widest.max(1)).clamp(1, 4)).map(|row| Vec::from_iter(row.iter().map(key)));
        params["reply_markup"] = json!({ "inline_keyboard": Vec::from_iter(rows) });
    }
    params
}

/// The parameters that name a chat and its topic.
fn chat_params(chat: &Chat) -> Value {
    let mut params = json!({ "chat_id": chat_id(chat) });
    if let Some(topic) = chat.topic {
        params["message_thread_id"] = topic.into();
    }
    params
}

fn chat_id(chat: &Chat) -> Option<i64> {
    chat.address.parse().ok()
}
