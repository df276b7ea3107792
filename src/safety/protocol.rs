//! The four ways to ask a screener, and reading its answer strictly.

use serde_json::{Value, json};

use super::{Categories, Verdict};
use crate::config::WebUrl;
use crate::text;

const GUARD_MODEL: &str = "llama-guard3:1b";
const MODERATION_MODEL: &str = "omni-moderation-latest";
const MAX_CATEGORIES: usize = 32;

#[derive(Clone, Copy)]
pub enum Protocol {
    ChatCompletions,
    OllamaChat,
    Moderations,
    /// socialagent's own contract.
    Plain,
}

impl Protocol {
    pub fn of(url: &WebUrl) -> Self {
        match url.url().path().trim_end_matches('/') {
            path if path.ends_with("/chat/completions") => Self::ChatCompletions,
            path if path.ends_with("/api/chat") => Self::OllamaChat,
            path if path.ends_with("/moderations") => Self::Moderations,
            _ => Self::Plain,
        }
    }

    pub fn request(self, model: Option<&str>, text: &str, answering: Option<&str>) -> Value {
        // Llama Guard's template supplies the policy, and it judges the last message.
        let messages = match (self, answering) {
            (_, None) => json!([{ "role": "user", "content": text }]),
            // llama.cpp takes a final assistant message as the start of its own answer, and continues it.
            // What was asked has passed already, so the verdict on both is the reply's.
            (Self::ChatCompletions, Some(asked)) => {
                json!([{ "role": "user", "content": format!("{asked}\n\n{text}") }])
            }
            (_, Some(asked)) => {
                json!([{ "role": "user", "content": asked }, { "role": "assistant", "content": text }])
            }
        };
        let guard = model.unwrap_or(GUARD_MODEL);
        match self {
            Self::ChatCompletions => {
                json!({ "model": guard, "stream": false, "messages": messages, "temperature": 0, "max_tokens": 64 })
            }
            Self::OllamaChat => {
                json!({ "model": guard, "stream": false, "messages": messages, "options": { "temperature": 0, "num_predict": 64 } })
            }
            Self::Moderations => json!({ "model": model.unwrap_or(MODERATION_MODEL), "input": text }),
            Self::Plain => json!({ "text": text }),
        }
    }

    /// `None` unless the answer is a clear verdict.
    pub fn verdict(self, answer: &Value) -> Option<Verdict> {
        match self {
            Self::ChatCompletions => guard_verdict(answer["choices"][0]["message"]["content"].as_str()?),
            Self::OllamaChat => guard_verdict(answer["message"]["content"].as_str()?),
            Self::Moderations => {
                let result = &answer["results"][0];
                let found = result["categories"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(_, found)| **found == true);
                Some(verdict(!result["flagged"].as_bool()?, found.map(|(name, _)| name.as_str())))
            }
            Self::Plain => Some(verdict(
                answer["safe"].as_bool()?,
                answer["category"].as_str().unwrap_or_default().split(','),
            )),
        }
    }

    pub fn expected(self) -> &'static str {
        match self {
            Self::ChatCompletions | Self::OllamaChat => {
                "Llama Guard's `safe` or `unsafe`; check safety.model"
            }
            Self::Moderations => "a moderation result",
            Self::Plain => "JSON with a true or false `safe`; check the path of safety.url",
        }
    }
}

/// `safe`, or `unsafe` and then codes such as `S1,S10`.
fn guard_verdict(output: &str) -> Option<Verdict> {
    let output = output.to_uppercase();
    let words: Vec<&str> =
        output.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).collect();
    let is_code =
        |word: &&str| word.strip_prefix(['S', 'O']).is_some_and(|number| number.parse::<u8>().is_ok());
    match &words[..] {
        ["SAFE"] => Some(Verdict::Allowed),
        ["UNSAFE", codes @ ..] if codes.iter().all(is_code) => Some(verdict(false, codes.iter().copied())),
        _ => None,
    }
}

fn verdict<'a>(is_safe: bool, categories: impl Iterator<Item = &'a str>) -> Verdict {
    let named =
        categories.map(|category| text::one_line(category, 40)).filter(|category| !category.is_empty());
    if is_safe {
        Verdict::Allowed
    } else {
        Verdict::Blocked(Categories(named.take(MAX_CATEGORIES).collect()))
    }
}
