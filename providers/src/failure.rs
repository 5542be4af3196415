//! Why one attempt at a request failed, and whether another is worth making.

use crate::http;
use reqwest::Response;
use serde_json::Value;
use std::time::Duration;

const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Failure {
    /// May quote the provider, and so a key.
    pub reason: String,
    pub kind: Kind,
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    /// A transport error or a 5xx. It may pass, after the wait that the provider asked for.
    Passing(Duration),
    /// Likewise, but the provider works: it is at a limit, or it objects to this request.
    Declined(Duration),
    Lasting,
    TimedOut,
}

impl Failure {
    pub fn passing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), kind: Kind::Passing(Duration::ZERO) }
    }

    pub fn declined(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), kind: Kind::Declined(Duration::ZERO) }
    }

    pub fn lasting(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), kind: Kind::Lasting }
    }

    pub fn timed_out(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), kind: Kind::TimedOut }
    }

    pub fn over_timeout(timeout: Duration) -> Self {
        Self::timed_out(format!("no complete answer within its timeout of {timeout:?}"))
    }

    /// An error that came as an event, after the status said all was well.
    pub fn in_stream(event: &str) -> Self {
        Self::passing(provider_reason(event))
    }

    pub async fn from_response(response: Response) -> Self {
        let (status, wait) = (response.status(), http::retry_after(response.headers()).unwrap_or_default());
        let body = http::body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let mut failure = Self::of_status(status.as_u16(), &String::from_utf8_lossy(&body));
        if let Kind::Passing(asked) | Kind::Declined(asked) = &mut failure.kind {
            *asked = wait;
        }
        failure
    }

    pub fn of_status(status: u16, body: &str) -> Self {
        let kind = match status {
            _ if body.contains("insufficient_quota") => Kind::Lasting,
            408 | 500.. => Kind::Passing(Duration::ZERO),
            409 | 429 => Kind::Declined(Duration::ZERO),
            _ => Kind::Lasting,
        };
        Self { reason: format!("HTTP {status}: {}", provider_reason(body)), kind }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let make = if error.is_timeout() { Self::timed_out } else { Self::passing };
        make(http::describe(error))
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::lasting(format!("the answer is not in this provider's format: {error}"))
    }
}

fn provider_reason(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [
        "/error/message",
        "/0/error/message",
        "/error",
        "/message",
        "/detail",
        "/detail/message",
        "/err_msg",
    ];
    places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body).to_owned()
}
