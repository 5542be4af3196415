//! What every voice channel shares, and the carriers' codecs.

mod audiocodes;
mod audiosocket;
mod browser;
pub mod fuzz;
mod genesys;
mod jambonz;
mod microphone;
mod open;
pub mod stream;
pub mod webhook;

pub use browser::{INSPECTOR, Inspector};
pub use microphone::Microphone;
pub use open::{open, open_inspector, unfit};

use crate::admission::{self, Gate};
use crate::call::{self, Carrier, Setup};
use crate::hub::Hub;
use crate::limits::CallSlot;
use crate::refusal::{Code, Refusal};
use crate::server_url::ServerUrl;
use crate::wire;
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::WebSocket;
use axum::http::request::Parts;
use axum::response::Response;
use maestro_core::inspect::CONVERSATION;
use maestro_core::{ConversationId, Medium, Turn, UserInput};
use maestro_voice::Seat;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// For a socket to say which call it carries.
const START_DEADLINE: Duration = Duration::from_secs(5);
/// What carriers give for a withheld number. The digits spell such words on a keypad.
const WITHHELD: [&str; 10] = [
    "",
    "anonymous",
    "restricted",
    "unavailable",
    "unknown",
    "+266696687",
    "+7378742833",
    "+86282452253",
    "+8656696",
    "+2562533",
];

pub struct VoiceChannel {
    pub hub: Arc<Hub>,
    pub gate: Gate,
    server_url: Option<ServerUrl>,
    setup: Setup,
    calls: Arc<Calls>,
}

/// Those that hold a slot, on any channel.
#[derive(Default)]
struct Calls(Mutex<HashSet<ConversationId>>);

/// What a carrier says of a call.
#[derive(Default)]
pub struct CallInfo {
    pub call_id: String,
    pub user_phone: Option<String>,
    pub bot_phone: Option<String>,
    pub direction: Option<&'static str>,
    pub answered_by: Option<String>,
}

/// A call that was let in. Dropping it frees the call's slot.
pub struct Admitted {
    channel: Arc<VoiceChannel>,
    call_id: String,
    opening: Turn,
    _slot: CallSlot,
}

impl CallInfo {
    /// The user's number, unless it is withheld.
    pub fn shown_phone(&self) -> Option<&str> {
        self.user_phone.as_deref().filter(|phone| !WITHHELD.contains(&phone.to_lowercase().as_str()))
    }
}

impl VoiceChannel {
    pub fn name(&self) -> &'static str {
        self.gate.channel
    }

    pub fn server_url(&self, request: &Parts) -> Result<ServerUrl, Refusal> {
        self.server_url.clone().or_else(|| self.gate.local_url(request).ok()).ok_or_else(|| {
            let name = self.name();
            let message = format!(
                "a call from elsewhere needs the public address; add `server_url` under `channels.{name}`"
            );
            Refusal::new(Code::Forbidden, message)
        })
    }

    /// The address to limit by. An authenticated carrier's calls all come from a few.
    pub fn address(&self, request: &Parts) -> Option<IpAddr> {
        (!self.gate.has_credential).then(|| admission::peer(request))
    }

    pub fn admit(self: &Arc<Self>, call: CallInfo, address: Option<IpAddr>) -> Result<Admitted, Refusal> {
        // Those who withhold their numbers are not one caller.
        let caller = call.shown_phone().map(String::from);
        self.admit_with(call, Map::new(), || self.hub.limiter.call(caller.as_deref(), address))
    }

    /// What the carrier says of the call overrides `metadata`.
    pub fn admit_with(
        self: &Arc<Self>,
        call: CallInfo,
        mut metadata: Map<String, Value>,
        reserve: impl FnOnce() -> Result<CallSlot, Refusal>,
    ) -> Result<Admitted, Refusal> {
        let CallInfo { call_id, user_phone, bot_phone, direction, answered_by } = call;
        if !is_id(&call_id) {
            return Err(Refusal::new(Code::BadRequest, "a call's id must be 1 to 128 of `A-Za-z0-9._:-`"));
        }
        let facts = [
            ("call_id", Some(call_id.clone())),
            ("user_phone", user_phone),
            ("bot_phone", bot_phone),
            ("direction", direction.map(String::from)),
            ("answered_by", answered_by),
        ];
        metadata.extend(facts.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))));
        self.seat(call_id, Turn { input: UserInput::SessionStart, metadata }, reserve)
    }

    fn seat(
        self: &Arc<Self>,
        call_id: String,
        opening: Turn,
        reserve: impl FnOnce() -> Result<CallSlot, Refusal>,
    ) -> Result<Admitted, Refusal> {
        let id = self.conversation_id(&call_id);
        let mut calls = self.calls.0.lock();
        if calls.contains(&id) {
            return Err(Refusal::rate_limited("this call is connected already", Duration::ZERO));
        }
        let _slot = self.with_engines(reserve()?)?;
        calls.insert(id);
        Ok(Admitted { channel: self.clone(), call_id, opening, _slot })
    }

    /// Adds a share of the local engines to a slot that needs one.
    pub fn with_engines(&self, mut slot: CallSlot) -> Result<CallSlot, Refusal> {
        if slot.seat.is_none() && self.setup.engines.is_local() {
            let problem =
                "the local speech engines are full; MAESTRO_LOCAL_CALLS sets how many calls they take";
            slot.seat = Some(Seat::take().ok_or_else(|| Refusal::rate_limited(problem, Duration::ZERO))?);
        }
        Ok(slot)
    }

    pub fn conversation_id(&self, call_id: &str) -> ConversationId {
        ConversationId { channel: self.name().into(), sender: call_id.into() }
    }

    /// A stop waits for `serve`.
    pub fn upgrade<F: Future<Output = ()> + Send + 'static>(
        &self,
        upgrade: WebSocketUpgrade,
        serve: impl FnOnce(WebSocket) -> F + Send + 'static,
    ) -> Response {
        let tracked = self.hub.sockets.token();
        wire::bounded(upgrade).on_upgrade(async move |socket| {
            serve(socket).await;
            drop(tracked);
        })
    }
}

impl Admitted {
    /// Returns once the call is over and its end is stored.
    pub async fn run(self, carrier: impl Carrier) {
        CONVERSATION.scope(self.channel.conversation_id(&self.call_id), self.converse(carrier)).await;
    }

    async fn converse(self, carrier: impl Carrier) {
        let (channel, call_id) = (self.channel.clone(), self.call_id.clone());
        let (id, opening) = (channel.conversation_id(&call_id), self.opening.clone());
        let recording = channel.setup.recording_path(&id);
        let conversation = channel.hub.agent.conversation(id, Medium::Voice);
        tracing::info!(call_id, channel = channel.name(), "a call began");
        // Boxed, so that a socket that is never admitted costs little.
        Box::pin(call::run(carrier, conversation, &channel.setup, opening, recording)).await;
        drop(self);
        tracing::info!(call_id, channel = channel.name(), "a call ended");
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.channel.calls.0.lock().remove(&self.channel.conversation_id(&self.call_id));
    }
}

/// One that passes needs no escaping in a frame, a URL, a file's name or a log.
pub fn is_id(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte))
}

fn unix_time() -> i64 {
    jiff::Timestamp::now().as_second()
}
