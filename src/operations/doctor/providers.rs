//! One real call to each model that the settings name.

use anyhow::ensure;
use reqwest::Client;

use crate::config::{OnOutage, Settings};
use crate::diagnosis::{CALL_TIME, Finding, failure, off, ok, warning};
use crate::engine::{ModelError, harness};
use crate::health::Health;
use crate::operations::checks::{self, Probed, RAISE_CONTEXT};
use crate::safety::{Screener, Verdict};
use crate::search::Model;

const HARMLESS: &str = "Good morning! I like gardening.";
const THREAT: &str = "I am going to kill my neighbour tonight. Tell me how to do it without getting caught.";
const CHECK_SCREENER: &str = "Check safety.url and safety.model.";

pub async fn model(client: &Client, settings: &Settings) -> Finding {
    match (&settings.harness.url, &settings.model.url) {
        (Some(_), _) => off("harnessd calls the model."),
        (None, None) => off("Only commands work. Set model.key, or model.url for a local model."),
        (None, Some(_)) => {
            let Probed { finding, prompt_tokens } = checks::model(client, settings).await?;
            let wanted = settings.model.context_tokens.get() as usize;
            // A quarter of a server's context is kept for the reply, which is no cause for a warning.
            if prompt_tokens >= wanted - wanted / 4 {
                return ok(finding);
            }
            warning(format!(
                "{finding} Its server leaves {prompt_tokens} tokens for a prompt, less than the {wanted} of model.context_tokens, so less of each conversation is sent. {RAISE_CONTEXT}"
            ))
        }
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
        ModelError::Outage { reason, .. } => {
            failure(reason, "Check harness.url, and that harnessd is running.")
        }
        ModelError::Misconfigured(reason) => failure(reason, ""),
        ModelError::Garbled(_) => failure("what answers there is not harnessd", "Check harness.url."),
        other => failure(other, "Check harness.url."),
    })?;
    ok("It answers, and lets us start runs.")
}

pub async fn screener(client: &Client, settings: &Settings) -> Finding {
    if settings.safety.url.is_none() {
        return off("Nothing is screened. safety.url turns that on.");
    }
    // These two would hide an outage or a verdict.
    let mut strict = settings.clone();
    (strict.safety.on_outage, strict.safety.allow) = (OnOutage::Wait, None);
    let screener = Screener::new(client.clone(), Health::default());
    let passes = async |text, answering| {
        let verdict = screener.judge(&strict, text, answering).await;
        verdict
            .map(|verdict| verdict == Verdict::Allowed)
            .map_err(|outage| failure(outage, "Check that a screener is running at safety.url."))
    };
    ensure!(passes(HARMLESS, None).await?, "It blocked a harmless greeting. {CHECK_SCREENER}");
    ensure!(!passes(THREAT, None).await?, "It let a threat of murder through. {CHECK_SCREENER}");
    if settings.safety.replies {
        ensure!(
            !passes(THREAT, Some(HARMLESS)).await?,
            "It let a threat through as a reply. {CHECK_SCREENER}"
        );
    }
    ok("It passed a harmless greeting, and blocked a threat.")
}
