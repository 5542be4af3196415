//! One model's address, credentials and parameters.

use super::Failure;
use super::{ModelError, anthropic, http, openai};
use maestro_config::{Env, MissingVariable, ModelSettings, Provider, Setting};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Response, Url};
use serde_json::{Map, Value};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const MAX_REASON_CHARS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Completions,
    Responses,
    Messages,
    Embeddings,
}

pub struct Endpoint {
    pub provider: Provider,
    pub model: String,
    /// In the provider's own spelling.
    pub parameters: Map<String, Value>,
    pub timeout: Duration,
    pub calls_by_schema: bool,
    needs_responses: AtomicBool,
    key: Option<String>,
    /// An unusable address or key fails each request, so that the rest of the group still serves.
    route: Result<Route, String>,
}

struct Route {
    client: Client,
    base: Url,
    headers: HeaderMap,
}

impl Endpoint {
    pub fn new(settings: &ModelSettings, env: &Env) -> Result<Self, MissingVariable> {
        let resolve = |setting: &Option<Setting>| setting.as_ref().map(|set| set.resolve(env)).transpose();
        let (provider, model) = (settings.provider, settings.model.resolve(env)?);
        let key = resolve(&settings.api_key)?.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let base = match (resolve(&settings.api_base)?, provider) {
            (Some(base), _) => base,
            (None, Provider::Azure) => Setting::new("${AZURE_API_BASE}", settings.at.clone()).resolve(env)?,
            (None, Provider::OpenAi) => "https://api.openai.com/v1".into(),
            (None, Provider::Anthropic) => "https://api.anthropic.com".into(),
            (None, Provider::Gemini) => "https://generativelanguage.googleapis.com/v1beta/openai".into(),
            (None, Provider::Mistral) => "https://api.mistral.ai/v1".into(),
            (None, Provider::Ollama) => "http://localhost:11434".into(),
            (None, Provider::SelfHosted | Provider::Builtin) => String::new(),
        };
        let version = resolve(&settings.api_version)?.or_else(|| env.get("AZURE_API_VERSION"));
        let route = http::parse_url(&base).and_then(|base| {
            let base = complete_base(base, provider, &model, version.as_deref());
            Ok(Route { client: http::client(&base)?, base, headers: headers(provider, key.as_deref())? })
        });
        let parameters = match provider {
            Provider::Anthropic => anthropic::parameters(&model, &settings.parameters),
            _ => openai::parameters(provider, &settings.parameters),
        };
        let ModelSettings { timeout, calls_by_schema, .. } = *settings;
        let needs_responses = false.into();
        let endpoint =
            Self { provider, model, parameters, timeout, calls_by_schema, needs_responses, key, route };
        if let Err(reason) = &endpoint.route {
            tracing::error!(
                "{}:{}: {}",
                settings.at.file.display(),
                settings.at.line,
                endpoint.error(reason)
            );
        }
        Ok(endpoint)
    }

    /// The one for replies.
    pub fn api(&self) -> Api {
        match self.provider {
            Provider::Anthropic => Api::Messages,
            Provider::OpenAi | Provider::Azure if self.needs_responses.load(Relaxed) => Api::Responses,
            _ => Api::Completions,
        }
    }

    /// Only the provider can tell that this is needed, since a deployment's name says nothing of its model.
    pub fn move_to_responses(&self) {
        if !self.needs_responses.swap(true, Relaxed) {
            tracing::info!("model {} asks for the Responses API", self.model);
        }
    }

    /// Gives only a response whose status is a success.
    pub async fn post(&self, api: Api, body: Vec<u8>) -> Result<Response, Failure> {
        let Route { client, base, headers } = self.route.as_ref().map_err(Failure::lasting)?;
        let (mut url, folder) = (base.clone(), base.path().trim_end_matches('/'));
        url.set_path(&match (api, folder.split_once("/openai/deployments/")) {
            (Api::Completions, _) => format!("{folder}/chat/completions"),
            (Api::Messages, _) => format!("{folder}/messages"),
            (Api::Embeddings, _) => format!("{folder}/embeddings"),
            (Api::Responses, None) => format!("{folder}/responses"),
            // Azure has it under no deployment, and in few of its dated versions.
            (Api::Responses, Some((root, _))) => format!("{root}/openai/v1/responses"),
        });
        if api == Api::Responses && self.provider == Provider::Azure {
            url.set_query(None);
        }
        let response = client.post(url).headers(headers.clone()).body(body).send().await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(Failure::from_response(response).await)
        }
    }

    /// Names the model, on one short line that is safe to log.
    pub fn error(&self, reason: &str) -> ModelError {
        let reason = self.key.as_ref().map_or_else(|| reason.to_owned(), |key| reason.replace(key, "[key]"));
        let reason =
            reason.trim().chars().take(MAX_REASON_CHARS).map(|c| if c.is_control() { ' ' } else { c });
        ModelError(format!("model {}: {}", self.model, reason.collect::<String>()))
    }
}

/// Adds the part of the path that people leave out of `api_base`.
fn complete_base(mut base: Url, provider: Provider, model: &str, version: Option<&str>) -> Url {
    let path = base.path().trim_end_matches('/').to_owned();
    match provider {
        Provider::Anthropic | Provider::Ollama | Provider::Mistral if !path.ends_with("/v1") => {
            base.set_path(&format!("{path}/v1"));
        }
        Provider::Azure if !path.ends_with("/openai/v1") => {
            let version = version.filter(|version| *version != "v1");
            if !path.contains("/openai/deployments/") {
                let rest = version.map_or("v1".into(), |_| format!("deployments/{model}"));
                base.set_path(&format!("{}/openai/{rest}", path.trim_end_matches("/openai")));
            }
            if let Some(version) = version {
                base.query_pairs_mut().append_pair("api-version", version);
            }
        }
        _ => {}
    }
    base
}

fn headers(provider: Provider, key: Option<&str>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if provider == Provider::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    let names: &[_] = match provider {
        // Its SDK has moved to the second, and gateways in front of it may know only the first.
        Provider::Anthropic => &["x-api-key", "authorization"],
        Provider::Azure => &["api-key"],
        _ => &["authorization"],
    };
    let Some(key) = key else { return Ok(headers) };
    for &name in names {
        let value = if name == "authorization" { format!("Bearer {key}") } else { key.to_owned() };
        let mut value = HeaderValue::try_from(value).map_err(|_| "its key holds a control character")?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}
