//! A stand-in for an OpenAI-compatible model, which follows a script and keeps its requests.

use crate::in_time;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

#[derive(Debug, Clone)]
pub enum Answer {
    /// Streamed a word at a time.
    Text(String),
    /// A tool's name and arguments.
    Call(String, Value),
    /// An error with this status.
    Failure(u16),
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Call(tool.into(), arguments)
    }
}

/// Once its script has run out, it answers [`Model::UNSCRIPTED`].
#[derive(Clone)]
pub struct Model {
    /// Such as `http://127.0.0.1:40123/v1`.
    pub api_base: String,
    script: Arc<Mutex<VecDeque<Answer>>>,
    requests: watch::Sender<Vec<Value>>,
    is_held: watch::Sender<bool>,
    first_token: Duration,
    next_token: Duration,
}

impl Model {
    pub const UNSCRIPTED: &str = "Go on, I am listening.";

    pub async fn start() -> Self {
        Self::with_delays(Duration::ZERO, Duration::ZERO).await
    }

    pub async fn with_delays(first_token: Duration, next_token: Duration) -> Self {
        let (listener, address) = crate::listen().await;
        let api_base = format!("http://{address}/v1");
        let (script, requests, is_held) = Default::default();
        let model = Self { api_base, script, requests, is_held, first_token, next_token };
        let router = Router::new().route("/v1/chat/completions", post(complete)).with_state(model.clone());
        crate::serve(listener, router);
        model
    }

    /// An `integrations.yml` that uses this model and goes on with `rest`.
    pub fn integrations(&self, rest: &str) -> String {
        format!(
            "llm: {{provider: openai, model: stand-in, api_key: stand-in-key, api_base: '{}'}}\n{rest}\n",
            self.api_base
        )
    }

    /// Replaces what is left of the script. Each request takes one answer.
    pub fn will(&self, answers: impl IntoIterator<Item = Answer>) {
        *self.script.lock().unwrap() = answers.into_iter().collect();
    }

    /// While it is held, requests are recorded and wait.
    pub fn hold(&self, is_held: bool) {
        self.is_held.send_replace(is_held);
    }

    /// The bodies of the requests so far.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.borrow().clone()
    }

    pub async fn wait_for_requests(&self, count: usize) {
        in_time("the model to be asked", self.requests.subscribe().wait_for(|all| all.len() >= count))
            .await
            .unwrap();
    }
}

async fn complete(State(model): State<Model>, Json(request): Json<Value>) -> Response {
    let answer = model.script.lock().unwrap().pop_front().unwrap_or(Answer::text(Model::UNSCRIPTED));
    model.requests.send_modify(|requests| requests.push(request));
    let id = format!("call_{}", model.requests.borrow().len());
    model.is_held.subscribe().wait_for(|is_held| !is_held).await.unwrap();
    let (deltas, reason): (Vec<_>, _) = match answer {
        Answer::Text(text) => {
            (text.split_inclusive(' ').map(|word| json!({"content": word})).collect(), "stop")
        }
        Answer::Call(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            (
                vec![
                    json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}),
                ],
                "tool_calls",
            )
        }
        Answer::Failure(status) => {
            let error = json!({"error": {"message": "a scripted failure"}});
            return (StatusCode::from_u16(status).unwrap(), Json(error)).into_response();
        }
    };
    let choices = deltas.into_iter().map(|delta| json!({"index": 0, "delta": delta}));
    let choices = choices.chain([json!({"index": 0, "delta": {}, "finish_reason": reason})]);
    let events = choices.map(|choice| format!("data: {}\n\n", json!({"choices": [choice]})));
    model.stream(events.chain(["data: [DONE]\n\n".into()]).collect())
}

impl Model {
    fn stream(&self, events: Vec<String>) -> Response {
        let (first, gap) = (Instant::now() + self.first_token, self.next_token);
        let events = stream::iter(events.into_iter().zip(0..)).then(move |(event, index)| async move {
            if first + gap * index > Instant::now() {
                sleep_until(first + gap * index).await;
            }
            Ok::<_, std::convert::Infallible>(event)
        });
        ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
    }
}
