//! From a project's settings to the routes that serve its channels.

use crate::admission::Gate;
use crate::end_webhook::EndWebhook;
use crate::hub::Hub;
use crate::limits::Limiter;
use crate::server_url::ServerUrl;
use crate::text::TextChannel;
use crate::twilio::Dialler;
use crate::{carriers, rest, slack, socketio, websocket, widget};
use axum::Router;
use maestro_config::{CarrierSettings, Env, Location, MissingVariable, Setting};
use maestro_core::model::http;
use maestro_core::{Agent, Medium};
use maestro_voice::Engines;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A project's channels, ready to be served.
pub struct Channels {
    hub: Arc<Hub>,
    router: Router,
    /// The name and path of each.
    paths: Vec<(&'static str, String)>,
    notices: Vec<String>,
    is_proxied: bool,
    engines: Vec<Engines>,
    dialler: Option<Dialler>,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    MissingVariable(#[from] MissingVariable),
    #[error("{}:{}: {problem}", at.file.display(), at.line)]
    Setting { at: Location, problem: &'static str },
    #[error("audiosocket cannot listen on port {port}: {cause}; `host` and `port` choose the address")]
    Listen { port: u16, cause: std::io::Error },
    #[error(transparent)]
    Voice(#[from] maestro_voice::Error),
}

impl Channels {
    /// Blocks while it loads the local speech models, which must be in the models folder.
    pub fn open(agent: Agent, data_dir: &Path) -> Result<Self, OpenError> {
        let project = agent.project().clone();
        let (settings, env) = (&project.integrations.channels, &project.env);
        let text_urls = settings.text().map(|text| &text.server_url);
        let mut is_proxied = false;
        for url in text_urls.chain(settings.voice.iter().map(|voice| &voice.server_url)).flatten() {
            is_proxied |= !server_url(url, env)?.is_loopback();
        }
        let (sockets, stopping, hanging_up, router, paths, notices) = Default::default();
        let limiter = Limiter::new(&project.integrations.limits);
        let hub = Arc::new(Hub { agent, limiter, sockets, stopping, hanging_up });
        let mut channels =
            Self { hub, router, paths, notices, is_proxied, engines: Vec::new(), dialler: None };
        // First, so that it misses no session.
        if let Some(settings) = &project.integrations.end_webhook {
            let webhook = EndWebhook::new(channels.hub.agent.clone(), settings)?;
            tokio::spawn(webhook.serve());
        }
        if let Some(settings) = &settings.rest {
            let channel = channels.text_channel(rest::NAME, settings, Medium::Text, env)?;
            channels.add(rest::NAME, rest::PATH, rest::routes(channel));
        }
        if let Some(settings) = &settings.websocket {
            let channel = channels.text_channel(websocket::NAME, settings, Medium::StreamedText, env)?;
            channels.add(websocket::NAME, websocket::PATH, websocket::routes(channel));
        }
        if let Some(settings) = &settings.socketio {
            let has_jwt = settings.jwt_key.is_some();
            let token = settings.text.token.as_ref().map(|token| credential(token, env)).transpose()?;
            let gate =
                channels.gate(socketio::NAME, "jwt_key", has_jwt || token.is_some(), settings.text.public);
            let channel = TextChannel { hub: channels.hub.clone(), gate, token, medium: Medium::Text };
            channels.add(socketio::NAME, &settings.path, socketio::open(channel, settings, env)?);
        }
        if let Some(settings) = &settings.slack {
            channels.add(slack::NAME, slack::PATH, slack::open(channels.hub.clone(), settings)?);
        }
        let has_browser =
            settings.voice.iter().any(|it| matches!(it.carrier, CarrierSettings::Browser { .. }));
        if settings.websocket.is_some() || has_browser {
            channels.add(
                "the widget",
                widget::PATH,
                widget::routes(settings.websocket.is_some(), has_browser),
            );
        }
        let voice = carriers::open(&channels.hub, is_proxied, data_dir)?;
        voice.routes.into_iter().for_each(|(name, path, routes)| channels.add(name, path, routes));
        channels.notices.extend(voice.notices);
        (channels.engines, channels.dialler) = (voice.engines, voice.dialler);
        Ok(channels)
    }

    /// Each request must carry its peer as `ConnectInfo<SocketAddr>`.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// Voice channels with like settings share theirs.
    pub fn engines(&self) -> &[Engines] {
        &self.engines
    }

    /// It places outbound calls, if they are set up.
    pub fn dialler(&self) -> Option<&Dialler> {
        self.dialler.as_ref()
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

    fn add(&mut self, name: &'static str, path: &str, routes: Router) {
        self.router = std::mem::take(&mut self.router).merge(routes);
        self.paths.push((name, path.into()));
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
}

/// An empty one would let in whoever sends an empty one.
pub fn credential(setting: &Setting, env: &Env) -> Result<String, OpenError> {
    let empty = || OpenError::Setting {
        at: setting.at.clone(),
        problem: "this credential is empty; set or remove it",
    };
    Some(setting.resolve(env)?.trim().to_owned()).filter(|value| !value.is_empty()).ok_or_else(empty)
}

/// A service that we call, and a client for it.
pub fn service(url: &Setting, env: &Env) -> Result<(url::Url, reqwest::Client), OpenError> {
    let unfit = |problem| move |_| OpenError::Setting { at: url.at.clone(), problem };
    let parsed = http::parse_url(&url.resolve(env)?).map_err(unfit("this must be an http or https URL"))?;
    let client = http::client(&parsed)
        .map_err(unfit("there can be no client for this URL; install ca-certificates"))?;
    Ok((parsed, client))
}

pub fn server_url(setting: &Setting, env: &Env) -> Result<ServerUrl, OpenError> {
    let problem = "`server_url` must be a host such as bot.example.com, or an http or https URL";
    ServerUrl::parse(&setting.resolve(env)?)
        .ok_or_else(|| OpenError::Setting { at: setting.at.clone(), problem })
}
