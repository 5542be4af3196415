//! The operator's credential.

use crate::api::ApiError;
use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use maestro_channels::secret;
use maestro_config::Env;
use std::io::Write;
use std::path::Path;

const VARIABLE: &str = "MAESTRO_ADMIN_TOKEN";
const FILE: &str = "admin-token";
const LINK: &str = "link";
const LINK_SECONDS: i64 = 3600;
const SESSION: &str = "session";
const SESSION_SECONDS: i64 = 12 * 3600;
const COOKIE_SCOPE: &str = "Path=/; HttpOnly; SameSite=Strict";

pub struct Unauthorized;

impl IntoResponse for Unauthorized {
    fn into_response(self) -> Response {
        let message =
            "send `Authorization: Bearer` with MAESTRO_ADMIN_TOKEN, or the data folder's admin-token";
        let error = ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
    }
}

#[derive(Clone)]
pub struct AdminToken(String);

impl AdminToken {
    /// The variable's value, else the token that is kept in `data_dir`, which the first start makes.
    pub fn load(env: &Env, data_dir: &Path) -> Result<Self> {
        let (token, source) = match env.get(VARIABLE) {
            Some(token) => (token, VARIABLE.into()),
            None => {
                let path = data_dir.join(FILE);
                let token =
                    kept(data_dir, &path).with_context(|| format!("cannot keep {}", path.display()))?;
                tracing::info!("the admin token is in {}, since {VARIABLE} is not set", path.display());
                (token, path.display().to_string())
            }
        };
        ensure!(!token.trim().is_empty(), "{source} is blank; give it a token, or remove it");
        Ok(Self(token.trim().into()))
    }

    pub fn is(&self, given: &str) -> bool {
        secret::matches(&self.0, given.trim())
    }

    /// By the token, or by the console's cookie on a request from the console itself.
    pub fn admit(&self, headers: &HeaderMap) -> Result<(), Unauthorized> {
        let given = text(headers, "authorization").and_then(|value| value.split_once(' '));
        let has_token =
            given.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && self.is(token));
        let cookies = headers
            .get_all(header::COOKIE)
            .iter()
            .flat_map(|line| line.to_str().unwrap_or_default().split(';'));
        let mut passes =
            cookies.filter_map(|cookie| cookie.trim().strip_prefix(&self.cookie_name())?.strip_prefix('='));
        let has_pass = is_same_origin(headers) && passes.any(|pass| self.honours(SESSION, pass));
        (has_token || has_pass).ok_or(Unauthorized)
    }

    /// For a link that signs in. Unlike the token, it is soon worthless in a terminal's or a browser's history.
    pub fn link_key(&self) -> String {
        self.pass(LINK, now() + LINK_SECONDS)
    }

    pub fn is_link_key(&self, key: &str) -> bool {
        self.honours(LINK, key)
    }

    pub fn cookie(&self, is_secure: bool) -> String {
        let (pass, secure) =
            (self.pass(SESSION, now() + SESSION_SECONDS), if is_secure { "; Secure" } else { "" });
        format!("{}={pass}; Max-Age={SESSION_SECONDS}; {COOKIE_SCOPE}{secure}", self.cookie_name())
    }

    pub fn no_cookie(&self) -> String {
        format!("{}=; Max-Age=0; {COOKIE_SCOPE}", self.cookie_name())
    }

    /// Daemons on different ports share a browser's cookies.
    fn cookie_name(&self) -> String {
        format!("maestro-{}", &self.signature("name")[..4])
    }

    /// Signed, so that every node knows it and a new token ends it.
    fn pass(&self, purpose: &str, until: i64) -> String {
        format!("{until}.{}", self.signature(&format!("{purpose} {until}")))
    }

    fn honours(&self, purpose: &str, pass: &str) -> bool {
        let until =
            pass.split('.').next().and_then(|until| until.parse().ok()).filter(|until| *until > now());
        until.is_some_and(|until| secret::matches(&self.pass(purpose, until), pass))
    }

    fn signature(&self, text: &str) -> String {
        hex::encode(&secret::sign(&self.0, &[text.as_bytes()])[..20])
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `SameSite` is not enough, since another port of this host is the same site.
fn is_same_origin(headers: &HeaderMap) -> bool {
    let origin = headers
        .get(header::ORIGIN)
        .map(|origin| origin.to_str().ok()?.split_once("://").map(|(_, host)| host));
    let is_ours = |host: Option<&str>| {
        host.is_some() && ["host", "x-forwarded-host"].iter().any(|name| text(headers, name) == host)
    };
    match text(headers, "sec-fetch-site") {
        Some(site) => site == "same-origin" || site == "none",
        None => origin.is_none_or(is_ours),
    }
}

fn kept(data_dir: &Path, path: &Path) -> std::io::Result<String> {
    if !path.exists() {
        // It is made for its owner alone, and appears whole. If another start was quicker, that token stands.
        let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
        writeln!(file, "{}", secret::random_token())?;
        file.as_file().sync_all()?;
        _ = file.persist_noclobber(path);
    }
    std::fs::read_to_string(path)
}
