//! Replaces the older part of a thread with notes that the model writes.

use serde_json::json;

use super::backend::Backend;
use super::history::{self, Exchange};
use super::{CallContext, Compaction, ModelError, Progress, Task, window};
use crate::store::Store;
use crate::{assets, text};

const DIGEST_CHARS: usize = 2000;

/// Compacts a member's thread, and returns how many exchanges became notes.
pub(super) async fn compact(
    store: &Store,
    backend: &dyn Backend,
    context: CallContext<'_>,
    plan: Compaction,
) -> Result<usize, ModelError> {
    let member = context.member;
    let mut folded = 0;
    loop {
        let (thread, has_more) = store.read(move |db| history::thread_from_start(db, member)).await?;
        // A turn that ran beside the last compaction saw the thread as it was. A second would cost the cache again.
        if folded == 0 && plan.crowded_from.is_some_and(|from| from != thread.first_seq) {
            return Ok(0);
        }
        let exchanges = &thread.exchanges;
        let Some(last_seq) = exchanges.last().map(|exchange| exchange.seq) else { return Ok(folded) };
        let wanted = window::to_fold(exchanges, plan.keep, plan.room);
        // A long backlog takes several rounds, because the request for notes must fit too.
        let count =
            window::count_within(exchanges.iter().map(Exchange::spoken_tokens), plan.room).max(1).min(wanted);

        let mut digest = thread.digest;
        if count > 0 {
            let said = window::abridged(&exchanges[..count], window::is_specific);
            let input =
                json!({ "earlier_notes": digest, "conversation": window::transcript(&said, plan.room) });
            let task = Task {
                instructions: &assets::prompt("digest", ())?,
                input: &input.to_string(),
                schema: None,
            };
            let notes = backend.complete(context, task, &mut Progress::default()).await?;
            digest = Some(text::clip(&notes, DIGEST_CHARS));
        }
        let (read, first_seq) = (thread.first_seq, exchanges[0].seq + count as i64);
        store
            .write(move |tx| {
                history::fold(tx, member, read, first_seq, digest.as_deref())?;
                // The newest exchange keeps its tool results: "the second one, please" refers to them.
                history::strip(tx, member, last_seq)
            })
            .await?;
        folded += count;
        if count == 0 || (count == wanted && !has_more) {
            return Ok(folded);
        }
    }
}
