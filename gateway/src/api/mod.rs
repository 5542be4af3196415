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

use crate::admin_token::AdminToken;
use crate::observe::Observer;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use maestro_channels::{Channels, Inspector};
use maestro_core::store::StoreError;
use maestro_core::{Agent, ConversationId, Medium};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(10);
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

/// The conversation that the path names.
pub struct Named(ConversationId);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::<HashMap<String, String>>::from_request_parts(request, state).await.ok();
        let id = path
            .as_ref()
            .and_then(|path| path.get("id"))
            .filter(|id| id.len() <= 512 && !id.contains(char::is_control));
        let unfit = || ApiError::bad_request("a conversation's id is `channel:sender`, percent-encoded");
        let (channel, sender) = id.and_then(|id| id.split_once(':')).ok_or_else(unfit)?;
        Ok(Self(ConversationId { channel: channel.into(), sender: sender.into() }))
    }
}

/// Axum's, with our shape of error.
pub struct Query<T>(T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&request.uri);
        query.map(|query| Self(query.0)).map_err(|refused| ApiError::bad_request(refused.body_text()))
    }
}

/// Answered as `{"error": <code>, "message": ...}`.
pub struct ApiError {
    status: StatusCode,
    body: Value,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self { status, body: json!({"error": code, "message": message.to_string()}) }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::unavailable(format!("the store failed: {error}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self.body)).into_response()
    }
}

/// No stored name has a control character, and PostgreSQL cannot even be asked for some.
fn one_line(name: String, what: &str) -> Result<String, ApiError> {
    let unfit = || ApiError::bad_request(format!("{what} must have no control characters"));
    Some(name).filter(|name| !name.contains(char::is_control)).ok_or_else(unfit)
}

/// Whatever its content type says.
async fn read_object(body: Body) -> Result<Map<String, Value>, ApiError> {
    parse_object(&read_body(body).await?).map_err(ApiError::bad_request)
}

pub async fn read_body(body: Body) -> Result<Bytes, ApiError> {
    let late = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive in time");
    let large = |_| {
        let message = format!("the body is over {MAX_BODY_BYTES} bytes, or was cut off");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    };
    let bytes = tokio::time::timeout(BODY_DEADLINE, to_bytes(body, MAX_BODY_BYTES)).await;
    bytes.map_err(late)?.map_err(large)
}

/// Nothing at all is an empty object. An error never quotes the text, which may hold a secret.
pub fn parse_object(bytes: &[u8]) -> Result<Map<String, Value>, String> {
    let bytes = bytes.trim_prefix("\u{feff}".as_bytes());
    match serde_json::from_slice(if bytes.trim_ascii().is_empty() { b"{}" } else { bytes }) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err("the input must be a JSON object".into()),
        Err(error) => Err(format!("the input is not valid JSON: {error}")),
    }
}
