//! HTTP for catalog skills: where a request may go, with which credential, how often, and when it is repeated.

mod addresses;
mod rates;
mod request;
#[cfg(test)]
mod tests;

pub use request::{Auth, Failure, Request, Response};

use crate::catalog::SkillSecrets;
use crate::vault::{hide, random, redact};
use addresses::{Lookup, NotPublic, Resolver, is_public, system_lookup};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maestro_config::Manifest;
use maestro_providers::http;
use rates::Rates;
use request::{Hop, header};
use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode, redirect};
use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout_at};
use url::{Host, Url};

const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Transport {
    lookup: Lookup,
    /// By `Reach`.
    clients: [OnceCell<Client>; 3],
    rates: Rates,
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Public addresses only, and never through a proxy, which would resolve the name unchecked.
    Public,
    /// Any address, through the system's proxy if it has one.
    Trusted,
    Loopback,
}

/// Why an attempt got no whole answer.
enum Miss {
    /// Trying again would not help.
    Refused(String),
    NotSent(String),
    NoAnswer(String),
    TooLarge,
}

/// One request of an operation, through its redirects and repeats.
struct Exchange<'a> {
    transport: &'a Transport,
    request: &'a Request,
    secrets: &'a SkillSecrets,
    base: Option<Url>,
    deadline: Instant,
}

impl Default for Transport {
    fn default() -> Self {
        Self { lookup: system_lookup(), clients: Default::default(), rates: Rates::default() }
    }
}

impl Transport {
    pub async fn send(
        &self,
        request: &Request,
        secrets: &SkillSecrets,
        deadline: Instant,
    ) -> Result<Response, Failure> {
        let base = match &request.base_url {
            Some(base) => Some(http::parse_url(base).map_err(|reason| format!("base_url: {reason}"))?),
            None => secrets.manifest.api_base.clone(),
        };
        let mut hop = request.first_hop(base.as_ref())?;
        if let Some(rate) = request.rate {
            self.rates.declare(base.as_ref().unwrap_or(&hop.url), rate)?;
        }
        let exchange = Exchange { transport: self, request, secrets, base, deadline };
        let mut has_acted = false;
        for _ in 0..=MAX_REDIRECTS {
            let response = exchange.complete(&hop).await.map_err(|failure| Failure {
                outcome_unknown: failure.outcome_unknown || has_acted,
                ..failure
            })?;
            let Some(next) = hop.redirected(&response) else { return Ok(response) };
            // A server that sends a POST on to a page has usually carried it out.
            has_acted |= !request.idempotent && next.method != hop.method;
            hop = next;
        }
        Err(Failure {
            reason: format!("the request was redirected over {MAX_REDIRECTS} times"),
            outcome_unknown: has_acted,
        })
    }

    async fn client(&self, reach: Reach) -> Result<&Client, String> {
        let resolver = Resolver { lookup: self.lookup.clone(), public_only: reach == Reach::Public };
        let build = move || {
            let builder = http::builder().redirect(redirect::Policy::none()).dns_resolver(Arc::new(resolver));
            if reach == Reach::Trusted { builder } else { builder.no_proxy() }.build().map_err(http::describe)
        };
        // Reading the system's certificates takes long enough to delay a call's audio.
        let built = async || tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())?;
        self.clients[reach as usize].get_or_try_init(built).await
    }
}

impl Exchange<'_> {
    /// Repeats what is safe to repeat, while there is time.
    async fn complete(&self, hop: &Hop) -> Result<Response, Failure> {
        let (idempotent, host) = (self.request.idempotent, hop.url.host_str().unwrap_or_default());
        let reach = self.reach(&hop.url)?;
        let (mut repeats, mut refused_token) = (0, None);
        loop {
            // Asked for first, so that a missing secret is reported without a wait, and takes no turn.
            let (credentials, token) = self.credentials(&hop.url, refused_token.as_deref()).await?;
            let turn = timeout_at(self.deadline, self.transport.rates.wait(&hop.url)).await;
            turn.map_err(|_| {
                format!("nothing was sent: the rate limit of {host} left no turn before the deadline")
            })?;
            let attempt = self.attempt(hop, reach, credentials).await;
            let (may_repeat, asked) = match &attempt {
                Ok(response)
                    if response.status == StatusCode::UNAUTHORIZED
                        && token.is_some()
                        && refused_token.is_none() =>
                {
                    refused_token = token;
                    continue;
                }
                Ok(Response { status, headers, .. }) => (
                    *status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() && idempotent,
                    http::retry_after(headers),
                ),
                Err(Miss::NotSent(_)) => (true, None),
                Err(Miss::NoAnswer(_)) => (idempotent, None),
                Err(Miss::Refused(_) | Miss::TooLarge) => (false, None),
            };
            let again = Instant::now().checked_add(backoff(repeats).max(asked.unwrap_or_default()));
            match again.filter(|at| may_repeat && repeats < self.request.retries && *at < self.deadline) {
                Some(at) => sleep_until(at).await,
                None => return attempt.map_err(|miss| miss.explain(host, idempotent)),
            }
            repeats += 1;
        }
    }

    async fn attempt(&self, hop: &Hop, reach: Reach, credentials: HeaderMap) -> Result<Response, Miss> {
        let (began, manifest) = (Instant::now(), &self.secrets.manifest);
        let client = self.transport.client(reach).await.map_err(Miss::Refused)?;
        let allowed = Duration::try_from_secs_f64(self.request.timeout).unwrap_or(Duration::MAX);
        let mut request = (client.request(hop.method.clone(), hop.url.clone()))
            .headers(hop.headers.clone())
            .headers(credentials)
            .timeout(allowed.min(self.deadline.saturating_duration_since(Instant::now())));
        if !hop.body.is_empty() {
            request = request.body(hop.body.clone());
        } else if !hop.method.is_safe() {
            // Some servers refuse a POST that does not give its length.
            request = request.header("content-length", 0);
        }
        let mut response = request.send().await.map_err(|error| {
            if std::iter::successors(error.source(), |&cause| cause.source())
                .any(|cause| cause.is::<NotPublic>())
            {
                Miss::Refused(not_public(&hop.url, manifest))
            } else if error.is_builder() {
                Miss::Refused(http::describe(error))
            } else if error.is_connect() {
                Miss::NotSent(http::describe(error))
            } else {
                Miss::NoAnswer(http::describe(error))
            }
        })?;
        let (status, headers, mut body) =
            (response.status(), std::mem::take(response.headers_mut()), Vec::new());
        while let Some(chunk) =
            response.chunk().await.map_err(|error| Miss::NoAnswer(http::describe(error)))?
        {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err(Miss::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        // Queries, headers and bodies are left out: they hold users' words.
        tracing::debug!(
            skill = manifest.name,
            "{} {} gave {status}, {} bytes, in {:.0?}",
            hop.method,
            redact(&(hop.url.origin().ascii_serialization() + hop.url.path())),
            body.len(),
            began.elapsed()
        );
        Ok(Response { status, url: hop.url.clone(), headers, body })
    }

    fn is_base(&self, url: &Url) -> bool {
        self.base.as_ref().is_some_and(|base| base.origin() == url.origin())
    }

    fn reach(&self, url: &Url) -> Result<Reach, String> {
        let manifest = &self.secrets.manifest;
        let is_trusted = self.is_base(url) || manifest.allow_hosts.iter().any(|allowed| allowed.matches(url));
        // An address in the URL never passes the resolver.
        let literal: Option<IpAddr> = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        let is_loopback =
            literal.is_some_and(|address| address.is_loopback()) || url.host_str() == Some("localhost");
        match is_trusted {
            true => Ok(if is_loopback { Reach::Loopback } else { Reach::Trusted }),
            false if literal.is_none_or(is_public) => Ok(Reach::Public),
            false => Err(not_public(url, manifest)),
        }
    }

    /// The headers that belong to `url`'s origin, and the OAuth token among them.
    async fn credentials(
        &self,
        url: &Url,
        refused: Option<&str>,
    ) -> Result<(HeaderMap, Option<String>), String> {
        let (mut headers, mut token) = (HeaderMap::new(), None);
        for auth in &self.request.auth {
            let (Auth::ApiKey { secret, .. }
            | Auth::Bearer { secret }
            | Auth::OAuth2 { secret }
            | Auth::Basic { password: secret, .. }) = auth;
            let spec = self.secrets.spec(secret)?;
            let belongs = match &spec.hosts[..] {
                [] => self.is_base(url),
                hosts => hosts.iter().any(|host| host.origin() == url.origin()),
            };
            if !belongs || spec.optional && self.secrets.get(secret).await?.is_none() {
                continue;
            }
            let (name, value) = match auth {
                Auth::ApiKey { header, .. } => (header.as_str(), self.secrets.require(secret).await?),
                Auth::Bearer { .. } => {
                    ("authorization", format!("Bearer {}", self.secrets.require(secret).await?))
                }
                Auth::Basic { username, .. } => {
                    let (username, password) =
                        (self.secrets.require(username).await?, self.secrets.require(secret).await?);
                    let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
                    hide(&encoded);
                    ("authorization", format!("Basic {encoded}"))
                }
                Auth::OAuth2 { .. } => {
                    let bundle = self.secrets.oauth(secret, refused).await?;
                    ("authorization", format!("Bearer {}", token.insert(bundle.access_token)))
                }
            };
            headers.extend([header(name, &value)?]);
        }
        Ok((headers, token))
    }
}

impl Miss {
    fn explain(self, host: &str, idempotent: bool) -> Failure {
        let reason = match self {
            Self::Refused(reason) => return reason.into(),
            Self::NotSent(reason) => return format!("cannot reach {host}: {reason}").into(),
            Self::NoAnswer(reason) => format!("{host} did not answer: {reason}"),
            Self::TooLarge => {
                format!("the answer of {host} is over the limit of {} MiB", MAX_RESPONSE_BYTES >> 20)
            }
        };
        Failure { reason, outcome_unknown: !idempotent }
    }
}

fn not_public(url: &Url, manifest: &Manifest) -> String {
    format!(
        "{} is a private, loopback or link-local address; to allow it, add it to `allow_hosts` in {}/skill.toml",
        url.host_str().unwrap_or_default(),
        manifest.folder.display()
    )
}

/// Up to a quarter shorter, by chance, so that calls which failed together do not return together.
fn backoff(repeats: u32) -> Duration {
    let pause = (FIRST_PAUSE * (1 << repeats.min(16))).min(LONGEST_PAUSE);
    pause - pause * random::<1>()[0].into() / 1024
}
