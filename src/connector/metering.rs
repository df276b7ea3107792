//! The one way to the model: check the allowance, call, and count what that used.

use anyhow::Result;

use super::{Connector, limits};
use crate::community::{MemberId, identities, members};
use crate::config::Settings;
use crate::engine::{Errand, Fault, Meter, Unattended, Usage};
use crate::store::Tx;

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
    /// Runs `work` with what the engine needs, unless an allowance is used up, which is [`Fault::OverLimit`].
    pub(super) async fn metered<T>(
        &self,
        settings: &Settings,
        payer: Payer,
        work: impl AsyncFnOnce(Errand<'_>) -> Result<T, Fault>,
    ) -> (Result<T, Fault>, Charge) {
        let (allowed, meter) = (settings.limits.clone(), Meter::default());
        let account = self.store.read(move |db| {
            let identity = identities::get(db, payer.id)?;
            let uid = if identity.is_agent { identity.uid } else { members::get(db, payer.id)?.uid };
            Ok((uid, limits::spent(db, &allowed, payer.id)?))
        });
        let result = match account.await {
            Err(error) => Err(error.into()),
            Ok((_, Some(spent))) if !payer.has_begun => Err(Fault::OverLimit(spent.setting())),
            Ok((uid, _)) => {
                work(Errand { settings, member: payer.id, uid: &uid, host: &Unattended, meter: &meter }).await
            }
        };
        (result, Charge { payer: payer.id, usage: meter.total() })
    }
}
