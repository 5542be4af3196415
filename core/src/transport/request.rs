//! A request as an operation asks for it, and its answer. The other end is `maestro_skills.transport`.

use super::rates::Rate;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maestro_providers::http::parse_url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use url::Url;

/// They frame the message or say where it goes, which is the transport's to do.
const RESERVED_HEADERS: [&str; 6] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te"];
/// The headers that follow a redirect to another origin. Any other may hold a credential.
const HARMLESS_HEADERS: [&str; 3] = ["accept", "accept-language", "user-agent"];

#[derive(Deserialize)]
pub struct Request {
    pub method: String,
    pub base_url: Option<String>,
    pub url: String,
    pub params: Vec<(String, String)>,
    pub headers: BTreeMap<String, String>,
    /// In base64.
    pub content: String,
    pub auth: Vec<Auth>,
    pub rate: Option<Rate>,
    /// Of one attempt, in seconds.
    pub timeout: f64,
    pub retries: u32,
    pub idempotent: bool,
}

/// The fields name secrets.
#[derive(Deserialize)]
#[serde(tag = "kind")]
pub enum Auth {
    ApiKey { secret: String, header: String },
    Bearer { secret: String },
    Basic { username: String, password: String },
    OAuth2 { secret: String },
}

/// What is sent to one address, less its credentials.
pub struct Hop {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: bytes::Bytes,
}

pub struct Response {
    pub status: StatusCode,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(rename = "failure")]
    pub reason: String,
    /// A request that is not safe to repeat may have had its effect.
    pub outcome_unknown: bool,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, outcome_unknown: false }
    }
}

impl Request {
    pub fn first_hop(&self, base: Option<&Url>) -> Result<Hop, String> {
        let mut url = match base {
            Some(base) if Url::parse(&self.url).is_err() => {
                let path = self.url.trim_start_matches('/');
                let below = format!("{}/{path}", base.as_str().trim_end_matches('/'));
                parse_url(if self.url.is_empty() { base.as_str() } else { &below })
            }
            _ => parse_url(&self.url),
        }
        .map_err(|_| "the address is not a URL that starts with http:// or https://")?;
        if !self.params.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.params);
        }
        let headers =
            self.headers.iter().map(|(name, value)| header(name, value)).collect::<Result<_, _>>()?;
        let method = self.method.parse().ok().filter(|method| method != Method::CONNECT);
        let body = BASE64_STANDARD.decode(&self.content).map_err(|error| error.to_string())?.into();
        Ok(Hop { method: method.ok_or("that is not an HTTP method")?, url, headers, body })
    }
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let parsed = name.parse().ok().filter(|name: &HeaderName| !RESERVED_HEADERS.contains(&name.as_str()));
    let name = parsed.ok_or_else(|| format!("a request cannot set a header named {name:?}"))?;
    let mut value =
        HeaderValue::from_str(value).map_err(|_| format!("the header `{name}` holds a control character"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

impl Hop {
    /// Where `response` sends this request next, if it is a redirect that is safe to follow.
    pub fn redirected(&self, response: &Response) -> Option<Self> {
        let location = std::str::from_utf8(response.headers.get("location")?.as_bytes()).ok()?;
        let url = self.url.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let mut next =
            Self { method: self.method.clone(), url, headers: self.headers.clone(), body: self.body.clone() };
        match (response.status.as_u16(), &self.method) {
            (301 | 302, &Method::POST) | (303, _) if self.method != Method::HEAD => {
                (next.method, next.body) = (Method::GET, Default::default());
                next.headers.remove("content-type");
            }
            (301..=303 | 307 | 308, _) => {}
            _ => return None,
        }
        if next.url.origin() != self.url.origin() {
            let harmless = self.headers.iter().filter(|(name, _)| HARMLESS_HEADERS.contains(&name.as_str()));
            next.headers = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
            // A body, too, was meant for the first host alone.
            return next.body.is_empty().then_some(next);
        }
        Some(next)
    }
}

impl Response {
    pub fn to_json(&self) -> Value {
        let headers = self.headers.keys().map(|name| {
            let values =
                self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.as_str(), Vec::from_iter(values).join(", "))
        });
        json!({
            "status": self.status.as_u16(),
            "url": self.url.as_str(),
            "headers": BTreeMap::from_iter(headers),
            "content": BASE64_STANDARD.encode(&self.body),
        })
    }
}
