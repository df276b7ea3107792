//! One real call to each model that the settings name.

use anyhow::ensure;
use reqwest::Client;
use serde_json::{Value, json};

use super::{Finding, off, ok};
use crate::config::{OnOutage, Settings};
use crate::engine::{Fault, harness};
use crate::health::Health;
use crate::http;
use crate::operations::checks::{self, CALL_TIME, failure};
use crate::safety::{Screener, Verdict};

const HARMLESS: &str = "Good morning! I like gardening.";
const ANSWER_BYTES: usize = 1 << 20;

pub async fn model(client: &Client, settings: &Settings) -> Finding {
    match (&settings.harness.url, &settings.model.url) {
        (Some(_), _) => off("harnessd calls the model."),
        (None, None) => off("Only commands work. Set model.key, or model.url for a local model."),
        (None, Some(_)) => ok(checks::model(client, settings).await?),
    }
}

pub async fn embeddings(client: &Client, settings: &Settings) -> Finding {
    let Some((url, name)) = settings.embeddings.active() else {
        return off("Search goes by keywords alone. embeddings.model adds meaning.");
    };
    let body = json!({ "model": name, "input": [HARMLESS] });
    let mut request = client.post(url.join(&["embeddings"])).timeout(CALL_TIME).json(&body);
    if let Some(key) = &settings.embeddings.key {
        request = request.bearer_auth(key.expose());
    }
    let response = request.send().await.map_err(|error| {
        failure(
            format!("{url}: {}", http::describe(error)),
            "Check embeddings.url, and that the server there is running.",
        )
    })?;
    let status = response.status();
    let fix = match status.as_u16() {
        401 | 403 => "Check embeddings.key.",
        429 | 500.. => "Try again later, or look at the provider's status or log.",
        _ => "Check embeddings.model and embeddings.url, which usually ends in /v1.",
    };
    // No part of the body is shown: it may quote the key.
    ensure!(status.is_success(), "{url} answered {status}. {fix}");
    let body = http::body(response, ANSWER_BYTES, CALL_TIME).await.map_err(|error| failure(error, fix))?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let dimensions = answer["data"][0]["embedding"].as_array().map_or(0, Vec::len);
    ensure!(dimensions > 0, "The answer from {url} holds no embedding. {fix}");
    ok(format!("{name} gives {dimensions} dimensions."))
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
