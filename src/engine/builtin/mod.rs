//! The built-in engine, which holds a turn's conversation with a chat API itself.

mod context_tools;
mod guided;
mod mode;
mod run;
mod written_calls;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::backend::Backend;
use super::history::Exchange;
use super::provider::Provider;
use super::work::{deadline, within};
use super::{Answer, CallContext, ModelError, Progress, Task, Turn};
use crate::config::{Mode, Settings};
use crate::store::Store;

use run::{Run, prompt_tokens};
pub use written_calls::call_start;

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
        store: &Store,
        context: CallContext<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, ModelError> {
        within(deadline(context.settings), async {
            let held = self.provider.server(&context.settings.model).await?.context_tokens;
            let mut run = Run::new(store, self, &self.provider, context, turn, held);
            let reply = match run.turn.guide {
                Some(guide) => run.follow(guide, progress).await?,
                None => run.call_tools(progress).await?,
            };
            Ok(run.conclude(reply, progress))
        })
        .await
    }

    async fn complete(
        &self,
        context: CallContext<'_>,
        task: Task<'_>,
        _: &mut Progress,
    ) -> Result<String, ModelError> {
        within(
            deadline(context.settings),
            self.provider.complete(&context.settings.model, &task, context.meter),
        )
        .await
    }

    async fn recent(&self, _: CallContext<'_>, _: Option<&str>) -> Result<Vec<Exchange>, ModelError> {
        Ok(Vec::new())
    }

    async fn forget(&self, _: &Settings, _: &str) -> Result<(), ModelError> {
        Err(ModelError::Misconfigured(
            "harnessd holds that conversation; set harness.url again to have it deleted".into(),
        ))
    }

    async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, ModelError> {
        Ok(prompt_tokens(settings, self.provider.server(&settings.model).await?.context_tokens))
    }

    async fn is_guided(&self, settings: &Settings) -> Result<bool, ModelError> {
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
