//! Markdown as plain text with styled spans, in pieces of the length that a channel takes.
//!
//! A channel gets no markup to parse, so a member's text cannot become formatting there.

mod markdown;
mod piece;
mod split;

pub use piece::{Piece, Span, Style};

/// The messages that show `markdown`, in order, each of at most `max_length` UTF-16 units. Empty only if `markdown` is blank.
pub fn pieces(markdown: &str, max_length: usize) -> Vec<Piece> {
    let pieces = split::split(&markdown::render(markdown), max_length);
    // Some Markdown shows nothing, such as a lone link definition. Its source is better than silence.
    if pieces.is_empty() {
        split::split(&Piece { text: markdown.into(), spans: Vec::new() }, max_length)
    } else {
        pieces
    }
}

impl Piece {
    /// The same without formatting, with links written out, and in smaller parts in case size was the objection.
    pub fn plain(&self, max_length: usize) -> Vec<Self> {
        let mut text = self.text.clone();
        for span in self.spans.iter().rev() {
            if let Style::Link { url } = &span.style {
                text.insert_str(span.end, &format!(" ({url})"));
            }
        }
        split::split(&Self { text, spans: Vec::new() }, max_length / 2)
    }
}
