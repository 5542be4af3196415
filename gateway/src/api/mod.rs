//! The admin API, under `/api/`.

mod catalog;

use crate::admin_token::AdminToken;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use maestro_core::Agent;
use serde_json::{Map, Value, json};
use std::time::Duration;

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(10);

pub fn routes(token: AdminToken, agent: &Agent) -> Router {
    let guard = from_fn(move |request: Request, next: Next| {
        let admitted = token.admit(request.headers());
        async move {
            match admitted {
                Ok(()) => next.run(request).await,
                Err(refusal) => refusal.into_response(),
            }
        }
    });
    catalog::routes(agent.tools()).route_layer(guard).merge(catalog::callback(agent.tools()))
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
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self.body)).into_response()
    }
}

/// Whatever its content type says.
async fn read_object(body: Body) -> Result<Map<String, Value>, ApiError> {
    let late = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive in time");
    let large = |_| {
        let message = format!("the body is over {MAX_BODY_BYTES} bytes, or was cut off");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    };
    let bytes = tokio::time::timeout(BODY_DEADLINE, to_bytes(body, MAX_BODY_BYTES)).await;
    parse_object(&bytes.map_err(late)?.map_err(large)?).map_err(ApiError::bad_request)
}

/// Nothing at all is an empty object. An error never quotes the text, which may hold a secret.
pub fn parse_object(bytes: &[u8]) -> Result<Map<String, Value>, String> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice(if bytes.trim_ascii().is_empty() { b"{}" } else { bytes }) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err("the input must be a JSON object".into()),
        Err(error) => Err(format!("the input is not valid JSON: {error}")),
    }
}
