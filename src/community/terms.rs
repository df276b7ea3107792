//! Prepares cards and queries alike for the full-text index, which knows only spaces and letters.

use unicode_segmentation::UnicodeSegmentation;

/// `text` with each character of a script without spaces as a word, and `C++` and `C#` spelled out.
pub fn searchable(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let follows_letter = spaced.ends_with(|c: char| c.is_ascii_alphabetic());
        let ends_word = |(sign, _): &(&str, &str)| {
            follows_letter
                && rest
                    .strip_prefix(sign)
                    .is_some_and(|after| !after.starts_with(|c: char| c.is_ascii_alphabetic()))
        };
        if let Some((sign, spelled)) = [("++", "plusplus "), ("#", "sharp ")].into_iter().find(ends_word) {
            spaced.push_str(spelled);
            rest = &rest[sign.len()..];
            continue;
        }
        if is_unspaced(c) {
            spaced.extend([' ', c, ' '])
        } else {
            spaced.push(c)
        }
        rest = &rest[c.len_utf8()..];
    }
    spaced
}

/// The words of a query. In a script without spaces, each pair of neighbours stands in for a word.
pub fn of_query(query: &str) -> Vec<String> {
    let query: Vec<char> = query.to_lowercase().replace('’', "'").chars().collect();
    let mut terms = Vec::new();
    for run in query.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
        match run {
            [only] if is_unspaced(*only) => terms.push(only.to_string()),
            [first, ..] if is_unspaced(*first) => {
                terms.extend(run.windows(2).map(|pair| format!("{} {}", pair[0], pair[1])))
            }
            _ => terms.extend(searchable(&String::from_iter(run)).unicode_words().map(String::from)),
        }
    }
    terms
}

/// Thai, Lao, Burmese, Khmer, kana, Han, and Hangul, which joins its particles to its words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}
