//! From the voice channels' settings to the routes and listeners that serve them.

use super::browser::{self, Browser, Inspector};
use super::genesys::{self, Genesys, Verifier};
use super::jambonz::{self, Jambonz};
use super::microphone::{self, Microphone, Room};
use super::webhook::Webhook;
use super::{VoiceChannel, audiocodes, audiosocket};
use crate::admission::Gate;
use crate::call::Setup;
use crate::hub::Hub;
use crate::open::{OpenError, credential, server_url};
use crate::twilio::{self, Dialler, Twilio};
use axum::Router;
use maestro_config::{
    BasicAuth, CarrierSettings, Destination, Env, MicrophoneSettings, Setting, VoiceSettings,
};
use maestro_voice::audio::{Encoding, Format};
use maestro_voice::{Engines, LocalModel, Whisper, device};
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Default)]
pub struct Opened {
    /// Each channel's name, main path and routes.
    pub routes: Vec<(&'static str, &'static str, Router)>,
    pub notices: Vec<String>,
    pub engines: Vec<Engines>,
    pub dialler: Option<Dialler>,
    pub microphone: Option<Microphone>,
}

struct Opener<'a> {
    hub: &'a Arc<Hub>,
    env: &'a Env,
    is_proxied: bool,
    recordings: PathBuf,
    /// Those of each of the engines so far.
    loaded: Vec<&'a VoiceSettings>,
    opened: Opened,
}

type Settings = maestro_config::VoiceChannel;

/// Blocks while it loads the local speech models.
pub fn open(hub: &Arc<Hub>, is_proxied: bool) -> Result<Opened, OpenError> {
    let mut opener = Opener::new(hub, is_proxied);
    hub.agent.project().integrations.channels.voice.iter().try_for_each(|settings| opener.add(settings))?;
    Ok(opener.opened)
}

/// Blocks likewise.
pub fn open_inspector(hub: &Arc<Hub>) -> Result<Inspector, OpenError> {
    let settings = Settings {
        carrier: CarrierSettings::Browser { token: None, sample_rate: 0, sender_header: None },
        voice: hub.agent.project().integrations.channels.inspector_voice().clone(),
        recording: false,
        public: false,
        server_url: None,
    };
    Opener::new(hub, false).channel(browser::INSPECTOR, &settings, "token", true).map(Inspector)
}

impl<'a> Opener<'a> {
    fn new(hub: &'a Arc<Hub>, is_proxied: bool) -> Self {
        let (env, recordings) = (&hub.agent.project().env, hub.agent.project().recordings_dir());
        Self { hub, env, is_proxied, recordings, loaded: Vec::new(), opened: Opened::default() }
    }

    fn add(&mut self, settings: &'a Settings) -> Result<(), OpenError> {
        let linear = |&rate| Format { encoding: Encoding::Linear16, rate };
        let (name, path, routes) = match &settings.carrier {
            CarrierSettings::Twilio { auth_token, basic_auth, outbound } => {
                let auth_token = self.credential(auth_token)?.or_else(|| self.env.get("TWILIO_AUTH_TOKEN"));
                let basic_auth = self.basic_auth(basic_auth)?;
                let has_credential = auth_token.is_some() || basic_auth.is_some();
                let channel = self.channel(twilio::NAME, settings, "auth_token", has_credential)?;
                self.expect_webhook(&channel, "Twilio", twilio::PATH);
                let server_url = channel.server_url.clone();
                let webhook = Webhook::new(channel, Twilio { auth_token }, basic_auth);
                let dialler =
                    outbound.as_ref().map(|it| Dialler::new(webhook.clone(), server_url, it, self.env));
                self.opened.dialler = dialler.transpose()?;
                let outbound = self.opened.dialler.as_ref().map(Dialler::routes).unwrap_or_default();
                (twilio::NAME, twilio::PATH, webhook.routes().merge(outbound))
            }
            CarrierSettings::Jambonz { webhook_secret, basic_auth, sample_rate } => {
                let (webhook_secret, basic_auth) =
                    (self.credential(webhook_secret)?, self.basic_auth(basic_auth)?);
                let has_credential = webhook_secret.is_some() || basic_auth.is_some();
                let channel = self.channel(jambonz::NAME, settings, "webhook_secret", has_credential)?;
                self.expect_webhook(&channel, "jambonz", jambonz::PATH);
                let dialect = Jambonz { webhook_secret, format: linear(sample_rate) };
                (jambonz::NAME, jambonz::PATH, jambonz::routes(Webhook::new(channel, dialect, basic_auth)))
            }
            CarrierSettings::AudioCodes { token } => {
                let token = self.credential(token)?;
                let channel = self.channel(audiocodes::NAME, settings, "token", token.is_some())?;
                (audiocodes::NAME, audiocodes::PATH, audiocodes::routes(channel, token))
            }
            CarrierSettings::Genesys { api_key, client_secret } => {
                let api_key = credential(api_key, self.env)?;
                let verifier = client_secret.as_ref().map(|secret| {
                    let not_base64 = || unfit(secret, "`client_secret` must be in base64, as Genesys has it");
                    Verifier::new(&credential(secret, self.env)?).ok_or_else(not_base64)
                });
                let verifier = verifier.transpose()?;
                let channel = self.channel(genesys::NAME, settings, "api_key", true)?;
                (genesys::NAME, genesys::PATH, Genesys { channel, api_key, verifier }.routes())
            }
            CarrierSettings::Browser { token, sample_rate, sender_header } => {
                let (token, format) = (self.credential(token)?, linear(sample_rate));
                let channel = self.channel(browser::NAME, settings, "token", token.is_some())?;
                let sender_header = sender_header.clone();
                (browser::NAME, browser::PATH, Browser { channel, token, format, sender_header }.routes())
            }
            CarrierSettings::AudioSocket { host, port } => return self.listen(settings, host, *port),
            CarrierSettings::Microphone(own) => return self.open_microphone(settings, own),
        };
        self.opened.routes.push((name, path, routes.merge(crate::status_route(name))));
        Ok(())
    }

    /// The protocol has no credential, so the address decides who gets in.
    fn listen(&mut self, settings: &'a Settings, host: &Setting, port: u16) -> Result<(), OpenError> {
        let address = host.resolve(self.env)?.trim().replace("localhost", "127.0.0.1").parse::<IpAddr>();
        let address = address.map_err(|_| unfit(host, "`host` must be an IP address, such as 127.0.0.1"))?;
        if !address.is_loopback() && !settings.public {
            return Err(unfit(host, "AudioSocket has no credential, so this `host` needs `public: true`"));
        }
        let bind = || {
            let listener = audiosocket::bind(self.hub, (address, port).into())?;
            Ok((listener.local_addr()?, listener))
        };
        let (bound, listener) = bind().map_err(|cause| OpenError::Listen { port, cause })?;
        let channel = self.channel(audiosocket::NAME, settings, "host", true)?;
        self.opened.notices.push(format!("{} is at tcp://{bound}", audiosocket::NAME));
        self.hub.spawn_on_duty(audiosocket::listen(channel, listener));
        Ok(())
    }

    fn open_microphone(&mut self, settings: &'a Settings, own: &MicrophoneSettings) -> Result<(), OpenError> {
        let MicrophoneSettings { input, output, wake_phrase, echo_cancellation, begins_at_once } =
            own.clone();
        let resolve = |name: Option<Setting>| name.map(|name| name.resolve(self.env)).transpose();
        let devices = device::Settings {
            input: resolve(input)?,
            output: resolve(output)?,
            cancels_echo: echo_cancellation,
        };
        let channel = self.channel(microphone::NAME, settings, "input", true)?;
        let model = LocalModel::for_waking(&settings.voice, self.env)?;
        let whisper = Whisper::load(&model.path(self.env), &self.hub.agent.project().agent.language)?;
        let awaited = wake_phrase.as_ref().map_or("a speaker".into(), |phrase| format!("\"{phrase}\""));
        self.opened.notices.push(format!("{} waits for {awaited}", microphone::NAME));
        self.opened.microphone =
            Some(Room { channel, devices, whisper, wake_phrase, begins_at_once }.open()?);
        Ok(())
    }

    fn channel(
        &mut self,
        name: &'static str,
        settings: &'a Settings,
        credential_key: &'static str,
        has_credential: bool,
    ) -> Result<Arc<VoiceChannel>, OpenError> {
        let server_url = settings.server_url.as_ref().map(|url| server_url(url, self.env)).transpose()?;
        let recordings = settings.recording.then(|| self.recordings.clone());
        let (destinations, engines) = (self.destinations()?, self.engines(&settings.voice)?);
        let (public, is_proxied) = (settings.public, self.is_proxied);
        let gate = Gate { channel: name, credential_key, has_credential, public, is_proxied };
        let notices = &mut self.opened.notices;
        notices.push(format!("{name} uses {engines}"));
        notices
            .extend(recordings.iter().map(|folder| format!("{name} records calls in {}", folder.display())));
        notices.extend(gate.notice());
        let (dismissing, longest) =
            (self.hub.dismissing.clone(), self.hub.agent.project().integrations.limits.call_length);
        let vocabulary = crate::call::vocabulary(self.hub.agent.project());
        let setup = Setup { engines, vocabulary, destinations, recordings, dismissing, longest };
        Ok(Arc::new(VoiceChannel { hub: self.hub.clone(), gate, server_url, setup, calls: self.hub.kept() }))
    }

    fn engines(&mut self, voice: &'a VoiceSettings) -> Result<Engines, OpenError> {
        if let Some(index) = self.loaded.iter().position(|loaded| loaded.is_like(voice)) {
            return Ok(self.opened.engines[index].clone());
        }
        let engines = Engines::load(voice, self.env)?;
        self.loaded.push(voice);
        self.opened.engines.push(engines.clone());
        Ok(engines)
    }

    fn destinations(&self) -> Result<HashMap<String, String>, OpenError> {
        let resolve = |(name, Destination { to, .. }): (&String, &Destination)| {
            let number =
                Some(to.resolve(self.env)?.trim().to_owned()).filter(|to| Destination::is_dialable(to));
            let problem = "`to` must be digits with an optional `+`, or a `sip:` address";
            Ok((name.clone(), number.ok_or_else(|| unfit(to, problem))?))
        };
        self.hub.agent.project().integrations.transfers.iter().map(resolve).collect()
    }

    fn expect_webhook(&mut self, channel: &VoiceChannel, carrier: &str, path: &str) {
        let name = channel.name();
        self.opened.notices.push(match &channel.server_url {
            Some(url) => format!("{name} expects {carrier} to call {}", url.http(path)),
            None => format!("{name} takes calls from elsewhere only once it has a `server_url`"),
        });
    }

    fn credential(&self, setting: &Option<Setting>) -> Result<Option<String>, OpenError> {
        setting.as_ref().map(|setting| credential(setting, self.env)).transpose()
    }

    fn basic_auth(&self, settings: &BasicAuth) -> Result<Option<(String, String)>, OpenError> {
        let Some((username, password)) = settings else { return Ok(None) };
        Ok(Some((credential(username, self.env)?, credential(password, self.env)?)))
    }
}

pub fn unfit(setting: &Setting, problem: &'static str) -> OpenError {
    OpenError::Setting { at: setting.at.clone(), problem }
}
