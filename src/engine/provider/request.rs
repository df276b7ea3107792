//! What one model call asks for, whichever API carries it.

use serde_json::Value;

use crate::engine::message::Message;
use crate::engine::tools::Tool;

pub struct Request<'a> {
    /// Made when needed, so that no second copy is held while the model thinks.
    pub messages: &'a (dyn Fn() -> Vec<Message> + Sync),
    pub tools: &'a [&'a Tool],
    pub may_call: bool,
    pub schema: Option<&'a Value>,
    /// Left out for a model that takes only its own.
    pub temperature: Option<f32>,
    /// A lower limit than `model.reply_tokens`. It is ignored for a model that spends it all on reasoning.
    pub max_reply_tokens: Option<u32>,
    /// It has failed before, so a 500 may be about this request rather than an outage.
    pub is_suspect: bool,
}

impl<'a> Request<'a> {
    /// A request for text, with no tools.
    pub fn plain(messages: &'a (dyn Fn() -> Vec<Message> + Sync)) -> Self {
        Self {
            messages,
            tools: &[],
            may_call: true,
            schema: None,
            temperature: None,
            max_reply_tokens: None,
            is_suspect: false,
        }
    }
}
