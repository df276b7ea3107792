//! The rules for single words that need no list: case, accents, scripts and endings.

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// Longer runs of letters are cut here, which bounds the work on any one word.
const MAX_WORD_CHARS: usize = 40;

/// Whether `c` is of a script in which spaces do not mark the words.
///
/// Those are Thai, Lao, Burmese, Khmer, kana, Han, and Hangul, which joins its particles to its words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{323af}')
}

/// The word in lower case, without accents or ASCII punctuation: `Tromsø` is `tromso`.
pub fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word[..word.len().min(MAX_WORD_CHARS)].to_ascii_lowercase();
    }
    let mut folded = String::new();
    for c in word.nfkd().flat_map(char::to_lowercase) {
        match c {
            // Russian `й` is a letter of its own.
            '\u{306}' if folded.ends_with('и') => folded.push(c),
            // Accents, Hebrew and Arabic vowel points, joiners, and an emoji's style and skin tone.
            '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{670}' => {
            }
            '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}' => {}
            'ς' => folded.push('σ'),
            // Latin letters such as `ø` and `ß`, which have no accent to take off.
            '\u{80}'..='\u{24f}' => folded.push_str(deunicode::deunicode_char(c).unwrap_or_default()),
            _ => folded.push(c),
        }
    }
    let kept = folded.nfc().filter(|c| !c.is_ascii() || c.is_ascii_alphanumeric());
    kept.take(MAX_WORD_CHARS).map(|c| c.to_ascii_lowercase()).collect()
}

pub fn is_russian(word: &str) -> bool {
    word.starts_with(|c| matches!(c, 'а'..='я'))
}

/// The stem of a folded English or Russian word, by Snowball's rules. A word in another script is its own stem.
pub fn stem_by_rule(word: &str) -> String {
    if is_russian(word) {
        return Stemmer::create(Algorithm::Russian).stem(word).into();
    }
    if !word.is_ascii() {
        return word.into();
    }
    // Snowball keeps a climber apart from climbing, and a guitarist from guitars.
    let singular = word.strip_suffix('s').unwrap_or(word);
    let doing = match (singular.strip_suffix("er"), singular.strip_suffix("ist")) {
        (Some(verb), _) if verb.len() >= 3 => &format!("{verb}ing"),
        (_, Some(field)) if field.len() >= 5 => field,
        _ => word,
    };
    let mut stem = Stemmer::create(Algorithm::English).stem(doing).into_owned();
    // What is left of the `y` in `biology`.
    if stem.len() > 6 && stem.ends_with('i') {
        stem.pop();
    }
    stem
}
