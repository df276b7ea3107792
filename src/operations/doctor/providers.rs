//! One real call to each model that the settings name.

use anyhow::ensure;
use reqwest::Client;

use super::{Finding, off, ok};
use crate::config::{OnOutage, Settings};
use crate::engine::{Fault, harness};
use crate::health::Health;
use crate::matching::search::Model;
use crate::operations::checks::{self, CALL_TIME, failure};
use crate::safety::{Screener, Verdict};

const HARMLESS: &str = "Good morning! I like gardening.";

pub async fn model(client: &Client, settings: &Settings) -> Finding {
    match (&settings.harness.url, &settings.model.url) {
        (Some(_), _) => off("harnessd calls the model."),
        (None, None) => off("Only commands work. Set model.key, or model.url for a local model."),
        (None, Some(_)) => ok(checks::model(client, settings).await?),
    }
}

pub async fn embeddings(client: &Client, settings: &Settings) -> Finding {
    let Some(model) = Model::of(settings) else {
        return off("Search goes by keywords alone. embeddings.model adds meaning.");
    };
    let vectors = model.embed(client, &[HARMLESS], CALL_TIME).await.map_err(|fault| {
        // Some name their own fix.
        let is_plain = !fault.to_string().contains("; check");
        failure(
            fault,
            if is_plain {
                "Check embeddings.url and embeddings.model, and the state of the server there."
            } else {
                ""
            },
        )
    })?;
    ok(format!("{} gives {} dimensions.", model.name, vectors[0].bytes().len()))
}

pub async fn harness(client: &Client, settings: &Settings) -> Finding {
    let Some(api) = harness::Api::new(client, settings) else { return off("The built-in engine is in use.") };
    api.check().await.map_err(|fault| match fault {
        Fault::Outage { reason, .. } => failure(reason, "Check harness.url, and that harnessd is running."),
        Fault::Misconfigured(reason) => failure(reason, ""),
        Fault::Garbled(_) => failure("what answers there is not harnessd", "Check harness.url."),
        other => failure(other, "Check harness.url."),
    })?;
    ok("It answers, and lets us start runs.")
}

pub async fn screener(client: &Client, settings: &Settings) -> Finding {
    if settings.safety.url.is_none() {
        return off("Nothing is screened. safety.url turns that on.");
    }
    // `allow` would hide an outage.
    let mut strict = settings.clone();
    strict.safety.on_outage = OnOutage::Wait;
    let verdict = Screener::new(client.clone(), Health::default())
        .judge(&strict, HARMLESS, None)
        .await
        .map_err(|outage| failure(outage, "Check that a screener is running at safety.url."))?;
    ensure!(
        verdict == Verdict::Allowed,
        "It blocked a harmless greeting. Check safety.url and safety.model."
    );
    ok("It passed a harmless greeting.")
}
