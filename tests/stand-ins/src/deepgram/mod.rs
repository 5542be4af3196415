//! A stand-in for Deepgram's Nova, Flux and Aura.

mod ears;
mod voice;

use axum::Router;
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::routing::get;
use ears::{Ears, Protocol};
use maestro_voice::audio::{Encoding, Format};
use serde_json::Value;
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep_until};
use voice::Voice;

/// Each sound that follows a pause is heard as the script's next phrase, and every text is spoken as a tone.
#[derive(Clone)]
pub struct Deepgram {
    address: SocketAddr,
    /// Before each result, and before a text's first audio.
    delay: Duration,
    script: Arc<Mutex<VecDeque<String>>>,
    unprompted: broadcast::Sender<String>,
    spoken: watch::Sender<Vec<String>>,
}

/// Messages, in order, each with the time at which it leaves.
type Outbox = VecDeque<(Instant, Message)>;

trait Session: Send + 'static {
    fn handle(&mut self, input: Input<'_>, due: Instant, outbox: &mut Outbox);
}

enum Input<'a> {
    Audio(&'a [u8]),
    Control(Value),
    Unprompted(String),
}

impl Deepgram {
    /// The tone's length for each byte of text.
    pub const PACE: Duration = Duration::from_millis(60);

    pub async fn start(delay: Duration) -> Self {
        let (listener, address) = crate::listen().await;
        let (script, spoken) = Default::default();
        let deepgram = Self { address, delay, script, unprompted: broadcast::Sender::new(16), spoken };
        let router = Router::new()
            .route("/v1/listen", route(|deepgram, format| Ears::new(Protocol::Nova, deepgram, format)))
            .route("/v2/listen", route(|deepgram, format| Ears::new(Protocol::Flux, deepgram, format)))
            .route("/v1/speak", route(Voice::new));
        crate::serve(listener, router.with_state(deepgram.clone()));
        deepgram
    }

    /// A voice channel's `asr` and `tts`, for a flow mapping. `asr` is `deepgram` or `deepgram_flux`.
    pub fn settings(&self, asr: &str) -> String {
        let reach = format!("endpoint: 'ws://{}', api_key: stand-in-key", self.address);
        format!("asr: {{name: {asr}, {reach}}}, tts: {{name: deepgram, {reach}}}")
    }

    /// Replaces the script, whose last phrase is repeated. An empty one is a sound with no words.
    pub fn will_hear(&self, phrases: &[&str]) {
        *self.script.lock().unwrap() = phrases.iter().map(|&phrase| phrase.into()).collect();
    }

    /// Every open recognizer reports these words now, whatever its audio holds.
    pub fn report(&self, words: &str) {
        self.unprompted.send(words.into()).expect("a call is open");
    }

    /// The texts that it was asked to speak.
    pub fn spoken(&self) -> Vec<String> {
        self.spoken.borrow().clone()
    }

    pub async fn wait_until_asked_for(&self, words: &str) {
        let mut spoken = self.spoken.subscribe();
        let asked = spoken.wait_for(|texts| texts.iter().any(|text| text.contains(words)));
        crate::in_time(words, asked).await.unwrap();
    }

    fn next_phrase(&self) -> String {
        let mut script = self.script.lock().unwrap();
        if script.len() > 1 { script.pop_front() } else { script.front().cloned() }.unwrap_or_default()
    }

    async fn converse(self, mut socket: WebSocket, mut session: impl Session) -> Option<()> {
        let (mut outbox, mut unprompted) = (Outbox::new(), self.unprompted.subscribe());
        loop {
            let next = outbox.front().map(|(due, _)| *due);
            let message;
            let input = tokio::select! {
                received = socket.recv() => {
                    message = received?.ok()?;
                    match &message {
                        Message::Binary(audio) => Input::Audio(audio),
                        Message::Text(text) => Input::Control(serde_json::from_str(text).ok()?),
                        _ => continue,
                    }
                }
                words = unprompted.recv() => Input::Unprompted(words.ok()?),
                () = async { sleep_until(next.unwrap()).await }, if next.is_some() => {
                    socket.send(outbox.pop_front()?.1).await.ok()?;
                    continue;
                }
            };
            session.handle(input, Instant::now() + self.delay, &mut outbox);
        }
    }
}

fn route<S: Session>(begin: fn(Deepgram, Format) -> S) -> axum::routing::MethodRouter<Deepgram> {
    get(
        async move |State(deepgram): State<Deepgram>,
                    Query(query): Query<HashMap<String, String>>,
                    upgrade: WebSocketUpgrade| {
            let encoding = if query["encoding"] == "mulaw" { Encoding::Mulaw } else { Encoding::Linear16 };
            let session =
                begin(deepgram.clone(), Format { encoding, rate: query["sample_rate"].parse().unwrap() });
            upgrade
                .read_buffer_size(4096)
                .on_upgrade(async |socket| _ = deepgram.converse(socket, session).await)
        },
    )
}

fn text(message: &Value) -> Message {
    Message::text(message.to_string())
}
