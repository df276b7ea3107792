//! What can be wrong with a model's words.

use serde::Serialize;

/// Why words may not be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "flaw", content = "word", rename_all = "snake_case")]
pub enum Flaw {
    /// A tool call, written as text.
    WrittenCall,
    /// A handle or a name that no record gave.
    UnknownPerson(String),
    /// It says that something was done which was not, or speaks for another member.
    FalseClaim,
    /// It says that no one fits, without having searched.
    NoSearch,
    /// It states something about the community that no record has.
    UnknownFact,
}

impl Flaw {
    /// What went wrong, without any of the reply's words.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::WrittenCall => "wrote a tool call as text",
            Self::UnknownPerson(_) => "named someone who is in no record",
            Self::FalseClaim => "claimed something that had not happened",
            Self::NoSearch => "said that no one fits without searching",
            Self::UnknownFact => "gave an answer about the community that is in no record",
        }
    }
}
