//! Reads the body of a 200 answer, streamed or whole.
//!
//! It goes line by line and not by the rules of server-sent events, which servers break in harmless ways:
//! a wrong content type, no blank line after an event, or keep-alives that are not JSON.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use super::completion::Completion;
use crate::engine::ModelError;
use crate::engine::error::Complaint;
use crate::{http, text};

/// A stream spends a few hundred bytes on each token.
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// The wait for the token counts, which follow the reply's end.
const USAGE_WAIT: Duration = Duration::from_secs(5);
/// Reading on to the end frees the connection for the next call, but is not worth a longer wait.
const CLOSE_WAIT: Duration = Duration::from_millis(50);

/// An API's way to add a frame to a reply. It returns the error that the frame holds, if any.
pub type ReadFrame = fn(&str, &mut Completion) -> serde_json::Result<Option<Value>>;

/// Reads `response` into `completion`, passing the text so far to `show`. Some providers put their refusal in it.
pub async fn read(
    response: Response,
    silence: Duration,
    read_frame: ReadFrame,
    completion: &mut Completion,
    show: &(dyn Fn(&str) + Sync),
) -> Result<Option<Complaint>, ModelError> {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = text::clip(&content_type.unwrap_or_default().to_lowercase(), 60);
    let mut lines = pin!(http::lines(response, MAX_ANSWER_BYTES, silence));
    // A frame may be spread over several lines, and a body that is no stream usually is.
    let (mut frame, mut whole) = (String::new(), String::new());
    let (mut is_stream, mut is_done) = (false, false);
    loop {
        let line = if is_done || completion.has_ended() {
            let wait = if is_done { CLOSE_WAIT } else { USAGE_WAIT };
            let Ok(Some(Ok(line))) = tokio::time::timeout(wait, lines.next()).await else { return Ok(None) };
            line
        } else {
            let Some(line) = lines.next().await else { break };
            line.map_err(|error| ModelError::outage(error.to_string()))?
        };
        let line = line.trim_start_matches('\u{feff}');
        let Some(data) = line.strip_prefix("data:").map(str::trim) else {
            // OpenRouter pads a whole answer with the comments of a stream.
            if !is_stream && !line.starts_with(':') {
                whole.push_str(line);
            }
            continue;
        };
        is_stream = true;
        if frame.is_empty() && (is_done || !data.starts_with('{')) {
            is_done |= data == "[DONE]";
            continue;
        }
        frame.push_str(data);
        match read_frame(&frame, completion) {
            Err(error) if error.is_eof() => continue,
            Ok(None) => show(completion.visible()),
            // What follows a finished reply cannot spoil it.
            _ if completion.has_ended() => {}
            Ok(Some(error)) => return Ok(Some(complaint(&error))),
            // Skipping it could leave a hole in the reply, and the parser's own message may quote it.
            Err(_) => {
                return Err(ModelError::Garbled("its stream holds something other than chat chunks".into()));
            }
        }
        frame.clear();
    }
    match read_frame(&whole, completion) {
        Ok(error) if !is_stream => Ok(error.as_ref().map(complaint)),
        _ if is_stream || content_type.contains("event-stream") => {
            Err(ModelError::outage("the stream ended in mid-reply"))
        }
        _ => Err(ModelError::Garbled(format!(
            "it is {content_type}, not a chat completion; check model.url, which usually ends in /v1"
        ))),
    }
}

fn complaint(error: &Value) -> Complaint {
    let status = [&error["code"], &error["status_code"]]
        .into_iter()
        .filter_map(|code| u16::try_from(code.as_u64()?).ok())
        .find(|code| (400..600).contains(code));
    Complaint { status: status.unwrap_or(502), body: error.to_string(), retry_after: None }
}
