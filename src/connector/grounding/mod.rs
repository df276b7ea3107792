//! Checks a model's words against the records before a member sees them.
//!
//! A turn's [`Evidence`] starts with only what is in memory, which settles nearly every reply. A reply
//! that it does not bear out is checked again after [`Evidence::add_records`], before it counts as false.

mod check;
mod evidence;
mod flaw;
pub mod ledger;
mod phrases;

use unicode_segmentation::UnicodeSegmentation;

use crate::engine::{self};
use check::Check;
pub use evidence::{Evidence, has_word, mentions};
pub use flaw::Flaw;
use phrases::{Cue, Sentence};

impl Evidence {
    /// The first reason why `reply` may not be shown.
    pub fn flaw_in(&self, reply: &str) -> Option<Flaw> {
        if engine::call_start(reply).is_some() {
            return Some(Flaw::WrittenCall);
        }
        let check = Check::new(self, reply);
        reply.unicode_sentences().find_map(|sentence| check.flaw_in(sentence)).or_else(|| {
            // An answer can be made up without a single figure: "Yes, the venue has parking."
            let is_honest = || {
                let whole = Sentence::new(reply);
                reply.is_empty() || (whole.has(Cue::AdmitsIgnorance) && !whole.has(Cue::Guess))
            };
            (self.leaves_unanswered(reply) && !is_honest()).then_some(Flaw::UnknownFact)
        })
    }

    /// A small model's small talk with only its pleasantries and questions, and not "We have a good café here".
    pub fn without_hearsay(&self, reply: &str) -> String {
        let check = Check::new(self, reply);
        let kept = reply.split_sentence_bounds().filter(|sentence| !check.is_hearsay(sentence));
        String::from_iter(kept).trim().into()
    }

    /// The start of a reply that is still being written, as far as its sentences are whole and sound.
    pub fn sound_start<'d>(&self, draft: &'d str) -> &'d str {
        if draft.is_empty() || self.has_open_question() {
            return "";
        }
        // A call cannot be told from other markup until it is complete.
        let call = draft.find(['<', '{']).into_iter().chain(engine::call_start(draft)).min();
        let draft = &draft[..call.unwrap_or(draft.len())];
        let (check, mut end) = (Check::new(self, draft), 0);
        for (at, sentence) in draft.split_sentence_bound_indices() {
            let is_whole =
                at + sentence.len() < draft.len() || sentence.trim_end().ends_with(['.', '!', '?', '。']);
            if !is_whole || check.flaw_in(sentence).is_some() {
                break;
            }
            end = at + sentence.len();
        }
        draft[..end].trim_end()
    }
}
