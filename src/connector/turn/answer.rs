//! Gets a turn's reply from the model. One that the records do not bear out is redone once, and then replaced.

use std::sync::Arc;

use serde_json::json;

use super::Attempt;
use super::host::TurnHost;
use super::shown::Shown;
use crate::assets;
use crate::connector::grounding::ledger::{Entry, Ledger};
use crate::connector::grounding::{Evidence, Flaw};
use crate::connector::guided::Guidance;
use crate::connector::live::Listing;
use crate::connector::prompt::{self, Briefing};
use crate::connector::{community_facts, effects, outside};
use crate::engine::{Answer, CallContext, Engine, Guide, ModelError, Progress, Turn};
use crate::store::Db;
use crate::wording::Key;

impl Attempt<'_> {
    /// The model's words, and what the records add to them.
    pub(super) async fn answer(
        &mut self,
        context: CallContext<'_>,
        mut briefing: Briefing,
        listing: &Listing<'_>,
    ) -> Result<(Answer, Shown), ModelError> {
        let (connector, member) = (self.connector, self.batch.member);
        let is_guided = connector.engine.is_guided(context.settings).await?;
        let recorded =
            |(tool, result): (&str, &str)| Some(Entry::new(tool, serde_json::from_str(result).ok()?));
        let mut ledger = Ledger(self.batch.progress.results().filter_map(recorded).collect());
        let (mut answer, flaw) = loop {
            let answer = self.ask(context, briefing, ledger, is_guided, listing).await?;
            let flaw = self.check(&answer.exchange.answer, listing).await?;
            ledger = listing.evidence().ledger.clone();
            let is_first_try = self.batch.correction.is_none();
            if !is_guided && is_first_try {
                connector.engine.note_honesty(context.settings, flaw.is_some());
            }
            let Some(flaw) = flaw else { break (answer, None) };
            tracing::warn!(is_first_try, "the model {}, so its reply was not shown", flaw.describe());
            self.flaws.push(flaw.clone());
            // A second harnessd run would know nothing of the first one's calls, and make them again.
            if !is_first_try || (Engine::is_remote(context.settings) && ledger.has_effects()) {
                break (answer, Some(flaw));
            }
            listing.show("");
            self.batch.correction = Some(assets::prompt("correction", &flaw)?);
            self.batch.progress = Progress::before(answer);
            let settings = self.settings.clone();
            briefing = connector.store.read(move |db| prompt::briefing(db, &settings, member)).await?;
        };

        if flaw.is_some() {
            answer.exchange.answer.clear();
            answer.disown();
        }
        let is_unknown =
            flaw == Some(Flaw::UnknownFact) || listing.evidence().leaves_unanswered(&answer.exchange.answer);
        let says_unknown = |entry: &Entry| entry.status() == community_facts::NOT_ON_RECORD;
        if is_unknown
            && !ledger
                .0
                .iter()
                .any(|entry| entry.tool == community_facts::TOOL || entry.tool.starts_with("mcp_"))
        {
            let result = connector.store.read(community_facts::not_on_record).await?;
            ledger.0.push(Entry::new(community_facts::TOOL, result));
        } else if !is_unknown && ledger.0.iter().all(says_unknown) {
            // The look-up goes by words, and the model has found in the persona what it missed.
            ledger.0.clear();
        }
        let shown = Shown::new(&ledger, &answer.exchange.answer);
        self.batch.about.add(&ledger.about());
        self.ledger = ledger;
        Ok((answer, shown))
    }

    /// One go at the model, with the results of what has been done so far in `ledger`.
    async fn ask(
        &mut self,
        context: CallContext<'_>,
        briefing: Briefing,
        ledger: Ledger,
        is_guided: bool,
        listing: &Listing<'_>,
    ) -> Result<Answer, ModelError> {
        let asked: Arc<str> = self.batch.messages.join("\n\n").into();
        let outside = outside::tools(self.connector);
        let guidance = is_guided.then(|| Guidance::new(self.connector, &briefing, &asked, &outside, listing));
        let system: Arc<str> =
            briefing.system(context.settings, guidance.as_ref().map(Guidance::menu))?.into();
        // A guided prompt's examples are no source of names or facts.
        let source = if is_guided { briefing.system(context.settings, None)?.into() } else { system.clone() };
        self.known.add(&briefing.about);
        let thread = briefing.into_thread();
        *listing.evidence() = Evidence::new(self.settings.clone(), source, asked.clone(), ledger, is_guided);

        let mut progress = std::mem::take(&mut self.batch.progress);
        let host = TurnHost {
            connector: self.connector,
            job: self.job.id,
            batch: &self.batch,
            outside: &outside,
            listing,
            is_guided,
            shows_drafts: !context.settings.safety.replies,
        };
        let turn = Turn {
            system: &system,
            asked: &asked,
            thread,
            failures: self.job.failures,
            guide: guidance.as_ref().map(|guidance| guidance as &dyn Guide),
            correction: self.batch.correction.as_deref(),
        };
        let engine = &self.connector.engine;
        let mut result = tokio::select! {
            biased;
            fault = self.recalled(listing) => Err(fault),
            result = engine.answer(CallContext { host: &host, ..context }, turn, &mut progress) => result,
        };
        if let Err(ModelError::Recalled) = result {
            engine.abandon(context.settings, &progress).await;
        }
        if let Err(fault @ ModelError::Looped) = result {
            tracing::warn!("{fault}");
            let exchange = progress.conclude(&asked, self.batch.route.render(Key::TurnLooped, json!({}))?);
            result = Ok(Answer { exchange, compaction: None, remote: None });
        }
        self.batch.progress = progress;
        // harnessd calls the tools over MCP, perhaps while this process was down.
        if Engine::is_remote(context.settings) {
            let job = self.job.id;
            let noted = self.connector.store.read(move |db| effects::noted(db, job)).await?;
            listing.evidence().ledger = Ledger(noted);
        }
        self.batch.about.add(&listing.evidence().ledger.about());
        result
    }

    /// Resolves if the turn's member is erased, or anyone of whom it has read.
    async fn recalled(&self, listing: &Listing<'_>) -> ModelError {
        loop {
            self.erasures.changed().await;
            let (job, mut known) = (self.job.id, listing.evidence().ledger.about());
            known.0.extend(self.known.0.iter().chain(&self.batch.about.0).chain([&self.batch.member]));
            let look = move |db: &Db| Ok(!known.erased(db)?.is_empty() || effects::has_recalled(db, job)?);
            match self.connector.store.read(look).await {
                Ok(false) => {}
                Ok(true) => return ModelError::Recalled,
                Err(error) => return error.into(),
            }
        }
    }

    /// Why `words` may not be shown. The store is read only if what is in memory does not bear them out.
    async fn check(&self, words: &str, listing: &Listing<'_>) -> anyhow::Result<Option<Flaw>> {
        let (mut evidence, member) = {
            let evidence = listing.evidence();
            if evidence.flaw_in(words).is_none() {
                return Ok(None);
            }
            (evidence.clone(), self.batch.member)
        };
        let words = words.to_owned();
        self.connector
            .store
            .read(move |db| evidence.add_records(db, member).map(|()| evidence.flaw_in(&words)))
            .await
    }
}
