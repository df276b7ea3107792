//! Speech to text, through an OpenAI-compatible `/audio/transcriptions`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::multipart::{Form, Part};
use serde_json::Value;

use super::Engine;
use crate::config::Settings;
use crate::health::State;
use crate::http;

const ANSWER_BYTES: usize = 1 << 20;

impl Engine {
    /// The words in a recording. Providers go by the ending of `file_name`, not by the bytes.
    pub async fn transcribe(
        &self,
        settings: &Settings,
        file_name: &'static str,
        audio: Vec<u8>,
    ) -> Result<String> {
        let (url, model) = settings.voice.active().context("voice.model is not set")?;
        let patience = Duration::from_secs(settings.model.silence_seconds.get().into());
        let form =
            Form::new().text("model", model.to_owned()).part("file", Part::bytes(audio).file_name(file_name));
        let mut request =
            self.client.post(url.join(&["audio", "transcriptions"])).multipart(form).timeout(patience);
        if let Some(key) = &settings.voice.key {
            request = request.bearer_auth(key.expose());
        }
        // No part of a body goes into an error: it may hold the words.
        let heard = async {
            let response = request.send().await.map_err(|error| anyhow!(http::describe(error)))?;
            ensure!(
                response.status().is_success(),
                "HTTP {}; check voice.model and voice.key",
                response.status().as_u16()
            );
            let answer: Value = serde_json::from_slice(&http::body(response, ANSWER_BYTES, patience).await?)
                .unwrap_or_default();
            Ok(answer["text"].as_str().context("the answer has no text")?.trim().to_owned())
        };
        let heard = heard.await.with_context(|| format!("transcribe at {url}"));
        self.health.set("voice", if heard.is_ok() { State::Ok } else { State::Down });
        heard
    }
}
