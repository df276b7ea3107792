//! Text with styled spans.

/// Text and its formatting. As a piece of a message it is within its channel's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub text: String,
    /// In order of their start. Two spans are either apart or one holds the other.
    pub spans: Vec<Span>,
}

/// A range of bytes in the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub style: Style,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Strikethrough,
    Code,
    Pre { language: String },
    Link { url: String },
    Quote,
}
