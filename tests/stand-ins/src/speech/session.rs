//! What the vendors' servers have in common: a key, a socket with an idle limit, and replies that are due later.

use super::SpeechVendors;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use maestro_voice::audio::{Encoding, Format};
use serde_json::Value;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Messages, in order, each with the time at which it leaves.
pub type Outbox = VecDeque<(Instant, Message)>;
/// The error is a breach of the vendor's rules.
pub type Checked<T = ()> = Result<T, String>;

pub struct Request {
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
}

pub trait Session: Send + Sized + 'static {
    /// The header that holds the key, and what goes before the key in it.
    const CREDENTIAL: (&str, &str);
    const IDLE_LIMIT: Duration;

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self>;

    /// The vendor's answer to a request that it refuses.
    fn refusal(status: StatusCode, reason: &str) -> Response;

    /// The vendor's messages for an error that ends the connection.
    fn error(&self, reason: &str) -> Vec<Message>;

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked;

    fn handle_unprompted(&mut self, _words: &str, _outbox: &mut Outbox) {}

    fn idle_close(&self) -> Vec<Message> {
        self.error("Nothing was received within the timeout")
    }

    fn idle_limit(&self) -> Duration {
        Self::IDLE_LIMIT
    }
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn required(&self, name: &str) -> Checked<&str> {
        self.parameter(name).ok_or_else(|| format!("`{name}` is missing"))
    }
}

pub fn require(holds: bool, breach: &str) -> Checked {
    holds.then_some(()).ok_or_else(|| breach.into())
}

/// `names` are the vendor's for mu-law and for 16-bit audio.
pub fn format(encoding: &str, rate: &str, names: [&str; 2], rates: &[u32]) -> Checked<Format> {
    let rate =
        rate.parse().ok().filter(|rate| rates.contains(rate)).ok_or("that sample rate is not offered")?;
    match names.iter().position(|name| *name == encoding) {
        Some(0) => Ok(Format { encoding: Encoding::Mulaw, rate }),
        Some(_) => Ok(Format { encoding: Encoding::Linear16, rate }),
        None => Err("that encoding is not offered".into()),
    }
}

pub fn text(message: Value) -> Message {
    Message::text(message.to_string())
}

pub fn json_of(message: &Message) -> Checked<Value> {
    let Message::Text(text) = message else { return Err("it takes only text frames".into()) };
    serde_json::from_str(text).map_err(|_| "a frame is not JSON".into())
}

pub fn close(code: u16, reason: &str) -> Message {
    Message::Close(Some(CloseFrame { code, reason: reason.into() }))
}

impl SpeechVendors {
    /// The reason for a refusal quotes the key, as some vendors' do.
    pub(super) fn check_key(&self, headers: &HeaderMap, (name, prefix): (&str, &str)) -> Result<(), String> {
        let given = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if given.strip_prefix(prefix) == Some(Self::KEY) {
            return Ok(());
        }
        self.state().refused_keys += 1;
        Err(format!("Invalid credentials: {given}"))
    }

    pub(super) fn note(&self, breach: &str) {
        self.state().breaches.push(breach.into());
    }

    async fn converse(self, mut socket: WebSocket, mut session: impl Session) -> Option<()> {
        let (mut outbox, mut unprompted) = (Outbox::new(), self.unprompted.subscribe());
        let idle_limit = self.state().idle_limit.unwrap_or(session.idle_limit());
        let mut active_at = Instant::now();
        let last_words = loop {
            let next = outbox.front().map(|(due, _)| *due);
            tokio::select! {
                received = socket.recv() => {
                    let message = received?.ok()?;
                    active_at = Instant::now();
                    if matches!(message, Message::Text(_) | Message::Binary(_))
                        && let Err(breach) = session.handle(message, &mut outbox)
                    {
                        self.note(&breach);
                        break session.error(&breach);
                    }
                }
                words = unprompted.recv() => session.handle_unprompted(&words.ok()?, &mut outbox),
                () = sleep_until(next.unwrap_or(active_at + idle_limit)) => {
                    let Some((_, message)) = outbox.pop_front() else {
                        self.idle_closes.send_modify(|closes| *closes += 1);
                        break session.idle_close();
                    };
                    socket.send(message).await.ok()?;
                }
            }
        };
        for message in last_words {
            socket.send(message).await.ok()?;
        }
        None
    }
}

pub fn route<S: Session>() -> MethodRouter<SpeechVendors> {
    get(
        async |State(vendors): State<SpeechVendors>,
               headers: HeaderMap,
               Query(query),
               upgrade: WebSocketUpgrade| {
            if let Err(reason) = vendors.check_key(&headers, S::CREDENTIAL) {
                return S::refusal(StatusCode::UNAUTHORIZED, &reason);
            }
            match S::begin(vendors.clone(), &Request { headers, query }) {
                Ok(session) => {
                    let converse = async |socket| _ = vendors.converse(socket, session).await;
                    upgrade.read_buffer_size(4096).on_upgrade(converse).into_response()
                }
                Err(breach) => {
                    vendors.note(&breach);
                    S::refusal(StatusCode::BAD_REQUEST, &breach)
                }
            }
        },
    )
}
