//! Turns cards, queries and wishes alike into the words that they are compared by.

mod glossary;
mod lists;
pub mod related;
mod sides;
mod table;

use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

pub use glossary::{in_english, with_english};
use lists::LISTS;
pub use sides::{Request, Side, Sides, sentences};

/// Longer runs of letters are cut here, which bounds the work on any one word.
const WORD_CHARS: usize = 40;

#[derive(Clone, Debug)]
pub struct Word {
    /// Without case and accents. Its only ASCII punctuation is that of `c++`, `c#` and `.net`.
    pub text: String,
    /// Where it was written.
    pub span: Range<usize>,
}

impl Word {
    pub fn is_filler(&self) -> bool {
        LISTS.filler.contains(&self.text)
    }

    /// Whether it could name something that two people have in common, as `runs` and `lately` cannot.
    pub fn is_telling(&self) -> bool {
        let ends_in = |ending| self.text.len() > 6 && self.text.ends_with(ending);
        !(self.is_filler() || LISTS.general.contains(&self.text) || ends_in("ly") || ends_in("ed"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Letter,
    Unspaced,
    Emoji,
    Gap,
}

/// The words of `text`. In a script without spaces, each pair of neighbours stands in for a word.
pub fn words(text: &str) -> Vec<Word> {
    let marks: Vec<(Range<usize>, Kind)> =
        text.grapheme_indices(true).map(|(at, mark)| (at..at + mark.len(), kind(mark))).collect();
    let mut words = Vec::new();
    for run in marks.chunk_by(|a, b| a.1 == b.1 && a.1 != Kind::Emoji) {
        let span = run[0].0.start..run[run.len() - 1].0.end;
        match run[0].1 {
            Kind::Letter => add_spaced(text, span, &mut words),
            Kind::Unspaced => add_unspaced(text, span, &mut words),
            Kind::Emoji => words.push(word(text, span)),
            Kind::Gap => {}
        }
    }
    words.retain(|word| !word.text.is_empty());
    words
}

/// What the forms of a word have in common.
pub fn stem(word: &str) -> String {
    LISTS.forms.get(word).cloned().unwrap_or_else(|| stem_by_rule(word))
}

/// Whether a stem is no topic by itself.
pub fn is_vague(stem: &str) -> bool {
    LISTS.vague.contains(stem) || stem.bytes().all(|byte| byte.is_ascii_digit())
}

/// Thai, Lao, Burmese, Khmer, kana, Han, and Hangul, which joins its particles to its words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{323af}')
}

fn kind(mark: &str) -> Kind {
    match mark.chars().next().unwrap_or_default() {
        '\u{2300}'..='\u{23ff}' | '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}' => Kind::Emoji,
        '\u{1f000}'..='\u{1faff}' => Kind::Emoji,
        c if !c.is_alphanumeric() => Kind::Gap,
        c if is_unspaced(c) => Kind::Unspaced,
        _ => Kind::Letter,
    }
}

fn word(text: &str, span: Range<usize>) -> Word {
    Word { text: fold(&text[span.clone()]), span }
}

fn add_spaced(text: &str, span: Range<usize>, words: &mut Vec<Word>) {
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let mut found = word(text, span.clone());
    let sign = ["++", "#"].into_iter().find(|sign| {
        after.strip_prefix(sign).is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphabetic()))
    });
    match (found.text.as_str(), sign) {
        (letter, Some(sign)) if letter.len() == 1 => {
            found.text.push_str(sign);
            found.span.end += sign.len();
        }
        ("net", _) if before.ends_with('.') => {
            found = Word { text: ".net".into(), span: span.start - 1..span.end }
        }
        ("dotnet", _) => found.text = ".net".into(),
        ("cpp", _) => found.text = "c++".into(),
        ("csharp", _) => found.text = "c#".into(),
        // `nodejs` is `Node.js`.
        (name, _)
            if name.len() > 4
                && name.is_ascii()
                && text[span.clone()].ends_with(['s', 'S'])
                && name.ends_with("js") =>
        {
            words.push(Word { text: name[..name.len() - 2].into(), span });
            found.text = "js".into();
        }
        // `co-founder` is `cofounder`, and `R&B` is `RnB`.
        _ if before.ends_with(['-', '&']) => {
            let is_hyphen = before.ends_with('-');
            let joins = |last: &mut Word| {
                last.span.end + 1 == span.start
                    && if is_hyphen { last.text == "co" } else { last.text.len() == 1 && span.len() == 1 }
            };
            if let Some(first) = words.pop_if(joins) {
                let text = [first.text.as_str(), if is_hyphen { "" } else { "n" }, &found.text].concat();
                found = Word { text, span: first.span.start..span.end };
            }
        }
        _ => {}
    }
    words.push(found);
}

/// Listed words are taken out whole, so that "I like" in Chinese pairs with nothing.
fn add_unspaced(text: &str, span: Range<usize>, words: &mut Vec<Word>) {
    let (mut at, mut previous, mut is_paired) = (span.start, None::<Range<usize>>, false);
    loop {
        let rest = &text[at..span.end];
        let listed = LISTS.unspaced.iter().find(|listed| rest.starts_with(*listed));
        if let (None, Some(mark)) = (listed, rest.graphemes(true).next()) {
            let mark = at..at + mark.len();
            at = mark.end;
            let pair = previous.replace(mark).map(|previous| word(text, previous.start..at));
            is_paired = pair.is_some();
            words.extend(pair);
            continue;
        }
        words.extend(previous.take().filter(|_| !is_paired).map(|alone| word(text, alone)));
        let Some(listed) = listed else { return };
        words.push(word(text, at..at + listed.len()));
        at += listed.len();
    }
}

fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word[..word.len().min(WORD_CHARS)].to_ascii_lowercase();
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
    kept.take(WORD_CHARS).map(|c| c.to_ascii_lowercase()).collect()
}

fn is_russian(word: &str) -> bool {
    word.starts_with(|c| matches!(c, 'а'..='я'))
}

fn stem_by_rule(word: &str) -> String {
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
