//! Whom a model's words are about. It can speak of anyone in its prompt, with no tool called in this turn.

use anyhow::Result;

use crate::community::directory;
use crate::connector::grounding::has_word;
use crate::ids::MemberId;
use crate::lifecycle::mentions::About;
use crate::store::Db;

/// The members whom a prompt had, each with the words that would name them, in lower case.
pub struct Cast(Vec<(MemberId, [String; 2])>);

impl Cast {
    /// `None` if one of them has been erased since.
    pub fn read(db: &Db, known: &About) -> Result<Option<Self>> {
        let names = directory::first_names(db, known)?;
        // A handle that is a plain word, such as `python`, is more likely meant as that.
        let words = |(id, name, handle): (MemberId, String, String)| {
            (id, [name, if handle.contains('-') { handle } else { String::new() }])
        };
        Ok((names.len() == known.0.len()).then(|| Self(names.into_iter().map(words).collect())))
    }

    pub fn named_in(&self, text: &str) -> About {
        if self.0.is_empty() {
            return About::default();
        }
        let text = deunicode::deunicode(text).to_lowercase();
        let is_named = |words: &[String]| words.iter().any(|word| !word.is_empty() && has_word(&text, word));
        About(self.0.iter().filter(|(_, words)| is_named(words)).map(|(id, _)| *id).collect())
    }
}
