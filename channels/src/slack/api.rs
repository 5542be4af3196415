//! Slack's Web API.

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use maestro_core::model::http;
use reqwest::StatusCode;
use serde_json::Value;
use std::num::NonZeroU32;
use std::time::Duration;
use url::Url;

const DEADLINE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Slack allows one post a second in each channel, and short bursts.
const BURST: NonZeroU32 = NonZeroU32::new(3).expect("not zero");
/// Slack's names for a failure of its own. With these, nothing was posted.
const PASSING_ERRORS: [&str; 3] = ["ratelimited", "rate_limited", "service_unavailable"];

pub struct Api {
    client: reqwest::Client,
    base: Url,
    pacing: DefaultKeyedRateLimiter<String>,
}

#[derive(Debug)]
pub struct Failure {
    pub reason: String,
    /// The request had no effect, and may work later.
    is_passing: bool,
    retry_after: Option<Duration>,
}

impl Failure {
    /// How long to wait after this many failures in a row.
    pub fn pause(&self, failures: u32) -> Duration {
        self.retry_after.unwrap_or_else(|| Duration::from_millis(250 << failures.min(10)).min(LONGEST_PAUSE))
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, is_passing: false, retry_after: None }
    }
}

impl Api {
    pub fn new((base, client): (Url, reqwest::Client)) -> Self {
        Self {
            client,
            base,
            pacing: RateLimiter::keyed(Quota::per_second(NonZeroU32::MIN).allow_burst(BURST)),
        }
    }

    /// Tries for as long as Slack is unreachable. A post that may have arrived is not made again.
    pub async fn post(&self, token: &str, channel: &String, post: &Value) {
        for failures in 0.. {
            self.pacing.retain_recent();
            self.pacing.until_key_ready(channel).await;
            let Err(failure) = self.call("chat.postMessage", token, post).await else { return };
            if !failure.is_passing {
                return tracing::error!("slack did not take a reply: {}", failure.reason);
            }
            tracing::warn!("slack will be sent a reply again: {}", failure.reason);
            tokio::time::sleep(failure.pause(failures)).await;
        }
    }

    pub async fn call(&self, method: &str, token: &str, body: &Value) -> Result<Value, Failure> {
        let url = format!("{}/{method}", self.base.as_str().trim_end_matches('/'));
        let request = self.client.post(url).bearer_auth(token).timeout(DEADLINE).body(body.to_string());
        let unsent = |error: reqwest::Error| Failure {
            is_passing: error.is_connect(),
            ..http::describe(error).into()
        };
        let response =
            request.header("content-type", "application/json; charset=utf-8").send().await.map_err(unsent)?;
        let status = response.status();
        let retry_after = http::retry_after(response.headers()).map(|wait| wait.min(Duration::from_hours(1)));
        if !status.is_success() {
            let is_passing = matches!(
                status,
                StatusCode::TOO_MANY_REQUESTS | StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE
            );
            return Err(Failure { reason: format!("it answered {status}"), is_passing, retry_after });
        }
        let answer: Value = response.json().await.map_err(http::describe)?;
        if answer["ok"] == true {
            return Ok(answer);
        }
        let reason = answer["error"].as_str().unwrap_or("no reason was given");
        Err(Failure { reason: reason.into(), is_passing: PASSING_ERRORS.contains(&reason), retry_after })
    }
}
