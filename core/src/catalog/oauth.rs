//! OAuth's authorization-code grant, with PKCE, and the refreshing of what it gives.

use super::SkillSecrets;
use crate::vault::{Vault, random, redact};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use maestro_config::{OAuthProvider, trim_secret, variable_of};
use maestro_providers::http;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

/// From Connect to the provider's callback.
const CONSENT_WITHIN: Duration = Duration::from_secs(600);
const TOKEN_DEADLINE: Duration = Duration::from_secs(15);
const LOCK_WAIT: Duration = Duration::from_secs(20);
const MAX_TOKEN_ANSWER_BYTES: usize = 32 << 10;
/// A token is replaced this many seconds early, so that it outlasts the call, unless it is too short-lived for that.
const EARLY: f64 = 60.0;
/// The calls that queued behind a failed refresh share its failure, rather than each trying in turn.
const FAILURE_STANDS: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    /// Empty in a bundle that was set with a refresh token alone.
    #[serde(default)]
    pub access_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    refresh_token: Option<String>,
    /// In seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<f64>,
    /// The digest of the bundle in the environment that this one has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// By secret: the token whose refresh last failed, when, and why. The lock lets one task at a time seek the store's.
pub type Refreshes = Mutex<HashMap<String, (String, Instant, String)>>;

/// A Connect that awaits its callback, which may come to another node.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub skill: String,
    pub secret: String,
    verifier: String,
    redirect_uri: String,
}

fn digest(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

fn now() -> f64 {
    jiff::Timestamp::now().as_second() as f64
}

fn note_key(state: &str) -> String {
    format!("oauth state {}", digest(state))
}

fn lock_name(secret: &str) -> String {
    format!("oauth {}", variable_of(secret))
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

impl Bundle {
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let bundle = serde_json::from_str::<Self>(trim_secret(text)).ok();
        bundle.filter(|bundle| !bundle.access_token.is_empty() || bundle.refresh_token.is_some()).ok_or_else(|| {
            format!("the secret `{name}` is not an OAuth bundle, a JSON object with `access_token` or `refresh_token`")
        })
    }

    fn is_due(&self) -> bool {
        let early =
            self.rest.get("expires_in").and_then(Value::as_f64).map_or(EARLY, |life| EARLY.min(life / 4.0));
        let is_expiring = self.expires_at.is_some_and(|at| at - early <= now());
        self.refresh_token.is_some() && (is_expiring || self.access_token.is_empty())
    }
}

impl Pending {
    /// A state can be used once.
    pub async fn take(vault: &Vault, state: &str) -> Result<Self, String> {
        let note = vault.store().await.map_err(text)?.take_note(&note_key(state)).await.map_err(text)?;
        let pending = note.and_then(|note| serde_json::from_str(&note).ok());
        pending.ok_or_else(|| "this link is unknown, used or expired; start Connect again".into())
    }
}

impl SkillSecrets {
    /// The current bundle: refreshed if it is about to expire, or if its token is the one that was `refused`.
    pub async fn oauth(&self, name: &str, refused: Option<&str>) -> Result<Bundle, String> {
        let bundle = self.bundle(name).await?;
        let is_refused = refused == Some(&bundle.access_token);
        if !is_refused && !bundle.is_due() {
            return Ok(bundle);
        }
        // A provider may accept each refresh token once, so a cancelled call must not lose the new one.
        let (secrets, name, stale) = (self.clone(), name.to_owned(), bundle.access_token.clone());
        let refreshed =
            tokio::spawn(async move { secrets.refresh_in_turn(&name, stale).await }).await.map_err(text)?;
        let still_works = !is_refused && !bundle.access_token.is_empty() && bundle.expires_at > Some(now());
        refreshed.or_else(|reason| if still_works { Ok(bundle) } else { Err(reason) })
    }

    /// The address to send the account's owner to. The provider then sends them to `redirect_uri`.
    pub async fn begin_connect(&self, name: &str, redirect_uri: &Url) -> Result<Url, String> {
        let provider = self.provider(name)?;
        let client = self.client(provider).await?;
        let [state, verifier] = [random::<32>(), random()].map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes));
        let mut url = provider.authorize_url.clone();
        url.query_pairs_mut()
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &client[0].1),
                ("redirect_uri", redirect_uri.as_str()),
                ("state", &state),
                ("code_challenge", &digest(&verifier)),
                ("code_challenge_method", "S256"),
            ])
            .extend_pairs((!provider.scopes.is_empty()).then(|| ("scope", provider.scopes.join(" "))))
            .extend_pairs(&provider.parameters);
        let (skill, redirect_uri) = (self.manifest.name.clone(), redirect_uri.to_string());
        let note = serde_json::to_string(&Pending { skill, secret: name.into(), verifier, redirect_uri })
            .map_err(text)?;
        self.vault
            .store()
            .await
            .map_err(text)?
            .put_note(&note_key(&state), note, CONSENT_WITHIN)
            .await
            .map_err(text)?;
        Ok(url)
    }

    pub(super) async fn finish_connect(&self, pending: &Pending, code: &str) -> Result<(), String> {
        let name = &pending.secret;
        let _lock =
            self.vault.store().await.map_err(text)?.lock(&lock_name(name), LOCK_WAIT).await.map_err(text)?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &pending.redirect_uri),
            ("code_verifier", &pending.verifier),
        ];
        self.obtain(name, &grant, Bundle::default()).await.map(drop)
    }

    /// One in the environment cannot be rewritten, so the vault holds its successors.
    async fn bundle(&self, name: &str) -> Result<Bundle, String> {
        let given = self.given(&self.spec(name)?.name);
        let kept = self.vault.get(name).await.map_err(text)?.map(|kept| Bundle::parse(name, &kept));
        match (given, kept) {
            (Some(given), Some(Ok(kept))) if kept.replaces == Some(digest(&given)) => Ok(kept),
            (Some(given), _) => Bundle::parse(name, &given),
            (None, kept) => kept.ok_or_else(|| self.missing(name))?,
        }
    }

    async fn refresh_in_turn(&self, name: &str, stale: String) -> Result<Bundle, String> {
        let mut failures = self.refreshes.lock().await;
        if let Some((token, at, reason)) = failures.get(name)
            && *token == stale
            && at.elapsed() < FAILURE_STANDS
        {
            return Err(reason.clone());
        }
        let refreshed = self.refresh(name, &stale).await;
        let refreshed = refreshed.map_err(|reason| format!("`{name}` could not be refreshed: {reason}"));
        refreshed
            .inspect_err(|reason| _ = failures.insert(name.into(), (stale, Instant::now(), reason.clone())))
    }

    async fn refresh(&self, name: &str, stale: &str) -> Result<Bundle, String> {
        // Another call, or another node, may have done it: before the lock, or while this one waited for it.
        let is_new = |bundle: &Bundle| bundle.access_token != stale;
        if let Some(bundle) = Some(self.bundle(name).await?).filter(is_new) {
            return Ok(bundle);
        }
        let _lock =
            self.vault.store().await.map_err(text)?.lock(&lock_name(name), LOCK_WAIT).await.map_err(text)?;
        let bundle = self.bundle(name).await?;
        if is_new(&bundle) {
            return Ok(bundle);
        }
        let token =
            bundle.refresh_token.clone().ok_or("it has no refresh token; connect the account again")?;
        self.obtain(name, &[("grant_type", "refresh_token"), ("refresh_token", &token)], bundle).await
    }

    /// Asks for tokens and keeps them. What the provider does not send again stays as in `earlier`.
    async fn obtain(&self, name: &str, grant: &[(&str, &str)], earlier: Bundle) -> Result<Bundle, String> {
        let provider = self.provider(name)?;
        let client = self.client(provider).await?;
        let form = Vec::from_iter(
            client.iter().map(|(key, value)| (*key, value.as_str())).chain(grant.iter().copied()),
        );
        let request = http::client(&provider.token_url)?.post(provider.token_url.clone()).form(&form);
        let request = request.header("accept", "application/json").timeout(TOKEN_DEADLINE);
        let response = request.send().await.map_err(http::describe)?;
        let status = response.status();
        let answer: Value =
            serde_json::from_slice(&http::body(response, MAX_TOKEN_ANSWER_BYTES).await?).unwrap_or_default();
        let Some(access_token) = answer["access_token"].as_str().filter(|token| !token.is_empty()) else {
            let error = redact(answer["error"].as_str().unwrap_or("and no token"));
            let advice = if error == "invalid_grant" { "; connect the account again" } else { "" };
            return Err(format!("the provider answered {} {error}{advice}", status.as_u16()));
        };
        let lifetime = answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let mut bundle = Bundle {
            access_token: access_token.into(),
            refresh_token: answer["refresh_token"].as_str().map(Into::into).or(earlier.refresh_token),
            expires_at: lifetime.map(|seconds| now() + seconds),
            replaces: self.given(name).map(|given| digest(&given)),
            rest: earlier.rest,
        };
        let others =
            answer.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone()));
        bundle.rest.extend(others.filter(|(key, _)| {
            !["access_token", "refresh_token", "expires_at", "replaces"].contains(&&**key)
        }));
        self.vault.set(name, &serde_json::to_string(&bundle).map_err(text)?).await.map_err(text)?;
        Ok(bundle)
    }

    fn provider(&self, name: &str) -> Result<&OAuthProvider, String> {
        let missing =
            || format!("`{name}` has no [secrets.oauth] in {}/skill.toml", self.manifest.folder.display());
        self.spec(name)?.oauth.as_ref().ok_or_else(missing)
    }

    /// The client's id, then its secret if it has one.
    async fn client(&self, provider: &OAuthProvider) -> Result<Vec<(&'static str, String)>, String> {
        let mut fields = vec![("client_id", self.require(&provider.client_id).await?)];
        if let Some(name) = &provider.client_secret {
            fields.push(("client_secret", self.require(name).await?));
        }
        Ok(fields)
    }
}
