//! The optional screener. It judges text; the connector decides what follows from a verdict.

pub mod events;
pub mod protocol;
mod verdict;

use std::time::Duration;

use crate::config::{OnOutage, Settings, WebUrl};
use crate::health::{Health, State};
use crate::http;
use protocol::Protocol;
pub use verdict::{Categories, Verdict};

const PART: &str = "screener";
const ANSWER_BYTES: usize = 256 << 10;
/// A guard model with a small context would silently judge only part of a longer text.
const PORTION_BYTES: usize = 8000;
/// Portions overlap, so that no sentence is judged only in halves.
const OVERLAP_BYTES: usize = 500;

/// Anything that is not a clear verdict.
#[derive(Debug, thiserror::Error)]
#[error("the screener gave no verdict: {0}")]
pub struct Outage(String);

pub struct Screener {
    client: reqwest::Client,
    health: Health,
}

impl Screener {
    pub fn new(client: reqwest::Client, health: Health) -> Self {
        Self { client, health }
    }

    /// Judges `text`, as a reply if there is a message that it answers. Without a screener, all is allowed.
    pub async fn judge(
        &self,
        settings: &Settings,
        text: &str,
        answering: Option<&str>,
    ) -> Result<Verdict, Outage> {
        let Some(url) = &settings.safety.url else { return Ok(Verdict::Allowed) };
        let answering = answering.map(|asked| &asked[..asked.floor_char_boundary(PORTION_BYTES / 4)]);
        let mut start = 0;
        loop {
            let end = text.floor_char_boundary(start + PORTION_BYTES);
            let judged = self.ask(settings, url, &text[start..end], answering).await;
            let is_news = self.health.set(PART, if judged.is_ok() { State::Ok } else { State::Down });
            match judged {
                Ok(Verdict::Allowed) if end < text.len() => {
                    start = text.floor_char_boundary(end - OVERLAP_BYTES)
                }
                Err(outage) if settings.safety.on_outage == OnOutage::Allow => {
                    if is_news {
                        tracing::error!(
                            "{outage}; letting text through unscreened, as safety.on_outage says"
                        );
                    }
                    return Ok(Verdict::Allowed);
                }
                judged => return judged,
            }
        }
    }

    async fn ask(
        &self,
        settings: &Settings,
        url: &WebUrl,
        text: &str,
        answering: Option<&str>,
    ) -> Result<Verdict, Outage> {
        let (safety, protocol) = (&settings.safety, Protocol::of(url));
        let time = Duration::from_secs(safety.timeout_seconds.get().into());
        let mut request = self.client.post(url.url().clone()).timeout(time).json(&protocol.request(
            safety.model.as_deref(),
            text,
            answering,
        ));
        // The model's key is offered only to the server that it was given for.
        let is_same_server =
            settings.model.url.as_ref().is_some_and(|model| model.url().origin() == url.url().origin());
        if let Some(key) = safety.key.as_ref().or(settings.model.key.as_ref().filter(|_| is_same_server)) {
            request = request.bearer_auth(key.expose());
        }

        let response =
            request.send().await.map_err(|error| Outage(format!("{url}: {}", http::describe(error))))?;
        // No part of a body goes into an error: it may quote the text.
        match response.status().as_u16() {
            200 => {}
            status @ (401 | 403) => return Err(Outage(format!("HTTP {status}; check safety.key"))),
            status @ (400 | 404) => {
                return Err(Outage(format!("HTTP {status}; check safety.url and safety.model")));
            }
            status => return Err(Outage(format!("HTTP {status}"))),
        }
        let body =
            http::body(response, ANSWER_BYTES, time).await.map_err(|error| Outage(error.to_string()))?;
        let verdict = serde_json::from_slice(&body).ok().and_then(|answer| protocol.verdict(&answer));
        let is_allowed = |category: &String| {
            safety
                .allow
                .iter()
                .flat_map(|list| list.split([',', '\n']))
                .any(|allowed| allowed.trim().eq_ignore_ascii_case(category))
        };
        Ok(match verdict.ok_or_else(|| Outage(format!("its answer is not {}", protocol.expected())))? {
            Verdict::Blocked(Categories(found)) if !found.is_empty() && found.iter().all(is_allowed) => {
                Verdict::Allowed
            }
            verdict => verdict,
        })
    }
}

impl Categories {
    pub fn mean_self_harm(&self) -> bool {
        self.0.iter().map(|category| category.to_lowercase()).any(|category| {
            category == "s11"
                || category.contains("suicid")
                || (category.contains("self") && category.contains("harm"))
        })
    }
}
