//! Catalog skills, as their `skill.toml` declares them.

use crate::Location;
use serde::Serialize;
use std::path::PathBuf;
use std::time::Duration;
use url::Url;

pub const CATALOG_FOLDER: &str = "skills/catalog";

#[derive(Debug, Clone)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub icon: Option<String>,
    /// Relative to the project's root, as `file` is.
    pub folder: PathBuf,
    /// The module that holds the class.
    pub file: PathBuf,
    /// Such as `tides.Tides`.
    pub class: String,
    pub class_at: Location,
    /// Python packages, as pip takes them.
    pub requires: Vec<String>,
    pub concurrency: usize,
    /// For one call, its time in the queue included. `None`: the agent's `tool_timeout`.
    pub timeout: Option<Duration>,
    /// For a transport that has no `base_url`.
    pub api_base: Option<Url>,
    /// These may have private addresses.
    pub allow_hosts: Vec<AllowedHost>,
    pub secrets: Vec<SecretSpec>,
}

#[derive(Debug, Clone)]
pub struct AllowedHost {
    pub host: String,
    /// `None`: any.
    pub port: Option<u16>,
}

#[derive(Debug, Clone)]
pub struct SecretSpec {
    pub name: String,
    pub kind: SecretKind,
    pub description: String,
    pub optional: bool,
    /// The origins that it may be sent to. Empty: that of the transport's base.
    pub hosts: Vec<Url>,
    pub oauth: Option<OAuthProvider>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretKind {
    String,
    ApiKey,
    Oauth2,
}

#[derive(Debug, Clone)]
pub struct OAuthProvider {
    pub authorize_url: Url,
    pub token_url: Url,
    /// These two name other secrets of the skill.
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    /// Added to the address that the user is sent to.
    pub parameters: Vec<(String, String)>,
}

impl AllowedHost {
    pub fn matches(&self, url: &Url) -> bool {
        url.host_str() == Some(&self.host)
            && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

/// Whether `text` can name a catalog skill or a secret.
pub fn is_catalog_name(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// A secret's name as a variable. Two names with the same variable are one secret.
pub fn variable_of(secret: &str) -> String {
    secret.to_ascii_uppercase().replace('-', "_")
}
