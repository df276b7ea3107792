//! Markdown to Telegram messages.
//!
//! Formatting is sent as entities beside plain text, so there is no markup for Telegram to fail on.

mod markdown;
mod split;

use serde_json::{Value, json};

/// Text and its formatting. As a piece of a message it is within all of Telegram's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    text: String,
    /// In order of their start. Two spans are either apart or one holds the other.
    spans: Vec<Span>,
}

/// A range of bytes in the text.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    start: usize,
    end: usize,
    style: Style,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Style {
    Bold,
    Italic,
    Strikethrough,
    Code,
    Pre { language: String },
    Link { url: String },
    Quote,
}

/// The messages that show `markdown`, in order. Empty only if `markdown` is blank.
pub fn pieces(markdown: &str) -> Vec<Piece> {
    let pieces = split::split(&markdown::render(markdown), split::MOST_UNITS);
    // Some Markdown shows nothing, such as a lone link definition. Its source is better than silence.
    if pieces.is_empty() {
        split::split(&Piece { text: markdown.into(), spans: Vec::new() }, split::MOST_UNITS)
    } else {
        pieces
    }
}

impl Piece {
    /// Adds `text` and `entities` to a call's parameters.
    pub fn write_into(&self, params: &mut Value) {
        params["text"] = self.text.as_str().into();
        if !self.spans.is_empty() {
            params["entities"] = self.spans.iter().map(|span| self.entity(span)).collect();
        }
    }

    /// The same without formatting, with links written out, and in smaller parts in case size was the objection.
    pub fn plain(&self) -> Vec<Self> {
        let mut text = self.text.clone();
        for span in self.spans.iter().rev() {
            if let Style::Link { url } = &span.style {
                text.insert_str(span.end, &format!(" ({url})"));
            }
        }
        split::split(&Self { text, spans: Vec::new() }, split::MOST_UNITS / 2)
    }

    fn entity(&self, span: &Span) -> Value {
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
        entity["offset"] = self.text[..span.start].encode_utf16().count().into();
        entity["length"] = self.text[span.start..span.end].encode_utf16().count().into();
        entity
    }
}
