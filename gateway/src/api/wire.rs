//! Reading a request's parts, and the one shape of an error.

use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maestro_core::ConversationId;
use maestro_core::store::StoreError;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::time::Duration;

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(10);

/// The conversation that the path names.
pub struct Named(pub ConversationId);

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
pub struct Query<T>(pub T);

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
    pub body: Value,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self { status, body: json!({"error": code, "message": message.to_string()}) }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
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
pub fn one_line(name: String, what: &str) -> Result<String, ApiError> {
    let unfit = || ApiError::bad_request(format!("{what} must have no control characters"));
    Some(name).filter(|name| !name.contains(char::is_control)).ok_or_else(unfit)
}

/// Whatever its content type says.
pub async fn read_object(body: Body) -> Result<Map<String, Value>, ApiError> {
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
