//! From a project's settings to the routes that serve its channels.

use crate::admission::Gate;
use crate::hub::Hub;
use crate::limits::Limiter;
use crate::server_url::ServerUrl;
use crate::text::TextChannel;
use crate::twilio::{self, Twilio};
use crate::{rest, websocket};
use axum::Router;
use maestro_config::{Env, Location, MissingVariable, Setting, TwilioChannel};
use maestro_core::{Agent, Medium};
use maestro_voice::Engines;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// A project's channels, ready to be served.
pub struct Channels {
    hub: Arc<Hub>,
    router: Router,
    /// The name and path of each.
    paths: Vec<(&'static str, &'static str)>,
    notices: Vec<String>,
    is_proxied: bool,
    engines: Option<Engines>,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    MissingVariable(#[from] MissingVariable),
    #[error("{}:{}: {problem}", at.file.display(), at.line)]
    Setting { at: Location, problem: &'static str },
    #[error(transparent)]
    Voice(#[from] maestro_voice::Error),
}

impl Channels {
    /// Blocks while it loads the local speech models, which must be in the models folder.
    pub fn open(agent: Agent) -> Result<Self, OpenError> {
        let project = agent.project().clone();
        let (settings, env) = (&project.integrations.channels, &project.env);
        let text_urls =
            [&settings.rest, &settings.websocket].into_iter().flatten().map(|text| &text.server_url);
        let mut is_proxied = false;
        for url in text_urls.chain(settings.twilio.iter().map(|twilio| &twilio.server_url)).flatten() {
            is_proxied |= !server_url(url, env)?.is_loopback();
        }
        let (sockets, stopping, hanging_up, router, paths, notices) = Default::default();
        let limiter = Limiter::new(&project.integrations.limits);
        let hub = Arc::new(Hub { agent, limiter, sockets, stopping, hanging_up });
        let mut channels = Self { hub, router, paths, notices, is_proxied, engines: None };
        if let Some(settings) = &settings.rest {
            let channel = channels.text_channel(rest::NAME, settings, Medium::Text, env)?;
            channels.add(rest::NAME, rest::PATH, rest::routes(channel));
        }
        if let Some(settings) = &settings.websocket {
            let channel = channels.text_channel(websocket::NAME, settings, Medium::StreamedText, env)?;
            channels.add(websocket::NAME, websocket::PATH, websocket::routes(channel));
        }
        if let Some(settings) = &settings.twilio {
            let channel = channels.twilio(settings, env)?;
            channels.add(twilio::NAME, twilio::PATH, twilio::routes(channel));
        }
        Ok(channels)
    }

    /// Each request must carry its peer as `ConnectInfo<SocketAddr>`.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// Those of the voice channel, if it is on.
    pub fn engines(&self) -> Option<&Engines> {
        self.engines.as_ref()
    }

    /// Logs where each channel is, whom it serves, and with which engines.
    pub fn announce(&self, bound: SocketAddr) {
        for (name, path) in &self.paths {
            let scheme = if path.ends_with("/websocket") { "ws" } else { "http" };
            tracing::info!("{name} is at {scheme}://{bound}{path}");
        }
        self.notices.iter().for_each(|notice| tracing::info!("{notice}"));
    }

    /// Refuses new work from now on. Returns once sockets have answered their turns, and calls have ended or
    /// had `grace` to do so.
    pub async fn drain(&self, grace: Duration) {
        let Hub { sockets, stopping, hanging_up, .. } = &*self.hub;
        stopping.cancel();
        sockets.close();
        _ = tokio::time::timeout(grace, sockets.wait()).await;
        hanging_up.cancel();
        sockets.wait().await;
    }

    fn add(&mut self, name: &'static str, path: &'static str, routes: Router) {
        self.router = std::mem::take(&mut self.router).merge(routes);
        self.paths.push((name, path));
    }

    fn gate(
        &mut self,
        channel: &'static str,
        credential_key: &'static str,
        has_credential: bool,
        public: bool,
    ) -> Gate {
        let gate = Gate { channel, credential_key, has_credential, public, is_proxied: self.is_proxied };
        self.notices.extend(gate.notice());
        gate
    }

    fn text_channel(
        &mut self,
        name: &'static str,
        settings: &maestro_config::TextChannel,
        medium: Medium,
        env: &Env,
    ) -> Result<TextChannel, OpenError> {
        let token = settings.token.as_ref().map(|token| credential(token, env)).transpose()?;
        let gate = self.gate(name, "token", token.is_some(), settings.public);
        Ok(TextChannel { hub: self.hub.clone(), gate, token, medium })
    }

    fn twilio(&mut self, settings: &TwilioChannel, env: &Env) -> Result<Twilio, OpenError> {
        let auth_token = settings.auth_token.as_ref().map(|token| credential(token, env)).transpose()?;
        let auth_token = auth_token.or_else(|| env.get("TWILIO_AUTH_TOKEN"));
        let basic_auth = match &settings.basic_auth {
            Some((username, password)) => Some((credential(username, env)?, credential(password, env)?)),
            None => None,
        };
        let server_url = settings.server_url.as_ref().map(|url| server_url(url, env)).transpose()?;
        let engines = Engines::load(&settings.voice, env)?;
        self.engines = Some(engines.clone());
        let name = twilio::NAME;
        self.notices.push(format!("{name} uses {engines}"));
        self.notices.push(match &server_url {
            Some(url) => format!("{name} expects Twilio to call {}", url.http(twilio::PATH)),
            None => format!("{name} takes calls from elsewhere only once it has a `server_url`"),
        });
        let gate =
            self.gate(name, "auth_token", auth_token.is_some() || basic_auth.is_some(), settings.public);
        let (hub, tickets) = (self.hub.clone(), Default::default());
        Ok(Twilio { hub, gate, auth_token, basic_auth, server_url, engines, tickets })
    }
}

/// An empty one would let in whoever sends an empty one.
fn credential(setting: &Setting, env: &Env) -> Result<String, OpenError> {
    let empty = || OpenError::Setting {
        at: setting.at.clone(),
        problem: "this credential is empty; set or remove it",
    };
    Some(setting.resolve(env)?.trim().to_owned()).filter(|value| !value.is_empty()).ok_or_else(empty)
}

fn server_url(setting: &Setting, env: &Env) -> Result<ServerUrl, OpenError> {
    let problem = "`server_url` must be a host such as bot.example.com, or an http or https URL";
    ServerUrl::parse(&setting.resolve(env)?)
        .ok_or_else(|| OpenError::Setting { at: setting.at.clone(), problem })
}
