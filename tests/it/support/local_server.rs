//! The servers that the fake model can pose as: what each serves beside `/v1`, and does with a prompt that is too long.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::model::{Model, Reply, Request};

#[derive(Clone, Default)]
pub enum Pose {
    #[default]
    Hosted,
    Anthropic,
    Ollama {
        context: usize,
        loaded: Option<String>,
    },
    LlamaCpp {
        context: usize,
    },
}

impl Model {
    /// Its models are then listed only under Anthropic's own headers.
    pub fn pose_as_anthropic(&self) {
        self.lock().pose = Pose::Anthropic;
    }

    /// A prompt over `context` tokens is answered, as Ollama would after cutting it, and fails the test.
    pub fn pose_as_ollama(&self, context: usize) {
        self.lock().pose = Pose::Ollama { context, loaded: None };
    }

    /// A prompt over `context` tokens is refused.
    pub fn pose_as_llama_cpp(&self, context: usize) {
        self.lock().pose = Pose::LlamaCpp { context };
    }

    /// How many requests went to the paths beside `/v1`.
    pub fn probes(&self) -> usize {
        self.lock().probes
    }

    /// The refusal, if any, of a prompt that the server cannot hold.
    pub(super) fn check_context(&self, request: &Request) -> Option<Reply> {
        let tokens = request.prompt_tokens();
        let mut inner = self.lock();
        match inner.pose {
            Pose::Ollama { context, .. } if tokens > context => {
                inner.refused.push(format!("Ollama silently cut a prompt of {tokens} tokens to {context}"));
                None
            }
            Pose::LlamaCpp { context } if tokens > context => {
                let message = format!(
                    "request ({tokens} tokens) exceeds the available context size ({context} tokens), try increasing it"
                );
                let error = json!({ "code": 400, "message": message, "type": "exceed_context_size_error" });
                Some(Reply::Error(400, json!({ "error": error })))
            }
            _ => None,
        }
    }

    fn probed(&self) -> Pose {
        let mut inner = self.lock();
        inner.probes += 1;
        inner.pose.clone()
    }
}

pub fn routes() -> Router<Model> {
    Router::new().route("/api/ps", get(loaded)).route("/api/generate", post(load)).route("/props", get(props))
}

async fn loaded(State(model): State<Model>) -> Response {
    let Pose::Ollama { context, loaded } = model.probed() else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let entry = |name| json!({ "name": format!("{name}:latest"), "context_length": context });
    Json(json!({ "models": Vec::from_iter(loaded.map(entry)) })).into_response()
}

async fn load(State(model): State<Model>, Json(body): Json<Value>) -> Response {
    let Pose::Ollama { context, .. } = model.probed() else { return StatusCode::NOT_FOUND.into_response() };
    model.lock().pose = Pose::Ollama { context, loaded: body["model"].as_str().map(Into::into) };
    Json(json!({ "model": body["model"], "response": "", "done": true, "done_reason": "load" }))
        .into_response()
}

async fn props(State(model): State<Model>) -> Response {
    let Pose::LlamaCpp { context } = model.probed() else { return StatusCode::NOT_FOUND.into_response() };
    Json(json!({ "default_generation_settings": { "n_ctx": context }, "total_slots": 4 })).into_response()
}
