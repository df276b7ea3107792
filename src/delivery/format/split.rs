//! Cuts formatted text into messages that a channel will take, at the most natural places.

use unicode_segmentation::GraphemeCursor;

use super::{Piece, Span};

/// Channels ignore styles past about a hundred. A few more may carry over from the last piece.
const MAX_SPANS: usize = 90;
/// From the best place to cut to the worst.
const BREAKS: &[&str] = &["\n\n", "\n", ". ", "。", " "];

pub fn split(whole: &Piece, most_units: usize) -> Vec<Piece> {
    let mut pieces = Vec::new();
    // The spans that reach into the current piece, and those that start later.
    let mut reaching: Vec<&Span> = Vec::new();
    let mut later = whole.spans.as_slice();
    let mut start = 0;
    while start < whole.text.len() {
        let crowded_at = later.get(MAX_SPANS).map_or(usize::MAX, |span| span.start);
        let end = cut(&whole.text, start, most_units, crowded_at);
        let (starting, rest) = later.split_at(later.partition_point(|span| span.start < end));
        reaching.extend(starting);
        pieces.extend(excerpt(&whole.text, start, end, &reaching));
        reaching.retain(|span| span.end > end);
        (start, later) = (end, rest);
    }
    pieces
}

/// Where the piece that begins at `start` should end.
fn cut(text: &str, start: usize, most_units: usize, crowded_at: usize) -> usize {
    let mut units = 0;
    let overflow = text[start..].char_indices().find(|(at, c)| {
        units += c.len_utf16();
        *at > 0 && (units > most_units || start + at >= crowded_at)
    });
    let Some((room, next)) = overflow else { return text.len() };

    let fits = &text[start..start + room];
    let natural = BREAKS
        .iter()
        .find_map(|mark| fits.rfind(mark).filter(|at| *at >= room / 2).map(|at| at + mark.len()));
    start
        + natural.unwrap_or_else(|| {
            // With no break at all, at least keep an emoji or an accented letter whole.
            let around = &text[start..start + room + next.len_utf8()];
            let boundary = GraphemeCursor::new(around.len(), around.len(), true).prev_boundary(around, 0);
            boundary.ok().flatten().filter(|at| *at > 0).unwrap_or(room)
        })
}

/// The text between `start` and `end`, less the blank edges that a chat service would drop. `None` if it is all blank.
fn excerpt(text: &str, start: usize, end: usize, spans: &[&Span]) -> Option<Piece> {
    let end = start + text[start..end].trim_end().len();
    let start = end - text[start..end].trim_start_matches('\n').len();
    let spans = spans.iter().filter_map(|span| {
        let from = span.start.max(start);
        // The last line end of a code block or a quotation is not part of it.
        let covered = text.get(from..span.end.min(end))?.trim_end_matches('\n');
        let at = from - start;
        (!covered.trim().is_empty()).then(|| Span {
            start: at,
            end: at + covered.len(),
            style: span.style.clone(),
        })
    });
    (start < end).then(|| Piece { text: text[start..end].into(), spans: spans.collect() })
}
