//! The admin API, under `/api/`.

mod calls;
mod catalog;
mod conversations;
mod events;
mod people;
mod project;
mod recordings;
mod talk;
mod test_case;
mod wire;

pub use wire::{ApiError, parse_object, read_body};

use crate::admin_token::AdminToken;
use crate::observe::Observer;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use maestro_channels::{Channels, Inspector};
use maestro_core::{Agent, Medium};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use wire::{Named, Query, one_line, read_object};

const TEXT_CHANNELS: [&str; 6] = ["rest", "websocket", "socketio", "slack", "chat", conversations::CONSOLE];
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// On the console and on the API alike.
const SAFETY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

type Answer = Result<Json<Value>, ApiError>;

#[derive(Clone)]
pub struct Admin {
    agent: Agent,
    channels: Arc<Channels>,
    observer: Observer,
    inspector: Arc<OnceCell<Inspector>>,
    stopping: CancellationToken,
}

/// With `/metrics` and the console.
pub fn routes(
    token: &AdminToken,
    channels: &Arc<Channels>,
    observer: &Observer,
    stopping: &CancellationToken,
) -> Router {
    let admitter = token.clone();
    let guard = from_fn(move |request: Request, next: Next| {
        let admitted = admitter.admit(request.headers());
        async move {
            match admitted {
                Ok(()) => next.run(request).await,
                Err(refusal) => refusal.into_response(),
            }
        }
    });
    let (agent, channels, observer, stopping) =
        (channels.agent(), channels.clone(), observer.clone(), stopping.clone());
    Router::new()
        .route("/metrics", get(metrics))
        .route(
            "/api/openapi.json",
            get(async || ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
        .route("/api/overview", get(overview))
        .route("/api/project", get(project::show))
        .route("/api/events", get(events::stream))
        .route("/api/conversations", get(conversations::list))
        .route("/api/conversations/{id}", get(conversations::show).delete(people::erase_conversation))
        .route("/api/conversations/{id}/state", get(conversations::standing))
        .route("/api/conversations/{id}/prompts/{seq}", get(conversations::prompt))
        .route("/api/conversations/{id}/recordings/{name}", get(recordings::serve))
        .route("/api/conversations/{id}/messages", post(conversations::speak))
        .route("/api/conversations/{id}/test", post(test_case::save))
        .route("/api/people/{person}", get(people::export).delete(people::erase))
        .route("/api/calls", post(calls::place))
        .route("/api/talk", post(talk::prepare))
        .route("/api/talk/{call}", get(talk::connect))
        .with_state(Admin { agent: agent.clone(), channels, observer, inspector: Arc::default(), stopping })
        .merge(catalog::routes(agent.tools()))
        .route_layer(guard)
        .merge(catalog::callback(agent.tools()))
        .merge(crate::console::routes(token.clone()))
        .route_layer(map_response(async |mut response: Response| {
            for (name, value) in SAFETY_HEADERS {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
            response
        }))
}

pub fn medium_of(channel: &str) -> Medium {
    if TEXT_CHANNELS.contains(&channel) { Medium::Text } else { Medium::Voice }
}

async fn metrics(State(admin): State<Admin>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, METRICS_TYPE)], admin.observer.metrics(&admin.channels))
}

#[derive(Deserialize)]
struct Window {
    minutes: Option<u32>,
}

async fn overview(State(admin): State<Admin>, Query(Window { minutes }): Query<Window>) -> Json<Value> {
    let mut overview = admin.observer.overview(minutes.unwrap_or(60));
    (overview["calls"], overview["providers"]) =
        (json!(admin.channels.calls_in_hand()), json!(maestro_core::health()));
    overview["most_calls"] = json!(admin.agent.project().integrations.limits.concurrent_calls);
    Json(overview)
}
