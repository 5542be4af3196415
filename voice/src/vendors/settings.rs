//! From an engine's entry to an address and a credential.

use crate::Error;
use crate::link::{Poster, Target};
use maestro_config::{Env, Setting, SpeechEngine};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub engine: &'a SpeechEngine,
    pub env: &'a Env,
}

/// The header that carries the key, and what goes before the key in it.
pub type Credential = (&'static str, &'static str);

pub const BEARER: Credential = ("authorization", "Bearer ");

impl<'a> Settings<'a> {
    pub fn wrong(self, what: &str) -> Error {
        Error::Setting(format!("{}:{}: {what}", self.engine.at.file.display(), self.engine.at.line))
    }

    pub fn resolve(self, setting: &Option<Setting>, default: &str) -> Result<String, Error> {
        Ok(setting.as_ref().map_or_else(|| Ok(default.into()), |setting| setting.resolve(self.env))?)
    }

    pub fn model(self, default: &str) -> Result<String, Error> {
        self.resolve(&self.engine.model, default)
    }

    pub fn voice(self, default: &str) -> Result<String, Error> {
        self.resolve(&self.engine.voice, default)
    }

    /// `Null` if it is not set.
    pub fn option(self, name: &str) -> &'a Value {
        self.engine.options.get(name).unwrap_or(&Value::Null)
    }

    pub fn key_terms(self) -> Vec<&'a str> {
        super::items(self.option("keyterm")).iter().filter_map(Value::as_str).collect()
    }

    /// The `en` of `en-GB`.
    pub fn primary_language(self) -> String {
        self.engine.language.split(['-', '_']).next().unwrap_or_default().to_lowercase()
    }

    /// `endpoint`, else `host`, with `path` unless it has its own. `scheme` is `ws` or `http`.
    pub fn url(self, scheme: &str, host: &str, path: &str) -> Result<Url, Error> {
        let endpoint = self.resolve(&self.engine.endpoint, host)?;
        let endpoint = match endpoint.trim().split_once("://") {
            Some(("http" | "ws", rest)) => format!("{scheme}://{rest}"),
            Some(("https" | "wss", rest)) => format!("{scheme}s://{rest}"),
            Some(_) => {
                return Err(self.wrong(&format!("`endpoint` must begin with {scheme}s:// or {scheme}://")));
            }
            None => format!("{scheme}s://{}", endpoint.trim()),
        };
        let mut url =
            Url::parse(&endpoint).map_err(|_| self.wrong("`endpoint` is neither a host nor a URL"))?;
        if url.path() == "/" {
            url.set_path(path);
        }
        Ok(url)
    }

    /// `query` holds the parameters that the protocol takes, with their defaults. The engine's options win.
    pub fn target(self, mut url: Url, query: Value, credential: Credential) -> Result<Target, Error> {
        for (name, default) in query.as_object().into_iter().flatten() {
            let given = self.engine.options.get(name).unwrap_or(default);
            for value in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice) {
                match value {
                    Value::Null => {}
                    Value::String(text) => drop(url.query_pairs_mut().append_pair(name, text)),
                    other => drop(url.query_pairs_mut().append_pair(name, &other.to_string())),
                }
            }
        }
        Target::new(url, self.headers(credential)?)
    }

    pub fn poster(self, url: Url, credential: Credential) -> Result<Poster, Error> {
        Poster::new(url, self.headers(credential)?)
    }

    fn headers(self, (name, prefix): Credential) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        if let Some(key) = &self.engine.api_key {
            let value = HeaderValue::try_from(format!("{prefix}{}", key.resolve(self.env)?.trim()));
            let mut value = value.map_err(|_| self.wrong("the key holds a character that no key has"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}
