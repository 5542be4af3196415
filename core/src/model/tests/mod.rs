//! The clients against stand-in providers on loopback.

mod dialects;
mod failures;

use super::*;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Response, Uri};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use maestro_config::{Env, Location, ModelSettings, Provider, Setting};
use serde_json::json;
use std::convert::Infallible;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const KEY: &str = "sk-very-secret";

#[derive(Clone)]
enum Answer {
    /// Sent a few bytes at a time, so that lines and characters are split.
    Events(String),
    /// Then nothing more, with the connection open.
    Stall(String),
    Status(u16, &'static [(&'static str, &'static str)], String),
}

#[derive(Clone)]
struct Seen {
    uri: String,
    headers: HeaderMap,
    body: Value,
}

struct StandIn {
    base: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    connections: Arc<AtomicUsize>,
}

impl StandIn {
    /// Repeats its last answer.
    async fn start(answers: impl Into<Vec<Answer>>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let stand_in = Self { base, seen: Arc::default(), connections: Arc::default() };
        let (answers, seen, connections) =
            (answers.into(), stand_in.seen.clone(), stand_in.connections.clone());
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let mut seen = seen.lock().unwrap();
            seen.push(Seen { uri: uri.to_string(), headers, body: serde_json::from_slice(&body).unwrap() });
            answers[seen.len().min(answers.len()) - 1].clone().response()
        };
        let listener = listener.tap_io(move |socket| {
            socket.set_nodelay(true).unwrap();
            connections.fetch_add(1, Ordering::SeqCst);
        });
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        stand_in
    }

    fn settings(&self, provider: Provider) -> ModelSettings {
        let setting = |text: &str| Setting::new(text, Location::default());
        ModelSettings {
            calls_by_schema: false,
            provider,
            model: setting("m"),
            api_base: Some(setting(&self.base)),
            api_key: Some(setting(KEY)),
            api_version: None,
            timeout: Duration::from_secs(120),
            parameters: Map::new(),
            limits: Default::default(),
            at: Location::default(),
        }
    }

    fn models(&self, provider: Provider) -> Models {
        group([self.settings(provider)])
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

impl Answer {
    fn response(self) -> Response<Body> {
        let pieces = |text: String| {
            let pieces = text.as_bytes().chunks(7.max(text.len() / 200)).map(Bytes::copy_from_slice);
            stream::iter(Vec::from_iter(pieces)).map(Ok::<_, Infallible>)
        };
        let events = Response::builder().header("content-type", "text/event-stream");
        match self {
            Self::Events(text) => events.body(Body::from_stream(pieces(text))),
            Self::Stall(text) => events.body(Body::from_stream(pieces(text).chain(stream::pending()))),
            Self::Status(status, headers, body) => {
                let response = Response::builder().status(status);
                headers
                    .iter()
                    .fold(response, |response, (name, value)| response.header(*name, *value))
                    .body(body.into())
            }
        }
        .unwrap()
    }
}

fn group<const N: usize>(settings: [ModelSettings; N]) -> Models {
    Models::new(&settings, &Env::default()).unwrap()
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    let chunk = json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]});
    format!("data: {chunk}\n\n")
}

fn text(content: &str) -> String {
    chunk(json!({"role": "assistant", "content": content}), None)
}

fn stop(reason: &str) -> String {
    chunk(json!({}), Some(reason)) + "data: [DONE]\n\n"
}

fn says(content: &str) -> Answer {
    Answer::Events(text(content) + &stop("stop"))
}

fn hello() -> ModelRequest {
    ModelRequest { messages: vec![Message::User("Hello".into())].into(), ..ModelRequest::default() }
}

type Ending = Result<(Vec<ToolCall>, Usage), String>;

async fn hear(models: &Models, request: ModelRequest) -> (String, Ending) {
    let mut events: Vec<_> = models.reply(request).collect().await;
    let ending = match events.pop().unwrap() {
        Ok(ModelEvent::Done { calls, usage }) => Ok((calls, usage)),
        last => Err(last.unwrap_err().0),
    };
    let texts = events.into_iter().map(|event| match event {
        Ok(ModelEvent::Text(text)) => text,
        Ok(ModelEvent::Restart) => "|".into(),
        other => panic!("{other:?} came before the end"),
    });
    (texts.collect(), ending)
}
