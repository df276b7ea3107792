//! Splits a text into words, and tells which of them say something.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::lists::LISTS;
use super::spelling::{fold, is_unspaced, stem_by_rule};

#[derive(Clone, Debug)]
pub struct Word {
    /// Without case and accents. Its only ASCII punctuation is that of `c++`, `c#` and `.net`.
    pub text: String,
    /// Where it was written.
    pub span: Range<usize>,
}

impl Word {
    /// Whether it is a word such as `the` or `who`, which a search leaves out.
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
enum CharClass {
    Letter,
    Unspaced,
    Emoji,
    Gap,
}

/// The words of `text`. In a script without spaces, each pair of neighbours stands in for a word.
pub fn words(text: &str) -> Vec<Word> {
    let marks: Vec<(Range<usize>, CharClass)> =
        text.grapheme_indices(true).map(|(at, mark)| (at..at + mark.len(), class_of(mark))).collect();
    let mut words = Vec::new();
    for run in marks.chunk_by(|a, b| a.1 == b.1 && a.1 != CharClass::Emoji) {
        let span = run[0].0.start..run[run.len() - 1].0.end;
        match run[0].1 {
            CharClass::Letter => add_spaced(text, span, &mut words),
            CharClass::Unspaced => add_unspaced(text, span, &mut words),
            CharClass::Emoji => words.push(word(text, span)),
            CharClass::Gap => {}
        }
    }
    words.retain(|word| !word.text.is_empty());
    words
}

/// What the forms of a word have in common.
pub fn stem(word: &str) -> String {
    LISTS.forms.get(word).cloned().unwrap_or_else(|| stem_by_rule(word))
}

/// Whether a stem is too general to be a topic by itself. A number is too.
pub fn is_vague(stem: &str) -> bool {
    LISTS.vague.contains(stem) || stem.bytes().all(|byte| byte.is_ascii_digit())
}

fn class_of(mark: &str) -> CharClass {
    match mark.chars().next().unwrap_or_default() {
        '\u{2300}'..='\u{23ff}' | '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}' => CharClass::Emoji,
        '\u{1f000}'..='\u{1faff}' => CharClass::Emoji,
        c if !c.is_alphanumeric() => CharClass::Gap,
        c if is_unspaced(c) => CharClass::Unspaced,
        _ => CharClass::Letter,
    }
}

fn word(text: &str, span: Range<usize>) -> Word {
    Word { text: fold(&text[span.clone()]), span }
}

/// Adds the run of letters at `span` as a word, keeping the punctuation of names such as `C++` and `.NET`.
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

/// Adds each pair of neighbouring characters at `span` as a word. Filler and cues are taken out whole first, so
/// that "I like" in Chinese pairs with nothing.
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
