//! One turn: limits, screening, the prompt, the engine, and the reply.

mod answer;
pub(super) mod batch;
mod host;
mod played;
pub(super) mod shown;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;
use tracing::Instrument;

use super::grounding::Flaw;
use super::grounding::ledger::Ledger;
use super::live::Listing;
use super::metering::{Charge, Payer};
use super::named::Cast;
use super::prompt::{self, Briefing};
use super::{Connector, callers, compactor, effects, limits, screening, summarizer};
use crate::clock::{self, HOUR, Millis, SECOND};
use crate::community::alerts;
use crate::config::Settings;
use crate::connector::metering::after_fault;
use crate::engine::{Answer, CallContext, ModelError, forgetting, history};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::mentions::About;
use crate::safety::events::Screened;
use crate::safety::{Outage, Verdict};
use crate::store::{Topic, Tx, Watch, tallies};
use crate::wording::Key;
use batch::{Batch, RetryState, Work};
use shown::Shown;

pub use played::{Played, play};

/// A hiccup shorter than this is not worth a message.
const TELL_OF_DELAY_AFTER: Millis = 5 * SECOND;
const OUTLAST_MODEL_OUTAGE_FOR: Millis = HOUR;

pub struct Turns(pub Arc<Connector>);

#[async_trait]
impl Handler for Turns {
    fn policy(&self) -> Policy {
        let concurrency = self.0.config.get().model.concurrency.get().into();
        Policy { kind: batch::KIND, concurrency, attempts: 3000, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let batch = match job.payload()? {
            Work::Restart(member) => return Ok(Next::Done.with(move |tx| history::restart(tx, member))),
            Work::Clear(member) => {
                let registry = self.0.registry.clone();
                return Ok(Next::Done.with(move |tx| registry.clear(tx, member)));
            }
            Work::Answer(batch) => *batch,
        };
        let span = tracing::info_span!("turn", member = batch.member.0, job = job.id);
        let listing = self.0.live.begin(job.id, batch.member, batch.route.clone());
        let mut attempt = Attempt::new(&self.0, job, batch);
        let result = attempt.run(&listing).instrument(span).await;
        listing.close().await;
        Ok(result.unwrap_or_else(|fault| attempt.set_back(&fault)))
    }

    fn gave_up(&self, tx: &Tx<'_>, job: &Job) -> Result<()> {
        callers::close_runs(tx, job.id)?;
        let Some(Work::Answer(batch)) = jobs::find(tx, job.id)?.map(|job| job.payload()).transpose()? else {
            return Ok(());
        };
        let is_unscreened = batch.trouble.is_some_and(|trouble| trouble.is_the_screeners);
        batch.route.send_text(
            tx,
            if is_unscreened { Key::Unscreened } else { Key::TurnFailed },
            json!({ "subject": "message" }),
        )
    }
}

struct Attempt<'a> {
    connector: &'a Connector,
    settings: Arc<Settings>,
    job: &'a Job,
    batch: Batch,
    began: Millis,
    /// A `/new` is waiting behind it.
    is_abandoned: bool,
    charge: Charge,
    /// What the tools returned, once there is an answer.
    ledger: Ledger,
    /// What was wrong with each reply that was turned down.
    flaws: Vec<Flaw>,
    /// The other members of whom its prompt tells.
    known: About,
    erasures: Watch,
}

impl<'a> Attempt<'a> {
    fn new(connector: &'a Connector, job: &'a Job, batch: Batch) -> Self {
        Self {
            connector,
            settings: connector.config.get(),
            job,
            began: clock::now(),
            is_abandoned: false,
            charge: Charge::none(batch.member),
            batch,
            ledger: Ledger::default(),
            flaws: Vec::new(),
            known: About::default(),
            erasures: connector.store.watch(Topic::Erasure),
        }
    }

    async fn run(&mut self, listing: &Listing<'_>) -> Result<Outcome, ModelError> {
        let (connector, job, settings, member) =
            (self.connector, self.job.clone(), self.settings.clone(), self.batch.member);
        let (followers, has_acted, erased, briefing) = connector
            .store
            .read(move |db| {
                let followers = jobs::followers(db, &job, batch::MAX_TAKEN_OVER)?;
                let briefing = prompt::briefing(db, &settings, member)?;
                Ok((followers, effects::any(db, job.id)?, briefing.about.erased(db)?, briefing))
            })
            .await?;

        // An erasure that takes several commits has yet to reach this member.
        if !erased.is_empty() {
            let registry = connector.registry.clone();
            return Ok(Next::WaitUntil(clock::now())
                .with(move |tx| erased.iter().try_for_each(|other| registry.forget(tx, member, *other))));
        }
        self.is_abandoned =
            followers.iter().any(|follower| matches!(follower.payload(), Ok(Work::Restart(_))));
        if !followers.is_empty() && !has_acted {
            let mut grown = self.batch.clone();
            let taken = grown.take_over(&followers, connector.engine.prompt_tokens(&self.settings).await?)?;
            if !taken.is_empty() {
                self.commit(grown, move |tx| {
                    taken.into_iter().try_for_each(|follower| jobs::absorb(tx, follower))
                })
                .await?;
            }
        }
        if self.batch.open_until > clock::now() {
            return Ok(Next::WaitUntil(self.batch.open_until).into());
        }

        let (settings, payer) =
            (self.settings.clone(), Payer { id: member, has_begun: self.batch.is_started() });
        let write = async |context: CallContext<'_>| self.write(context, briefing, listing).await;
        let (written, charge) = connector.metered(&settings, payer, write).await;
        self.charge = charge;
        match written {
            Ok(Some((answer, shown, verdict))) => Ok(self.reply(answer, shown, verdict)),
            Ok(None) => Ok(Next::Done.into()),
            Err(ModelError::OverLimit(setting)) => Ok(self.refuse(setting)),
            Err(ModelError::Recalled) => {
                let (job, batch) = (self.job.id, self.batch.clone());
                Ok(Next::WaitUntil(clock::now())
                    .with(move |tx| charge.record(tx).and_then(|()| batch.start_again(tx, job))))
            }
            Err(fault) => Err(fault),
        }
    }

    /// The reply and the screener's verdict on it. `None` if the screener has left nothing to answer.
    async fn write(
        &mut self,
        context: CallContext<'_>,
        mut briefing: Briefing,
        listing: &Listing<'_>,
    ) -> Result<Option<(Answer, Shown, Verdict)>, ModelError> {
        let (connector, member) = (self.connector, self.batch.member);
        self.screen_messages().await?;
        if self.batch.messages.is_empty() {
            return Ok(None);
        }
        if briefing.member.unchecked_name.is_some() {
            connector.screen_name(context.settings, member).await?;
            let settings = self.settings.clone();
            briefing = connector.store.read(move |db| prompt::briefing(db, &settings, member)).await?;
        }

        let (answer, shown) = match self.batch.answer.take() {
            Some(answer) => (answer, self.batch.shown.take().unwrap_or_default()),
            None => self.answer(context, briefing, listing).await?,
        };
        let exchange = &answer.exchange;
        if !context.settings.safety.replies || exchange.answer.is_empty() {
            return Ok(Some((answer, shown, Verdict::Allowed)));
        }
        // Kept in the batch, so that a screener outage does not mean paying for it again.
        (self.batch.answer, self.batch.shown) = (Some(answer.clone()), Some(shown.clone()));
        let verdict =
            connector.screener.judge(context.settings, &exchange.answer, Some(&exchange.asked)).await;
        Ok(Some((answer, shown, verdict.map_err(anyhow::Error::new)?)))
    }

    /// Each on its own, so that a blocked message takes no other with it.
    async fn screen_messages(&mut self) -> Result<()> {
        let member = self.batch.member;
        while let Some(text) = self.batch.messages.get(self.batch.screened) {
            match self.connector.screener.judge(&self.settings, text, None).await? {
                Verdict::Allowed => self.batch.screened += 1,
                Verdict::Blocked(categories) => {
                    let (mut rest, route) = (self.batch.clone(), self.batch.route.clone());
                    rest.messages.remove(rest.screened);
                    self.commit(rest, move |tx| {
                        screening::refuse(tx, member, &route, Screened::Message, &categories)
                    })
                    .await?;
                }
            }
        }
        Ok(())
    }

    /// Changes the batch, in memory only once it has changed on disk together with `change`.
    async fn commit(
        &mut self,
        batch: Batch,
        change: impl FnOnce(&Tx<'_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let job = self.job.id;
        self.batch = self
            .connector
            .store
            .write(move |tx| change(tx).and_then(|()| batch.save(tx, job)).map(|()| batch))
            .await?;
        Ok(())
    }

    fn reply(&self, answer: Answer, shown: Shown, verdict: Verdict) -> Outcome {
        let (settings, member, route, charge) =
            (self.settings.clone(), self.batch.member, self.batch.route.clone(), self.charge);
        tracing::info!(
            messages = self.batch.messages.len(),
            prompt_tokens = charge.usage.prompt_tokens,
            completion_tokens = charge.usage.completion_tokens,
            ms = clock::now() - self.began,
            "answered"
        );
        let came_at = self.job.created_at;
        let (about, mut known) = (self.batch.about.clone(), self.known.clone());
        known.add(&about);
        Next::Done.with(move |tx| {
            tallies::count_turn(tx, clock::now(), clock::now() - came_at)?;
            let mut answer = answer.clone();
            if let Verdict::Blocked(categories) = &verdict {
                answer.exchange.answer = screening::refusal(tx, member, Screened::Reply, categories)?
                    .render(route.language.as_deref())?;
                answer.disown();
            }
            let Some(cast) = Cast::read(tx, &known)? else {
                // The erasure came between the model's last word and this commit.
                forgetting::leave_remote(tx, member)?;
                return charge.record(tx).and_then(|()| route.send_text(tx, Key::AboutSomeoneGone, ()));
            };
            let message;
            let exchange = &mut answer.exchange;
            let named = cast.named_in(&exchange.answer);
            let all = [&about, &named, &cast.named_in(&exchange.arguments())].map(|some| some.0.clone());
            exchange.about = About(all.into_iter().flatten().filter(|other| *other != member).collect());
            (message, exchange.answer) = shown.compose(tx, member, &route, &exchange.answer, named)?;
            answer.remember(tx, member)?;
            message.map_or(Ok(()), |message| route.send(tx, message))?;
            charge.record(tx)?;
            summarizer::after_turn(tx, &settings, member)?;
            answer.compaction.map_or(Ok(()), |plan| compactor::enqueue(tx, member, plan))
        })
    }

    /// Skips the messages, since the allowance that `setting` gives is used up.
    fn refuse(&self, setting: &'static str) -> Outcome {
        let (member, route) = (self.batch.member, self.batch.route.clone());
        let wording =
            if setting == limits::MEMBER_ALLOWANCE { Key::LimitMemberTokens } else { Key::LimitTokens };
        Next::Done.with(move |tx| {
            alerts::limit_reached(tx, setting)?;
            if limits::should_tell(tx, member)? {
                tracing::warn!(member = member.0, "not answering until midnight UTC: {setting} is used up");
                route.send_text(tx, wording, ())?;
            }
            Ok(())
        })
    }

    /// Keeps a failed attempt's progress, tells the member once of a lasting delay, and in the end gives up.
    fn set_back(self, fault: &ModelError) -> Outcome {
        let Self { job, mut batch, .. } = self;
        let is_the_screeners = matches!(fault, ModelError::Local(error) if error.is::<Outage>());
        // A job that the operator has put back starts with a clean slate.
        let earlier = batch.trouble.filter(|_| job.failures > 0);
        let since = earlier
            .filter(|earlier| earlier.is_the_screeners == is_the_screeners)
            .map_or(self.began, |earlier| earlier.since);
        let mut is_told = earlier.is_some_and(|earlier| earlier.is_told);
        let unusable = earlier.map_or(0, |earlier| earlier.unusable_answers);
        let patience =
            if is_the_screeners { screening::patience(&self.settings) } else { OUTLAST_MODEL_OUTAGE_FOR };

        let (next, wording) = match after_fault(fault, unusable) {
            _ if matches!(fault, ModelError::TooLong) => {
                tracing::warn!(member = batch.member.0, "{fault}");
                (Next::Done, Some(Key::TurnTooLong))
            }
            // A member who starts afresh while this is stuck should not have to wait it out.
            Next::Retry { reason, .. } if is_told && self.is_abandoned && !is_the_screeners => {
                (Next::Fail(reason), None)
            }
            Next::Retry { reason, .. } if clock::now() - since > patience => (Next::Fail(reason), None),
            Next::Retry { reason, after }
                if !is_told && clock::after(after.unwrap_or_default()) - since > TELL_OF_DELAY_AFTER =>
            {
                is_told = true;
                (Next::Retry { reason, after }, Some(Key::TurnDelayed))
            }
            next => (next, None),
        };
        batch.trouble = Some(RetryState {
            since,
            is_told,
            is_the_screeners,
            unusable_answers: unusable + u32::from(fault.is_unusable_answer()),
        });
        let (id, charge) = (job.id, self.charge);
        next.with(move |tx| {
            charge.record(tx)?;
            if let Some(wording) = wording {
                batch.route.send_text(tx, wording, ())?;
            }
            if !batch.progress.has_run() {
                callers::close_runs(tx, id)?;
            }
            batch.save(tx, id)
        })
    }
}
