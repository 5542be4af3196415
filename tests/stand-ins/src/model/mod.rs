//! A stand-in for a hosted model, which follows a script and keeps its requests.

mod dialect;

use crate::in_time;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use dialect::Dialect;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

#[derive(Debug, Clone)]
pub enum Answer {
    /// The text is streamed a word at a time. A call is a tool's name and arguments.
    Reply { text: String, calls: Vec<(String, Value)> },
    /// An error with this status.
    Failure(u16),
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self::Reply { text: text.into(), calls: Vec::new() }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Reply { text: String::new(), calls: vec![(tool.into(), arguments)] }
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
    embedded: Arc<Mutex<Vec<String>>>,
    first_token: Duration,
    next_token: Duration,
}

impl Model {
    pub const UNSCRIPTED: &str = "Go on, I am listening.";
    pub const KEY: &str = "stand-in-key";

    pub async fn start() -> Self {
        Self::with_delays(Duration::ZERO, Duration::ZERO).await
    }

    pub async fn with_delays(first_token: Duration, next_token: Duration) -> Self {
        let (listener, address) = crate::listen().await;
        let api_base = format!("http://{address}/v1");
        let (script, requests, is_held, embedded) = Default::default();
        let model = Self { api_base, script, requests, is_held, embedded, first_token, next_token };
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/messages", post(complete))
            .route("/openai/deployments/stand-in/chat/completions", post(complete))
            .route("/v1/embeddings", post(embed))
            .with_state(model.clone());
        crate::serve(listener, router);
        model
    }

    /// An `integrations.yml` that uses this model and goes on with `rest`.
    pub fn integrations(&self, rest: &str) -> String {
        format!(
            "llm: {{provider: openai, model: stand-in, api_key: {}, api_base: '{}'}}\n{rest}\n",
            Self::KEY,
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

    /// Like [`Model::requests`], and forgets them.
    pub fn take_requests(&self) -> Vec<Value> {
        self.requests.send_replace(Vec::new())
    }

    /// The texts that it has embedded since this was last called.
    pub fn take_embedded(&self) -> Vec<String> {
        std::mem::take(&mut self.embedded.lock().unwrap())
    }

    pub async fn wait_for_requests(&self, count: usize) {
        in_time("the model to be asked", self.requests.subscribe().wait_for(|all| all.len() >= count))
            .await
            .unwrap();
    }
}

async fn complete(
    State(model): State<Model>,
    uri: Uri,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let dialect = Dialect::of(&uri);
    if let Err(reason) = dialect.check(&uri, &headers, &request) {
        return failure(400, &reason);
    }
    let answer = model.script.lock().unwrap().pop_front().unwrap_or(Answer::text(Model::UNSCRIPTED));
    model.requests.send_modify(|requests| requests.push(request));
    let id = format!("call_{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
    model.is_held.subscribe().wait_for(|is_held| !is_held).await.unwrap();
    match answer {
        Answer::Reply { text, calls } => model.stream(dialect.events(&id, &text, &calls)),
        Answer::Failure(status) => failure(status, "a scripted failure"),
    }
}

fn failure(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"message": message}}))).into_response()
}

/// A text's vector says only whether it speaks of dogs.
async fn embed(State(model): State<Model>, Json(request): Json<Value>) -> Json<Value> {
    let texts: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
    let vectors = texts.iter().enumerate().map(|(index, text)| {
        let is_about_dogs = text.contains("dog") || text.contains("puppy");
        json!({"index": index, "embedding": if is_about_dogs { [1, 0] } else { [0, 1] }})
    });
    let answer = json!({"data": vectors.collect::<Vec<_>>()});
    model.embedded.lock().unwrap().extend(texts);
    Json(answer)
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
