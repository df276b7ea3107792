//! The built-in engine, which holds a turn's conversation with a chat API itself.

mod context_tools;
mod guided;
mod mode;
mod run;
mod written_calls;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::history::Exchange;
use super::provider::Provider;
use super::{Answer, Backend, Engine, Errand, Fault, Progress, Task, Turn, deadline, within};
use crate::config::{Mode, Settings};

pub use guided::{Guide, Prompter};
pub use written_calls::call_start;

/// The share of a local server's context that is kept for the reply, and for the error in our token estimate.
const REPLY_SHARE: u32 = 4;

pub(super) struct BuiltIn {
    provider: Provider,
    track_record: mode::TrackRecord,
}

impl BuiltIn {
    pub fn new(client: reqwest::Client, slots: Arc<Semaphore>) -> Self {
        Self { provider: Provider::new(client, slots), track_record: mode::TrackRecord::default() }
    }
}

#[async_trait]
impl Backend for BuiltIn {
    async fn answer(
        &self,
        engine: &Engine,
        errand: Errand<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, Fault> {
        within(deadline(errand.settings), async {
            let held = self.provider.server(&errand.settings.model).await?.context_tokens;
            run::Run::new(engine, &self.provider, errand, turn, held).finish(progress).await
        })
        .await
    }

    async fn complete(&self, errand: Errand<'_>, task: Task<'_>, _: &mut Progress) -> Result<String, Fault> {
        within(deadline(errand.settings), self.provider.complete(&errand.settings.model, &task, errand.meter))
            .await
    }

    async fn recent(&self, _: Errand<'_>, _: Option<&str>) -> Result<Vec<Exchange>, Fault> {
        Ok(Vec::new())
    }

    async fn forget(&self, _: &Settings, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, Fault> {
        Ok(prompt_tokens(settings, self.provider.server(&settings.model).await?.context_tokens))
    }

    async fn is_guided(&self, settings: &Settings) -> Result<bool, Fault> {
        let model = &settings.model;
        Ok(match model.mode {
            Mode::Tools => false,
            Mode::Guided => true,
            Mode::Auto => {
                self.track_record.is_poor(model)
                    || self.provider.lacks_tools(model)
                    || mode::is_for_small_models(self.provider.server(model).await?)
            }
        })
    }

    fn note_honesty(&self, settings: &Settings, has_invented: bool) {
        self.track_record.note(&settings.model, has_invented);
    }
}

/// The most tokens in a prompt, for a server that holds `held` if it says.
fn prompt_tokens(settings: &Settings, held: Option<u32>) -> usize {
    let allowed = settings.model.context_tokens.get();
    held.map_or(allowed, |held| allowed.min(held - held / REPLY_SHARE)) as usize
}
