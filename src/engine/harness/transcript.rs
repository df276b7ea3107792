//! Reads a harnessd conversation into exchanges: what the member said, and the answers they got.

use serde_json::Value;

use crate::engine::history::{Exchange, Thread};
use crate::engine::message;
use crate::text;

const DIGEST_CHARS: usize = 8000;

pub fn read(messages: &Value) -> Thread {
    let mut thread = Thread::default();
    let mut summaries = Vec::new();
    let mut asked: Option<&str> = None;
    for entry in messages.as_array().into_iter().flatten().filter(|entry| entry["is_meta"] != true) {
        let content = entry["content"].as_str().unwrap_or_default().trim();
        let calls_tools = entry["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty());
        match entry["role"].as_str() {
            _ if content.is_empty() => {}
            _ if entry["is_compact_summary"] == true || entry["name"] == "compact_summary" => {
                // They pile up, one for each compaction. Some are only a marker.
                summaries.extend(
                    Some(content).filter(|content| {
                        !content.starts_with("[context compacted") || !content.ends_with(']')
                    }),
                );
            }
            // A second one before any answer is the daemon's own nudge, which it does not flag.
            Some("user") => _ = asked.get_or_insert(content),
            Some("assistant") if !calls_tools && !message::final_text(content).is_empty() => {
                let answer = message::final_text(content).into();
                thread.exchanges.extend(asked.take().map(|asked| Exchange {
                    asked: asked.into(),
                    answer,
                    ..Exchange::default()
                }));
            }
            _ => {}
        }
    }
    thread.digest = (!summaries.is_empty()).then(|| text::clip(&summaries.join("\n\n"), DIGEST_CHARS));
    thread
}
