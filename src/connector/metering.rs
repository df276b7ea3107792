//! The one way to the model: check the allowance, call, and count what that used.

use anyhow::Result;

use super::{Connector, limits};
use crate::community::{MemberId, identities, members};
use crate::config::Settings;
use crate::engine::{CallContext, Meter, ModelError, NoTools, Usage};
use crate::jobs::Next;
use crate::store::Tx;

/// An unusable answer may be bad luck, but the same again is paid for again.
const UNUSABLE_ATTEMPTS: u32 = 3;

/// Whose allowance pays: a member's or an agent's.
#[derive(Clone, Copy)]
pub struct Payer {
    pub id: MemberId,
    /// Work that an earlier attempt began is finished, whatever is left of the allowance.
    pub has_begun: bool,
}

/// What a piece of work used, whether or not it succeeded.
#[must_use = "it counts only once it is recorded"]
#[derive(Clone, Copy)]
pub struct Charge {
    payer: MemberId,
    pub usage: Usage,
}

impl Payer {
    pub fn new(id: MemberId) -> Self {
        Self { id, has_begun: false }
    }
}

impl Charge {
    pub fn none(payer: MemberId) -> Self {
        Self { payer, usage: Usage::default() }
    }

    /// Goes in the commit that stores the work's result, so that it costs no commit of its own.
    pub fn record(self, tx: &Tx<'_>) -> Result<()> {
        limits::record_usage(tx, self.payer, self.usage)
    }
}

impl Connector {
    /// Runs `work` with what the engine needs, unless its payer is shut out or an allowance is used up.
    pub(super) async fn metered<T>(
        &self,
        settings: &Settings,
        payer: Payer,
        work: impl AsyncFnOnce(CallContext<'_>) -> Result<T, ModelError>,
    ) -> (Result<T, ModelError>, Charge) {
        let (allowed, meter) = (settings.limits.clone(), Meter::default());
        let account = self.store.read(move |db| {
            let identity = identities::get(db, payer.id)?;
            let uid = if identity.is_agent { Some(identity.uid) } else { members::uid_if_in(db, payer.id)? };
            Ok((uid, limits::spent(db, &allowed, Some(payer.id))?))
        });
        let result = match account.await {
            Err(error) => Err(error.into()),
            Ok((None, _)) => Err(ModelError::ShutOut),
            Ok((_, Some(spent))) if !payer.has_begun => Err(ModelError::OverLimit(spent.setting())),
            Ok((Some(uid), _)) => {
                work(CallContext { settings, member: payer.id, uid: &uid, host: &NoTools, meter: &meter })
                    .await
            }
        };
        (result, Charge { payer: payer.id, usage: meter.total() })
    }
}

/// What the queue should do with a job whose model call failed, after `unusable` such answers before.
pub(super) fn after_fault(fault: &ModelError, unusable: u32) -> Next {
    match fault {
        ModelError::Local(error) => Next::after_error(error),
        ModelError::ShutOut => Next::Done,
        ModelError::OverLimit(_) => Next::WaitUntil(limits::next_reset()),
        ModelError::Outage { retry_after, .. } => {
            Next::Retry { reason: fault.to_string(), after: *retry_after }
        }
        _ if fault.is_unusable_answer() && unusable + 1 < UNUSABLE_ATTEMPTS => Next::retry(fault.to_string()),
        _ => Next::Fail(fault.to_string()),
    }
}
