//! Follows a run to its end. harnessd drops events when a reader lags, the last one included,
//! so the stream is never the only witness.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Api;
use crate::config::Model;
use crate::engine::error::{Complaint, mentions, without_quotations};
use crate::engine::{Host, ModelError, Usage, message};
use crate::text;

/// After this long without an event, the run's record is read instead.
const SILENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(200);
const CANCEL_TIME: Duration = Duration::from_secs(10);
const PASSING: &[&str] = &[
    "timeout",
    "timed out",
    "deadline",
    "connection",
    "eof",
    "no such host",
    "stall",
    "overloaded",
    "rate limit",
    "stream ended",
];

pub enum Ending {
    Completed(String),
    Failed {
        error: String,
        at_step_cap: bool,
    },
    Cancelled,
    /// It waits for an answer or an approval that no one will give.
    WantsInput,
    TimedOut,
    /// harnessd restarted, and the run will never end.
    Lost,
}

#[derive(Deserialize)]
struct Event {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    payload: Value,
}

pub struct Follower<'a> {
    api: Api<'a>,
    id: &'a str,
    host: &'a dyn Host,
    /// The last event of an unbroken sequence.
    seen: Option<u64>,
    draft: String,
    draft_step: u64,
    usage: Usage,
    last_prompt_tokens: u32,
    /// What harnessd had summarized at the model's request, which its totals leave out.
    compacted_tokens: u32,
}

impl<'a> Follower<'a> {
    pub fn new(api: Api<'a>, id: &'a str, host: &'a dyn Host) -> Self {
        Self {
            api,
            id,
            host,
            seen: None,
            draft: String::new(),
            draft_step: 0,
            usage: Usage::default(),
            last_prompt_tokens: 0,
            compacted_tokens: 0,
        }
    }

    /// An error leaves the run as it is, to be followed again later.
    pub async fn follow(&mut self) -> Result<Ending, ModelError> {
        loop {
            let seen = self.seen;
            // Headers may wait for the first event, so even connecting can be silent.
            let events = match timeout(SILENCE, self.api.events(self.id, seen)).await {
                Ok(Ok(None)) => return Ok(self.poll().await?.unwrap_or(Ending::Lost)),
                Ok(Ok(events)) => events,
                Ok(Err(_)) | Err(_) => None,
            };
            let mut events = pin!(futures_util::stream::iter(events).flatten());
            loop {
                let ending = match timeout(SILENCE, events.next()).await {
                    Ok(Some(Ok(frame))) => match frame.data.map(|data| self.take(&data)) {
                        Some(Err(Gap)) => break,
                        taken => taken.and_then(Result::ok).flatten(),
                    },
                    Ok(_) => break,
                    Err(_) => self.poll().await?,
                };
                if let Some(ending) = ending {
                    return Ok(ending);
                }
            }
            if let Some(ending) = self.poll().await? {
                return Ok(ending);
            }
            if self.seen == seen {
                sleep(PAUSE).await;
            }
        }
    }

    /// Stops the run and waits for that, since the member's next run shares its server name.
    /// Returns its ending if it completed after all.
    pub async fn cancel(&mut self) -> Option<Ending> {
        let stopped = async {
            // A cancel does nothing while the run is still queued, so it is repeated.
            while self.api.cancel(self.id).await.ok()? {
                match self.poll().await.ok()? {
                    None | Some(Ending::WantsInput) => sleep(PAUSE).await,
                    ending => return ending,
                }
            }
            None
        };
        timeout(CANCEL_TIME, stopped).await.ok()?.filter(|ending| matches!(ending, Ending::Completed(_)))
    }

    /// What the run spent, and the size of its last prompt. Estimated if it completed without saying.
    pub fn usage(&self, request_bytes: usize, ending: &Ending) -> (Usage, u32) {
        let (usage, last_prompt_tokens) = match ending {
            Ending::Completed(output) if self.usage.prompt_tokens == 0 => {
                let estimate = Usage::estimate(request_bytes, output.len());
                (estimate, estimate.prompt_tokens)
            }
            _ => (self.usage, self.last_prompt_tokens),
        };
        (
            Usage { prompt_tokens: usage.prompt_tokens.saturating_add(self.compacted_tokens), ..usage },
            last_prompt_tokens,
        )
    }

    fn take(&mut self, data: &str) -> Result<Option<Ending>, Gap> {
        let Event { id, kind, payload } = serde_json::from_str(data).map_err(|_| Gap)?;
        let number: u64 = id.rsplit(':').next().and_then(|number| number.parse().ok()).ok_or(Gap)?;
        if let Some(status @ ("completed" | "failed" | "cancelled")) = kind.strip_prefix("run.") {
            return Ok(self.conclude(status, &payload));
        }
        let expected = self.seen.map_or(0, |seen| seen + 1);
        if number != expected {
            return if number < expected { Ok(None) } else { Err(Gap) };
        }
        self.seen = Some(number);
        match kind.as_str() {
            "run.waiting_for_user" | "tool.approval_required" => return Ok(Some(Ending::WantsInput)),
            "usage.delta" => {
                self.usage = Usage::deserialize(&payload["cumulative_usage"]).unwrap_or(self.usage)
            }
            "compact_history.completed" => {
                self.compacted_tokens = self
                    .compacted_tokens
                    .saturating_add(u32::deserialize(&payload["before_tokens"]).unwrap_or(0));
            }
            "assistant.message.delta" => {
                // A step that ends in tool calls may have text too, which is not the answer.
                let step = payload["step"].as_u64().unwrap_or(0);
                if std::mem::replace(&mut self.draft_step, step) != step {
                    self.draft.clear();
                }
                self.draft.push_str(payload["content"].as_str().unwrap_or_default());
                self.host.show(message::without_reasoning(&self.draft));
            }
            _ => {}
        }
        Ok(None)
    }

    async fn poll(&mut self) -> Result<Option<Ending>, ModelError> {
        Ok(match self.api.run_record(self.id).await? {
            Some(record) => self.conclude(record["status"].as_str().unwrap_or_default(), &record),
            None => Some(Ending::Lost),
        })
    }

    /// A last event's payload and a run's record have the same fields.
    fn conclude(&mut self, status: &str, fields: &Value) -> Option<Ending> {
        let total = |name: &str| {
            fields["usage_totals"][name].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0)
        };
        if total("prompt_tokens_total") > 0 {
            self.usage = Usage {
                prompt_tokens: total("prompt_tokens_total"),
                completion_tokens: total("completion_tokens_total"),
            };
            self.last_prompt_tokens = total("last_turn_tokens");
        }
        let text = |name: &str| fields[name].as_str().unwrap_or_default().to_owned();
        match status {
            "completed" => Some(Ending::Completed(text("output"))),
            "failed" => {
                let error = text("error");
                Some(Ending::Failed {
                    at_step_cap: fields["reason"] == "max_steps_reached" || error.starts_with("max steps"),
                    error,
                })
            }
            "cancelled" => Some(Ending::Cancelled),
            "waiting_for_user" | "waiting_for_approval" => Some(Ending::WantsInput),
            _ => None,
        }
    }
}

/// An event is missing or unreadable, so the stream must be resumed from the last good one.
struct Gap;

impl Ending {
    pub fn into_output(self, model: &Model, prompt: &str) -> Result<String, ModelError> {
        Err(match self {
            Self::Completed(output) => match message::final_text(&output) {
                "" => ModelError::Empty,
                output => return Ok(output.into()),
            },
            Self::Failed { at_step_cap: true, .. } => ModelError::Looped,
            Self::Failed { error, .. } => provider_fault(&error, model, prompt),
            Self::Cancelled => ModelError::Rejected("the run was cancelled at harnessd".into()),
            Self::WantsInput => {
                ModelError::Garbled("harnessd's run waited for input, so it was cancelled".into())
            }
            Self::TimedOut => ModelError::TimedOut,
            Self::Lost => ModelError::outage("harnessd lost the run, most likely in a restart"),
        })
    }
}

/// harnessd passes its provider's refusal on as `… request failed (429): {…}`.
fn provider_fault(error: &str, model: &Model, prompt: &str) -> ModelError {
    let refusal =
        error.split_once("): ").and_then(|(head, body)| Some((head.rsplit_once('(')?.1.parse().ok()?, body)));
    if let Some((status @ 400..600, body)) = refusal {
        return Complaint { status, body: body.into(), retry_after: None }.into_fault(model, &[prompt]);
    }
    let reason =
        format!("harnessd's run failed: {}", without_quotations(&text::one_line(error, 300), &[prompt]));
    if mentions(&error.to_lowercase(), PASSING) {
        ModelError::outage(reason)
    } else {
        ModelError::Garbled(reason)
    }
}
