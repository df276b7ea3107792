//! Formatting as Telegram takes it: entities beside plain text, so that there is no markup for it to fail on.

use serde_json::{Value, json};

use crate::delivery::format::{Piece, Span, Style};

/// The longest message in UTF-16 units, which is safe whether Telegram counts those or code points.
pub const MAX_LENGTH: usize = 4096;

/// Adds a piece's `text` and `entities` to a call's parameters.
pub fn write(piece: &Piece, params: &mut Value) {
    params["text"] = piece.text.as_str().into();
    if !piece.spans.is_empty() {
        params["entities"] = piece.spans.iter().map(|span| entity(&piece.text, span)).collect();
    }
}

fn entity(text: &str, span: &Span) -> Value {
    let mut entity = match &span.style {
        Style::Bold => json!({ "type": "bold" }),
        Style::Italic => json!({ "type": "italic" }),
        Style::Strikethrough => json!({ "type": "strikethrough" }),
        Style::Code => json!({ "type": "code" }),
        Style::Pre { language } if language.is_empty() => json!({ "type": "pre" }),
        Style::Pre { language } => json!({ "type": "pre", "language": language }),
        Style::Link { url } => json!({ "type": "text_link", "url": url }),
        Style::Quote => json!({ "type": "blockquote" }),
    };
    entity["offset"] = text[..span.start].encode_utf16().count().into();
    entity["length"] = text[span.start..span.end].encode_utf16().count().into();
    entity
}
