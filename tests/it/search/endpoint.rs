//! An OpenAI-compatible `/v1/embeddings` that knows a few synonyms, and refuses what real ones refuse.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;

use crate::support::model::Gate;
use crate::support::{serve, until};

pub const KEY: &str = "sk-CANARY-embeddings";
/// Finds unrelated texts unrelated.
pub const SMALL: &str = "small";
/// Finds any two texts about 0.8 alike, as the E5 models do.
pub const LARGE: &str = "large";

const SYNONYMS: [&[&str]; 4] = [
    &["dentist", "gnashers"],
    &["plumber", "spigot"],
    &["bookkeeper", "beancounter"],
    &["barber", "tonsorial"],
];

#[derive(Default)]
pub struct Behaviour {
    /// Each request's texts.
    pub asked: Vec<Vec<String>>,
    pub status: Option<u16>,
    /// Given with status 200 in place of the answer.
    pub body: Option<&'static str>,
    /// The status for a request that mentions this word.
    pub chokes_on: Option<(&'static str, u16)>,
    pub holds: Option<(&'static str, Gate)>,
    pub dimensions: Option<usize>,
    malformed: usize,
}

pub struct Endpoint {
    pub url: String,
    behaviour: Arc<Mutex<Behaviour>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    model: String,
    input: Vec<String>,
}

impl Endpoint {
    pub async fn start() -> Self {
        let behaviour = Arc::<Mutex<Behaviour>>::default();
        let routes = Router::new().route("/v1/embeddings", post(answer)).with_state(behaviour.clone());
        Self { url: format!("{}/v1", serve(routes).await), behaviour }
    }

    pub fn lock(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }

    /// Holds up the requests that mention `word`.
    pub fn hold(&self, word: &'static str) -> Gate {
        self.lock().holds.insert((word, Gate::default())).1.clone()
    }

    pub fn times_asked(&self, word: &str) -> usize {
        self.lock().asked.iter().filter(|texts| texts.concat().contains(word)).count()
    }

    pub async fn asked(&self, word: &str) {
        until(&format!("{word} to be embedded"), || (self.times_asked(word) > 0).then_some(())).await;
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.lock().malformed == 0, "the endpoint refused requests");
    }
}

async fn answer(
    State(behaviour): State<Arc<Mutex<Behaviour>>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    // Real errors quote the key and the text too.
    let error = |status| {
        (StatusCode::from_u16(status).unwrap(), format!("{KEY} cannot embed {body}")).into_response()
    };
    let request = serde_json::from_str::<Request>(&body).ok().filter(|Request { model, input }| {
        headers.get("authorization").is_some_and(|value| *value == format!("Bearer {KEY}"))
            && [SMALL, LARGE].contains(&model.as_str())
            && (1..=32).contains(&input.len())
            && input.iter().all(|text| !text.trim().is_empty())
    });
    let (Request { model, input }, gate, dimensions) = {
        let mut behaviour = behaviour.lock().unwrap();
        let Some(request) = request else {
            behaviour.malformed += 1;
            return error(400);
        };
        behaviour.asked.push(request.input.clone());
        let choked = behaviour.chokes_on.filter(|(word, _)| body.contains(word)).map(|(_, status)| status);
        if let Some(status) = behaviour.status.or(choked) {
            return error(status);
        }
        if let Some(body) = behaviour.body {
            return body.into_response();
        }
        (request, behaviour.holds.clone().filter(|(word, _)| body.contains(word)), behaviour.dimensions)
    };
    if let Some((_, gate)) = gate {
        gate.opened().await;
    }
    let dimensions = dimensions.unwrap_or(if model == SMALL { 384 } else { 3072 });
    // Only `index` says which is which.
    let data = input
        .iter()
        .enumerate()
        .rev()
        .map(|(index, text)| json!({ "index": index, "embedding": embed(&model, text, dimensions) }));
    Json(json!({ "object": "list", "data": Vec::from_iter(data) })).into_response()
}

fn embed(model: &str, text: &str, dimensions: usize) -> Vec<f32> {
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3).collect();
    let mut vector = vec![0.0; dimensions];
    let mut add = |idea: &str, weight: f32| {
        let mut hasher = DefaultHasher::new();
        (model, idea).hash(&mut hasher);
        let mut rng = fastrand::Rng::with_seed(hasher.finish());
        vector.iter_mut().for_each(|value| *value += weight * (rng.f32() - 0.5));
    };
    add("", if model == SMALL { 0.1 } else { 2.0 });
    for word in &words {
        add(
            SYNONYMS.iter().find(|same| same.contains(word)).map_or(word, |same| same[0]),
            (words.len() as f32).sqrt().recip(),
        );
    }
    vector
}
