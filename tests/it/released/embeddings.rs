//! The embedding model that made the fixtures' vectors: a bag of hashed words. It must not change.

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::serve;

pub const MODEL: &str = "bag-of-words";
const DIMENSIONS: usize = 64;

/// Returns its URL.
pub async fn start() -> String {
    format!("{}/v1", serve(Router::new().route("/v1/embeddings", post(answer))).await)
}

async fn answer(Json(request): Json<Value>) -> Json<Value> {
    let texts = request["input"].as_array().unwrap().iter().enumerate();
    let data =
        texts.map(|(index, text)| json!({ "index": index, "embedding": embed(text.as_str().unwrap()) }));
    Json(json!({ "data": Vec::from_iter(data) }))
}

fn embed(text: &str) -> Vec<f32> {
    let mut vector = vec![0.0; DIMENSIONS];
    for word in text.to_lowercase().split_whitespace() {
        let hash = appliance::text::hash(word);
        for (bit, value) in vector.iter_mut().enumerate() {
            *value += if hash[bit / 8] >> (bit % 8) & 1 == 1 { 1.0 } else { -1.0 };
        }
    }
    vector
}
