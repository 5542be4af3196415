//! `integrations.yml` and `endpoints.yml`: models, channels and limits, with every default filled in.

use crate::{Location, Setting};
use indexmap::IndexMap;
use serde_json::{Map, Value};
use std::num::NonZeroU32;
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Integrations {
    /// The chat model, then its fallbacks. Never empty in a valid project.
    pub llm: Vec<ModelSettings>,
    /// Rewords responses. Empty: `llm` does.
    pub rephraser: Vec<ModelSettings>,
    /// Embeds references. Empty: search is lexical.
    pub embeddings: Vec<ModelSettings>,
    pub max_prompt_tokens: usize,
    /// Only those that are enabled.
    pub channels: Channels,
    pub limits: Limits,
    pub store: StoreSettings,
    pub tracing: Vec<crate::Tracing>,
    /// Their `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<ipnet::IpNet>,
    /// Where calls may be transferred to, by name.
    pub transfers: IndexMap<String, Destination>,
    /// `webhooks.conversation_ended`
    pub end_webhook: Option<Webhook>,
    pub mcp_servers: Vec<McpServer>,
    /// `python.workers`
    pub python_workers: usize,
}

impl Integrations {
    /// The name of the first transfer that has `on_outage`.
    pub fn outage_destination(&self) -> Option<&str> {
        self.transfers.iter().find(|(_, to)| to.on_outage).map(|(name, _)| name.as_str())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// Also local embeddings, which Rasa calls `huggingface_local`.
    Builtin,
    OpenAi,
    Azure,
    Anthropic,
    Gemini,
    Mistral,
    SelfHosted,
    Ollama,
}

impl Provider {
    /// A generative model on the user's own hardware, and so perhaps a small one.
    pub fn is_local(self) -> bool {
        matches!(self, Self::SelfHosted | Self::Ollama)
    }
}

#[derive(Debug, Clone)]
pub struct ModelSettings {
    pub provider: Provider,
    /// `model`, or Azure's `deployment`. Empty for `builtin`.
    pub model: Setting,
    pub api_base: Option<Setting>,
    /// `api_key`, `api_key_env`, or else the provider's usual variable. `None` where no key is needed.
    pub api_key: Option<Setting>,
    pub api_version: Option<Setting>,
    /// For a whole reply.
    pub timeout: Duration,
    /// `tool_calls: schema`
    pub calls_by_schema: bool,
    /// Handed to the provider: `temperature`, `reasoning_effort` and the like.
    pub parameters: Map<String, Value>,
    pub limits: ProviderLimits,
    pub at: Location,
}

#[derive(Debug, Clone, Default)]
pub struct Channels {
    pub rest: Option<TextChannel>,
    pub websocket: Option<TextChannel>,
    pub socketio: Option<crate::SocketIoChannel>,
    pub slack: Option<crate::SlackChannel>,
    pub voice: Vec<crate::VoiceChannel>,
    /// On the local engines, for `maestro talk` where `microphone` is not on.
    pub spare_microphone: Option<crate::VoiceChannel>,
    /// `None` unless that channel is on.
    pub inspector: Option<VoiceSettings>,
}

impl Channels {
    /// What the console talks through: `inspector`, else the first voice channel, else the local engines.
    pub fn inspector_voice(&self) -> &VoiceSettings {
        let of_channel =
            || self.voice.iter().chain(&self.spare_microphone).next().map(|channel| &channel.voice);
        self.inspector.as_ref().or_else(of_channel).expect("a loaded project has a spare microphone")
    }

    /// The settings that `rest`, `websocket` and `socketio` share.
    pub fn text(&self) -> impl Iterator<Item = &TextChannel> {
        self.rest.iter().chain(&self.websocket).chain(self.socketio.iter().map(|socketio| &socketio.text))
    }
}

#[derive(Debug, Clone)]
pub struct TextChannel {
    pub token: Option<Setting>,
    pub public: bool,
    pub server_url: Option<Setting>,
    /// The `seed` entries that any client may fill.
    pub client_seeds: Vec<String>,
}

/// What every audio channel has, resolved for the agent's language.
#[derive(Debug, Clone)]
pub struct VoiceSettings {
    /// In the order in which they are tried, and never empty. Only the last may be local.
    pub asr: Vec<SpeechEngine>,
    pub tts: Vec<SpeechEngine>,
    pub interruptions: bool,
    pub min_words: Option<usize>,
    pub silence_timeout: Duration,
}

#[derive(Debug, Clone)]
pub struct SpeechEngine {
    /// Such as `whisper` or `deepgram`.
    pub name: String,
    pub language: String,
    pub model: Option<Setting>,
    pub voice: Option<Setting>,
    /// A bare host or a URL.
    pub endpoint: Option<Setting>,
    /// `api_key`, `api_key_env`, or else the provider's usual variable. `None` for local engines.
    pub api_key: Option<Setting>,
    /// The engine's own keys, checked for name and type: `endpointing`, `eot_threshold` and the like.
    pub options: Map<String, Value>,
    pub limits: ProviderLimits,
    pub at: Location,
}

/// What one model or speech engine may be asked for, and how long it may be silent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ProviderLimits {
    pub requests: Option<Rate>,
    pub concurrent: Option<usize>,
    pub patience: Option<Duration>,
}

/// Written `60/min`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub count: NonZeroU32,
    pub per: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limits {
    pub messages_per_sender: Rate,
    pub requests_per_address: Rate,
    pub calls_per_caller: Rate,
    pub concurrent_calls: usize,
    pub call_length: Duration,
}

#[derive(Debug, Clone)]
pub struct StoreSettings {
    /// PostgreSQL's. `None`: SQLite, in the data folder.
    pub url: Option<Setting>,
    /// `None`: nothing is deleted.
    pub retention: Option<Duration>,
}

#[derive(Debug, Clone)]
pub struct McpServer {
    pub name: String,
    pub url: Setting,
    pub auth: McpAuth,
    pub tool_timeout: Option<Duration>,
    pub at: Location,
}

#[derive(Debug, Clone)]
pub enum McpAuth {
    None,
    /// From `token` or `api_key`, with `header_name` and `header_format` applied.
    Header {
        name: String,
        value: Setting,
    },
    OAuth {
        client_id: Setting,
        client_secret: Setting,
        token_url: Setting,
        scope: Option<String>,
    },
}

#[derive(Debug, Clone)]
pub struct Destination {
    pub to: Setting,
    /// A call goes there when this skill is completed.
    pub after_skill: Option<String>,
    /// A call goes there when no provider is left to serve it.
    pub on_outage: bool,
}

impl Destination {
    /// A number or extension, or a SIP address.
    pub fn is_dialable(to: &str) -> bool {
        let number = to.strip_prefix('+').unwrap_or(to);
        let sip = to.strip_prefix("sip:").or(to.strip_prefix("sips:"));
        let is_sip =
            sip.is_some_and(|address| !address.is_empty() && address.chars().all(|c| c.is_ascii_graphic()));
        is_sip || !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    }
}

#[derive(Debug, Clone)]
pub struct Webhook {
    pub url: Setting,
    pub secret: Setting,
}
