//! The channels that carry calls.

use crate::{Setting, SpeechEngine, VoiceSettings};

#[derive(Debug, Clone)]
pub struct VoiceChannel {
    pub carrier: CarrierSettings,
    pub public: bool,
    /// A host (TLS implied) or a URL with its scheme.
    pub server_url: Option<Setting>,
    pub recording: bool,
    pub voice: VoiceSettings,
}

/// `username` and `password`, for HTTP Basic authentication of a webhook.
pub type BasicAuth = Option<(Setting, Setting)>;

#[derive(Debug, Clone)]
pub enum CarrierSettings {
    Twilio {
        /// `None` when the key is absent; `TWILIO_AUTH_TOKEN` then applies if it is set.
        auth_token: Option<Setting>,
        basic_auth: BasicAuth,
        outbound: Option<Box<OutboundCalls>>,
    },
    Jambonz {
        webhook_secret: Option<Setting>,
        basic_auth: BasicAuth,
        sample_rate: u32,
    },
    AudioCodes {
        token: Option<Setting>,
    },
    Genesys {
        api_key: Setting,
        client_secret: Option<Setting>,
    },
    AudioSocket {
        host: Setting,
        port: u16,
    },
    Browser {
        token: Option<Setting>,
        sample_rate: u32,
        sender_header: Option<String>,
    },
    Microphone(MicrophoneSettings),
}

#[derive(Debug, Clone)]
pub struct MicrophoneSettings {
    /// `None` is the system's default device.
    pub input: Option<Setting>,
    pub output: Option<Setting>,
    pub wake_phrase: Option<String>,
    pub echo_cancellation: bool,
    /// The first conversation does not wait for a speaker. Only `maestro talk` sets it.
    pub begins_at_once: bool,
}

impl MicrophoneSettings {
    pub const WAKE_PHRASE: &str = "one to six words, such as `hey maestro`";

    pub fn wake_phrase(text: &str) -> Option<String> {
        let words = text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
        (1..=6).contains(&words.count()).then(|| text.trim().into())
    }
}

impl crate::Channels {
    /// What `maestro talk` serves.
    pub fn only_microphone(self) -> Self {
        let own = self.voice.into_iter().find(|it| matches!(it.carrier, CarrierSettings::Microphone(_)));
        Self { voice: Vec::from_iter(own.or(self.spare_microphone)), ..Self::default() }
    }
}

#[derive(Debug, Clone)]
pub struct OutboundCalls {
    pub account_sid: Setting,
    pub from_number: Setting,
    pub api_base: Setting,
}

impl VoiceChannel {
    /// All that must resolve before the channel can open.
    pub fn settings(&self) -> Vec<&Setting> {
        let (own, basic_auth) = match &self.carrier {
            CarrierSettings::Twilio { auth_token, basic_auth, outbound } => {
                let outbound =
                    outbound.iter().flat_map(|it| [&it.account_sid, &it.from_number, &it.api_base]);
                (auth_token.iter().chain(outbound).collect(), basic_auth)
            }
            CarrierSettings::Jambonz { webhook_secret, basic_auth, .. } => {
                (Vec::from_iter(webhook_secret), basic_auth)
            }
            CarrierSettings::AudioCodes { token } | CarrierSettings::Browser { token, .. } => {
                (Vec::from_iter(token), &None)
            }
            CarrierSettings::Genesys { api_key, client_secret } => {
                ([api_key].into_iter().chain(client_secret).collect(), &None)
            }
            CarrierSettings::Microphone(it) => (it.input.iter().chain(&it.output).collect(), &None),
            CarrierSettings::AudioSocket { host, .. } => (vec![host], &None),
        };
        let basic_auth = basic_auth.iter().flat_map(|(username, password)| [username, password]);
        let engines = self.voice.asr.iter().chain(&self.voice.tts).flat_map(SpeechEngine::settings);
        own.into_iter().chain(&self.server_url).chain(basic_auth).chain(engines.flatten()).collect()
    }
}

impl VoiceSettings {
    /// Whether they say the same, wherever each is written.
    pub fn is_like(&self, other: &Self) -> bool {
        let turn_taking = |it: &Self| (it.interruptions, it.min_words, it.silence_timeout);
        let are_like = |ours: &[SpeechEngine], theirs: &[SpeechEngine]| {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(one, other)| one.is_like(other))
        };
        are_like(&self.asr, &other.asr)
            && are_like(&self.tts, &other.tts)
            && turn_taking(self) == turn_taking(other)
    }
}

impl SpeechEngine {
    fn settings(&self) -> [Option<&Setting>; 4] {
        [&self.model, &self.voice, &self.endpoint, &self.api_key].map(Option::as_ref)
    }

    fn is_like(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            (&it.name, &it.language, &it.options, it.limits, it.settings().map(|setting| Some(&setting?.raw)))
        });
        ours == theirs
    }
}
