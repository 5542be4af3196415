//! Why a request was not served, in the words that its sender and the log get.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use maestro_core::store::StoreError;
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

/// A flood of refused requests must not become a flood in the log.
static LOG_ALLOWANCE: LazyLock<DefaultDirectRateLimiter> = LazyLock::new(|| {
    let count = |count| NonZeroU32::new(count).expect("not zero");
    RateLimiter::direct(Quota::per_second(count(2)).allow_burst(count(50)))
});

static COUNTS: Mutex<BTreeMap<(&'static str, Code), u64>> = Mutex::new(BTreeMap::new());

/// Since the start, by channel and code.
pub fn refusals() -> Vec<((&'static str, String), u64)> {
    let name = |code| serde_json::json!(code).as_str().unwrap_or_default().into();
    COUNTS.lock().iter().map(|(&(channel, code), &count)| ((channel, name(code)), count)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadRequest,
    Unauthorized,
    Forbidden,
    UnknownToken,
    Timeout,
    TooLarge,
    RateLimited,
    Unavailable,
}

/// Its message never quotes the request, so it is safe to log.
#[derive(Debug, Serialize)]
pub struct Refusal {
    #[serde(rename = "error")]
    pub code: Code,
    pub message: String,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
    /// For `WWW-Authenticate`.
    #[serde(skip)]
    challenge: Option<&'static str>,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None, challenge: None }
    }

    pub fn unauthorized(challenge: &'static str, message: &str) -> Self {
        Self { challenge: Some(challenge), ..Self::new(Code::Unauthorized, message) }
    }

    pub fn rate_limited(message: impl Into<String>, wait: Duration) -> Self {
        Self { retry_after: Some(wait.as_secs() + 1), ..Self::new(Code::RateLimited, message) }
    }

    pub fn stopping() -> Self {
        Self::new(Code::Unavailable, "the service is stopping")
    }

    pub fn logged(self, channel: &'static str) -> Self {
        *COUNTS.lock().entry((channel, self.code)).or_default() += 1;
        if LOG_ALLOWANCE.check().is_ok() {
            tracing::warn!("{channel} refused a request: {}", self.message);
        }
        self
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "the store failed");
        Self::new(Code::Unavailable, "the store failed; the daemon's log says why")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.code {
            Code::BadRequest => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden | Code::UnknownToken => StatusCode::FORBIDDEN,
            Code::Timeout => StatusCode::REQUEST_TIMEOUT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = (status, Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        headers.extend(self.challenge.map(|text| (header::WWW_AUTHENTICATE, HeaderValue::from_static(text))));
        response
    }
}
