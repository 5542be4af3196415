//! HTTP clients for the services that a project names.

use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, Response, Url, redirect};
use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

/// Enough for one lost SYN and a TLS handshake across the world.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Under the idle limits of common NATs and load balancers.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "its address is not a URL that starts with http:// or https://".into())
}

/// Where every client of ours begins.
pub fn builder() -> ClientBuilder {
    crate::tls::install();
    Client::builder()
        .user_agent(concat!("maestro/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
}

/// A client for the origin of `url` alone, which keeps its connections open.
pub fn client(url: &Url) -> Result<Client, String> {
    // Keys travel in headers that reqwest would pass on to another host.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let follow = attempt.url().origin() == origin && attempt.previous().len() < 4;
        if follow { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = builder()
        .redirect(redirects)
        .pool_idle_timeout(Duration::from_secs(600))
        .tcp_keepalive(KEEP_ALIVE)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .http2_keep_alive_while_idle(true);
    if url.scheme() == "http" {
        // Reading the system's certificates is most of the cost of a client.
        builder = builder.tls_certs_only([]);
        // Each request of a burst has had a connection of its own, and without TLS a new one is cheap.
        builder = builder.pool_idle_timeout(Duration::from_secs(30));
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(describe)
}

/// The error and its causes, without the URL, which may hold a key.
pub fn describe(error: reqwest::Error) -> String {
    causes(&error.without_url())
}

pub fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The wait that an answer asks for: in milliseconds, in seconds, or until a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| Duration::try_from_secs_f64(text(name)?.parse().ok()?).ok();
    number("retry-after-ms").map(|wait| wait / 1000).or_else(|| number("retry-after")).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text("retry-after")?).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

/// The whole body, unless it has more than `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(format!("the answer is over the limit of {limit} bytes"));
        }
    }
    Ok(body)
}
