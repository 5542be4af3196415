//! From a project's settings to the routes that serve its channels.

use crate::admission::Gate;
use crate::end_webhook::EndWebhook;
use crate::hub::Hub;
use crate::server_url::ServerUrl;
use crate::text::TextChannel;
use crate::twilio::Dialler;
use crate::{carriers, proxies, rest, slack, socketio, websocket, widget};
use axum::Router;
use maestro_config::{CarrierSettings, Env, Location, MissingVariable, Setting};
use maestro_core::model::http;
use maestro_core::{Agent, Medium};
use maestro_voice::Engines;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

/// For callers to hear why their call ends.
const FAREWELL_DEADLINE: Duration = Duration::from_secs(12);

/// A project's channels, ready to be served.
pub struct Channels {
    hub: Arc<Hub>,
    _retires: DropGuard,
    router: Router,
    /// The name and path of each.
    paths: Vec<(&'static str, String)>,
    notices: Vec<String>,
    is_proxied: bool,
    engines: Vec<Engines>,
    dialler: Option<Dialler>,
    microphone: Option<carriers::Microphone>,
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
    pub fn open(agent: Agent) -> Result<Self, OpenError> {
        Self::around(Hub::new(agent))
    }

    /// The channels of a reloaded project. Once they exist, they serve in place of these. Calls and sockets go on.
    pub fn reopen(&self, agent: Agent) -> Result<Self, OpenError> {
        Self::around(self.hub.successor(agent)).inspect(|_| self.hub.retired.cancel())
    }

    fn around(hub: Hub) -> Result<Self, OpenError> {
        let (project, _retires) = (hub.agent.project().clone(), hub.retired.clone().drop_guard());
        let (settings, env) = (&project.integrations.channels, &project.env);
        let text_urls = settings.text().map(|text| &text.server_url);
        let mut is_proxied = false;
        for url in text_urls.chain(settings.voice.iter().map(|voice| &voice.server_url)).flatten() {
            is_proxied |= !server_url(url, env)?.is_loopback();
        }
        let (hub, (router, paths, notices)) = (Arc::new(hub), Default::default());
        let mut channels = Self {
            hub,
            _retires,
            router,
            paths,
            notices,
            is_proxied,
            engines: Vec::new(),
            dialler: None,
            microphone: None,
        };
        if let Some(settings) = &project.integrations.end_webhook {
            let webhook = EndWebhook::new(channels.hub.agent.clone(), settings)?;
            channels.hub.spawn_on_duty(webhook.serve());
        }
        if let Some(settings) = &settings.rest {
            let channel = channels.text_channel(rest::NAME, settings, None, Medium::Text, env)?;
            channels.add(rest::NAME, rest::PATH, rest::routes(channel));
        }
        if let Some(settings) = &settings.websocket {
            let channel =
                channels.text_channel(websocket::NAME, settings, None, Medium::StreamedText, env)?;
            channels.add(websocket::NAME, websocket::PATH, websocket::routes(channel));
        }
        if let Some(settings) = &settings.socketio {
            let jwt_key = settings.jwt_key.as_ref().map(|key| credential(key, env)).transpose()?;
            let channel =
                channels.text_channel(socketio::NAME, &settings.text, jwt_key, Medium::Text, env)?;
            channels.add(socketio::NAME, &settings.path, socketio::open(&channels.hub, channel, settings)?);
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
        let voice = carriers::open(&channels.hub, is_proxied)?;
        voice.routes.into_iter().for_each(|(name, path, routes)| channels.add(name, path, routes));
        channels.notices.extend(voice.notices);
        (channels.engines, channels.dialler) = (voice.engines, voice.dialler);
        channels.microphone = voice.microphone;
        channels.hub.agent.warm_model();
        let reports = project.integrations.end_webhook.as_ref().map(|_| project.agent.session_expiry);
        channels.hub.agent.store().note_sessions(reports);
        channels.hub.go_on_duty();
        Ok(channels)
    }

    /// Each request must carry its peer as `ConnectInfo<SocketAddr>`.
    pub fn router(&self) -> Router {
        proxies::trusting(self.router.clone(), &self.hub.agent.project().integrations.trusted_proxies)
    }

    /// Blocks while it loads the local speech models.
    pub fn inspector(&self) -> Result<carriers::Inspector, OpenError> {
        carriers::open_inspector(&self.hub)
    }

    /// Cancelled once other channels have taken over, or the daemon is stopping.
    pub fn retired(&self) -> CancellationToken {
        self.hub.retired.child_token()
    }

    pub fn agent(&self) -> &Agent {
        &self.hub.agent
    }

    /// Those that hold a slot, whichever version of the project they began with.
    pub fn calls_in_hand(&self) -> usize {
        self.hub.limiter.calls_in_hand()
    }

    /// Voice channels with like settings share theirs.
    pub fn engines(&self) -> &[Engines] {
        &self.engines
    }

    /// It places outbound calls, if they are set up.
    pub fn dialler(&self) -> Option<&Dialler> {
        self.dialler.as_ref()
    }

    pub fn microphone(&self) -> Option<&carriers::Microphone> {
        self.microphone.as_ref()
    }

    /// Logs where each channel is, whom it serves, and with which engines.
    pub fn announce(&self, bound: SocketAddr, has_tls: bool) {
        let secure = if has_tls { "s" } else { "" };
        for (name, path) in &self.paths {
            let scheme = if path.ends_with("/websocket") { "ws" } else { "http" };
            tracing::info!("{name} is at {scheme}{secure}://{bound}{path}");
        }
        self.notices.iter().for_each(|notice| tracing::info!("{notice}"));
    }

    /// Refuses new work from now on. Returns once sockets have answered their turns and calls have ended. Callers
    /// who are still there after `grace` are told, and hung up on.
    pub async fn drain(&self, grace: Duration) {
        let Hub { sockets, stopping, dismissing, .. } = &*self.hub;
        stopping.cancel();
        sockets.close();
        _ = timeout(grace, sockets.wait()).await;
        dismissing.cancel();
        _ = timeout(FAREWELL_DEADLINE, sockets.wait()).await;
        self.hang_up().await;
    }

    /// Ends the calls without a word.
    pub async fn hang_up(&self) {
        let Hub { sockets, stopping, hanging_up, .. } = &*self.hub;
        stopping.cancel();
        sockets.close();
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
        jwt_key: Option<String>,
        medium: Medium,
        env: &Env,
    ) -> Result<TextChannel, OpenError> {
        let token = settings.token.as_ref().map(|token| credential(token, env)).transpose()?;
        let has_credential = token.is_some() || jwt_key.is_some();
        let credential_key = if name == socketio::NAME { "jwt_key" } else { "token" };
        let gate = self.gate(name, credential_key, has_credential, settings.public);
        // A socket's credential stands in a page, and only REST's stays in a backend.
        let has_visitors = if has_credential { name != rest::NAME } else { settings.public };
        let client_seeds = has_visitors.then(|| settings.client_seeds.clone());
        let channel = TextChannel::new(&self.hub, gate, token, jwt_key, client_seeds, medium);
        self.notices.extend(channel.seed_notice(self.hub.agent.project()));
        Ok(channel)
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
