//! The credential for an MCP server: a fixed header, or an OAuth token from client credentials.

use crate::model::http;
use crate::vault::hide_token;
use maestro_config::{Env, McpAuth, Setting};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use serde_json::Value;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

const MAX_TOKEN_ANSWER_BYTES: usize = 64 << 10;

pub enum Auth {
    None,
    Header(HeaderName, String),
    ClientCredentials { client: Client, url: Url, id: String, secret: String, scope: Option<String> },
}

#[derive(Default)]
pub struct Credential {
    pub headers: HashMap<HeaderName, HeaderValue>,
    pub renew_at: Option<Instant>,
}

impl Auth {
    pub fn new(settings: &McpAuth, env: &Env) -> Result<Self, String> {
        let resolve = |setting: &Setting| setting.resolve(env).map_err(|missing| missing.to_string());
        Ok(match settings {
            McpAuth::None => Self::None,
            McpAuth::Header { name, value } => {
                let name = name.parse().map_err(|_| format!("`{name}` is not a header's name"))?;
                Self::Header(name, resolve(value)?)
            }
            McpAuth::OAuth { client_id, client_secret, token_url, scope } => {
                let url =
                    http::parse_url(&resolve(token_url)?).map_err(|reason| format!("token_url: {reason}"))?;
                let (id, secret) = (resolve(client_id)?, resolve(client_secret)?);
                Self::ClientCredentials { client: http::client(&url)?, url, id, secret, scope: scope.clone() }
            }
        })
    }

    pub async fn credential(&self) -> Result<Credential, String> {
        let (client, url, id, secret, scope) = match self {
            Self::None => return Ok(Credential::default()),
            Self::Header(name, value) => return Credential::new(name.clone(), value, None),
            Self::ClientCredentials { client, url, id, secret, scope } => (client, url, id, secret, scope),
        };
        let mut form =
            vec![("grant_type", "client_credentials"), ("client_id", id), ("client_secret", secret)];
        form.extend(scope.as_deref().map(|scope| ("scope", scope)));
        let failed = |reason: String| format!("no OAuth token: {reason}");
        let response =
            client.post(url.clone()).form(&form).send().await.map_err(http::describe).map_err(failed)?;
        let status = response.status().as_u16();
        let body = http::body(response, MAX_TOKEN_ANSWER_BYTES).await.map_err(failed)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let Some(token) = answer["access_token"].as_str() else {
            return Err(failed(format!("HTTP {status} {}", answer["error"].as_str().unwrap_or_default())));
        };
        // Some of Microsoft's servers give it as text.
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        // Early enough that a call which starts with the token also ends with it.
        let lifetime = seconds.map(|seconds| Duration::from_secs(seconds) / 5 * 4);
        let renew_at = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime));
        Credential::new(AUTHORIZATION, &format!("Bearer {token}"), renew_at)
    }
}

impl Credential {
    fn new(name: HeaderName, value: &str, renew_at: Option<Instant>) -> Result<Self, String> {
        // Without a word such as `Bearer`.
        value.split_whitespace().next_back().into_iter().for_each(hide_token);
        let mut value =
            HeaderValue::from_str(value.trim()).map_err(|_| "its key holds a control character")?;
        value.set_sensitive(true);
        Ok(Self { headers: [(name, value)].into(), renew_at })
    }
}
