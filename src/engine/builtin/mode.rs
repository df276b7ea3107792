//! What `model.mode = "auto"` goes by: the kind of server, and how often the model has been caught inventing.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::{Mode, Model, WebUrl};
use crate::engine::provider::{Server, ServerKind};

/// A model is guided once it has invented in this many of its last [`WINDOW`] turns.
const MAX_INVENTIONS: u32 = 3;
const WINDOW: u32 = 20;
/// After this long it gets its tools back, so that one bad hour does not count for ever.
const GUIDED_FOR: Duration = Duration::from_secs(24 * 3600);

/// These mostly serve models that are too small to call tools reliably, and both enforce a schema.
pub fn is_for_small_models(server: Server) -> bool {
    matches!(server.kind, ServerKind::Ollama | ServerKind::LlamaCpp)
}

/// How the current model has done with tools. It starts afresh with another model, and with the process.
#[derive(Default)]
pub struct TrackRecord(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    url: Option<WebUrl>,
    name: Option<String>,
    /// One bit a turn, the newest lowest, set where it invented.
    inventions: u32,
    guided_until: Option<Instant>,
}

impl TrackRecord {
    pub fn is_poor(&self, model: &Model) -> bool {
        let recent = self.0.lock();
        recent.is_about(model) && recent.guided_until.is_some_and(|until| Instant::now() < until)
    }

    /// Counts a turn in which the model had its tools.
    pub fn note(&self, model: &Model, has_invented: bool) {
        let mut recent = self.0.lock();
        if !recent.is_about(model) {
            *recent = Recent { url: model.url.clone(), name: model.name.clone(), ..Recent::default() };
        }
        recent.inventions = (recent.inventions << 1 | u32::from(has_invented)) & ((1 << WINDOW) - 1);
        if model.mode == Mode::Auto && recent.inventions.count_ones() >= MAX_INVENTIONS {
            (recent.inventions, recent.guided_until) = (0, Some(Instant::now() + GUIDED_FOR));
            tracing::warn!(
                "the model made things up in {MAX_INVENTIONS} of its last {WINDOW} turns, so it is guided for a day; \
                 `appliance doctor --rehearse` shows how it does, and model.mode settles the choice"
            );
        }
    }
}

impl Recent {
    fn is_about(&self, model: &Model) -> bool {
        self.url == model.url && self.name == model.name
    }
}
